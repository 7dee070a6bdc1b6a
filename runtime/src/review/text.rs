//! Values as a review shows them.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use medal_common::Result;

/// Each value as Spark's `cast(… as string)` writes it.
pub(super) fn texts(values: &ArrayRef) -> Result<Vec<Option<String>>> {
    let texts = medal_sql::cast(values, &DataType::Utf8)?;
    Ok(texts.as_string::<i32>().iter().map(|text| text.map(str::to_owned)).collect())
}
