//! The column that tells which rows are new. A **mark** is its value as a number: microseconds, for a time.

use chrono::{DateTime, Utc};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::DataType;
use medal_common::ExtractError;
use medal_common::time::{DAY, SECOND};

use crate::server::{Column, Table};

const DEFAULT_OVERLAP_SECONDS: u64 = 300;
const DEFAULT_OVERLAP_UNITS: u64 = 100;
/// The first instant of the year 1.
const EARLIEST: i64 = -62_135_596_800_000_000;

pub struct Watermark {
    pub column: Column,
}

impl Watermark {
    pub fn of(table: &Table, name: &str) -> Result<Self, ExtractError> {
        let column = table.columns.iter().find(|column| column.name.to_lowercase() == name);
        let column = column.ok_or_else(|| ExtractError::NoWatermark(name.into()))?.clone();
        match &column.data_type {
            DataType::Decimal128(_, 0) => Ok(Self { column }),
            ordered if ordered.is_integer() || ordered.is_temporal() => Ok(Self { column }),
            _ => Err(ExtractError::UnorderedWatermark(column.name)),
        }
    }

    pub fn is_time(&self) -> bool {
        self.column.data_type.is_temporal()
    }

    pub fn overlap(&self, set: Option<u64>) -> u64 {
        match self.is_time() {
            true => set.unwrap_or(DEFAULT_OVERLAP_SECONDS).saturating_mul(SECOND.unsigned_abs()),
            false => set.unwrap_or(DEFAULT_OVERLAP_UNITS),
        }
    }

    pub fn read(&self, cell: Option<&[u8]>) -> Result<Option<i64>, ExtractError> {
        let Some(text) = cell.map(String::from_utf8_lossy) else { return Ok(None) };
        let mark = match self.is_time() {
            true => string_to_datetime(&Utc, &text).ok().map(|time| time.timestamp_micros()),
            false => text.parse().ok(),
        };
        mark.map(Some).ok_or_else(|| ExtractError::UnorderedWatermark(self.column.name.clone()))
    }

    pub fn text(&self, mark: i64) -> String {
        if self.is_time() { medal_common::time::text(mark) } else { mark.to_string() }
    }

    /// SQL that gives `value`, which has the column's type, as text.
    pub fn selected(&self, value: &str) -> String {
        self.column.selection.replace("{}", value)
    }

    /// SQL that is true of a row that has no mark.
    pub fn is_unset(&self) -> String {
        self.column.is_unset.replace("{}", &self.column.quoted)
    }

    pub fn is_below(&self, mark: i64) -> String {
        format!("{} < {}", self.column.quoted, self.literal(mark))
    }

    pub fn is_at_least(&self, mark: i64) -> String {
        format!("{} >= {}", self.column.quoted, self.literal(mark))
    }

    fn literal(&self, mark: i64) -> String {
        // A server may compare a date with a time by cutting the time off.
        let step = if self.column.data_type == DataType::Date32 { DAY } else { 1 };
        let literal = match DateTime::from_timestamp_micros(
            mark.max(EARLIEST).saturating_add((mark.wrapping_neg()).rem_euclid(step)),
        ) {
            Some(time) if self.is_time() => time.format("'%Y-%m-%dT%H:%M:%S%.6f'").to_string(),
            _ => mark.to_string(),
        };
        self.column.literal.replace("{}", &literal)
    }
}
