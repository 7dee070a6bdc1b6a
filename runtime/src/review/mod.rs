//! Trying a change before it is deployed: unit tests with no lake, and real rows before and after.

mod compare;
mod given;
mod unit;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;

pub use compare::{ColumnMovement, Comparison, Total, Transition};
pub use unit::{Row, RowDiff, run_test};

use crate::Result;

/// Each value as Spark's `cast(… as string)` writes it.
fn texts(values: &ArrayRef) -> Result<Vec<Option<String>>> {
    let texts = medal_sql::cast(values, &DataType::Utf8)?;
    Ok(texts.as_string::<i32>().iter().map(|text| text.map(str::to_owned)).collect())
}
