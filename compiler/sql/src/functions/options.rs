//! The map of options that the functions of JSON and CSV take.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::DataType::{Null, Utf8};
use datafusion::common::ScalarValue;

use crate::error::{Result, SqlError};
use crate::typed::Typed;
use crate::types;

/// Each option's name, in lower case, and its value.
pub fn pairs(map: Option<&Typed>) -> Result<Vec<(String, String)>> {
    let Some(map) = map.filter(|map| map.data_type != types::map(Null, Null)) else { return Ok(Vec::new()) };
    let Some(ScalarValue::Map(map)) = map.constant().filter(|_| map.data_type == types::map(Utf8, Utf8)) else {
        return Err(SqlError::mistyped("the options must be a constant map of strings"));
    };
    let pairs = map.keys().as_string::<i32>().iter().flatten().zip(map.values().as_string::<i32>());
    Ok(pairs.map(|(name, value)| (name.to_lowercase(), value.unwrap_or("").to_owned())).collect())
}
