//! What sample files or a database show of a source, from which a manifest can be drafted.

pub use crate::extract::catalog::database_tables;
pub use crate::read::sample::Sample;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Draft {
    pub columns: Vec<DraftColumn>,
    /// Empty where none was found.
    pub key: Vec<String>,
    /// Numbers are written with a decimal comma.
    pub has_decimal_comma: bool,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DraftColumn {
    pub name: String,
    /// A Spark SQL type name.
    pub data_type: String,
    pub is_required: bool,
    /// A Spark date pattern.
    pub format: Option<String>,
    /// Why the type is a guess. `None` where the source itself declares it.
    pub doubt: Option<&'static str>,
}
