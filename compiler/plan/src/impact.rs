//! What deploying one plan over another rebuilds. The compiler decides it, and the runtime keeps to it.

use std::collections::{BTreeMap, BTreeSet};

use crate::TableName;

/// A table that is not here has the rows that it had, and had them at every past time too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Impact {
    pub tables: BTreeMap<TableName, Rebuild>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rebuild {
    /// The changed tables that reach it.
    pub because: BTreeSet<TableName>,
    /// Where no row comes or goes: the columns whose values may change, in lower case.
    pub only_columns: Option<BTreeSet<String>>,
}
