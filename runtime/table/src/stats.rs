//! A file's statistics, in the form that a Delta log holds them.

use std::collections::BTreeMap;

use chrono::{Datelike, SecondsFormat};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Date32Type, Schema, TimestampMicrosecondType};
use datafusion::arrow::util::display::array_value_to_string;
use medal_common::Result;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// Values stay JSON text until a column is asked for, which also keeps every digit of a decimal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FileStats {
    pub num_records: usize,
    pub min_values: BTreeMap<String, Box<RawValue>>,
    pub max_values: BTreeMap<String, Box<RawValue>>,
    pub null_count: BTreeMap<String, u64>,
    /// False where the rows that hold the bounds may have been deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tight_bounds: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Bound {
    Least,
    Greatest,
}

impl FileStats {
    /// Of a file with one row group, as all of medal's are.
    pub(crate) fn of(schema: &Schema, parquet: &ParquetMetaData) -> Result<Self> {
        let mut stats =
            Self { num_records: usize::try_from(parquet.file_metadata().num_rows()).unwrap_or(0), ..Self::default() };
        let [group] = parquet.row_groups() else { return Ok(stats) };
        for field in schema.fields().iter().filter(|field| !field.data_type().is_nested()) {
            let converter = StatisticsConverter::try_new(field.name(), schema, parquet.file_metadata().schema_descr())?
                .with_missing_null_counts_as_zero(false);
            let least = to_json(&converter.row_group_mins([group])?, Bound::Least);
            if let Some((least, greatest)) = least.zip(to_json(&converter.row_group_maxes([group])?, Bound::Greatest)) {
                stats.min_values.insert(field.name().clone(), least);
                stats.max_values.insert(field.name().clone(), greatest);
            }
            if let Some(nulls) = converter.row_group_null_counts([group])?.iter().flatten().next() {
                stats.null_count.insert(field.name().clone(), nulls);
            }
        }
        Ok(stats)
    }
}

/// Floats have none, since Parquet's bounds leave NaN out.
fn to_json(value: &ArrayRef, bound: Bound) -> Option<Box<RawValue>> {
    let four_digits = |year: i32| (1..=9999).contains(&year);
    match value.data_type() {
        _ if value.is_null(0) => None,
        DataType::Utf8 => to_raw_value(value.as_string::<i32>().value(0)).ok(),
        DataType::Date32 => {
            to_raw_value(&value.as_primitive::<Date32Type>().value_as_date(0).filter(|date| four_digits(date.year()))?)
                .ok()
        }
        DataType::Timestamp(_, Some(_)) => {
            // Delta keeps milliseconds, so each bound is rounded outwards.
            let micros = value.as_primitive_opt::<TimestampMicrosecondType>()?.value(0);
            let millis = micros.checked_add(if bound == Bound::Greatest { 999 } else { 0 })?.div_euclid(1000);
            let time = chrono::DateTime::from_timestamp_millis(millis).filter(|time| four_digits(time.year()))?;
            to_raw_value(&time.to_rfc3339_opts(SecondsFormat::Millis, true)).ok()
        }
        other if other.is_integer() || other.is_decimal() || *other == DataType::Boolean => {
            RawValue::from_string(array_value_to_string(value, 0).ok()?).ok()
        }
        _ => None,
    }
}
