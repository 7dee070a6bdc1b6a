//! Times as medal stores them: UTC, in microseconds.

use chrono::{DateTime, Datelike, NaiveDate, Timelike, Utc};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::prelude::{Expr, lit};

/// Microseconds since 1970.
pub type Micros = i64;

pub const SECOND: Micros = 1_000_000;
pub const DAY: Micros = 86_400 * SECOND;
/// 1900-01-01, when a key's first version starts.
pub const START: Micros = -25_567 * DAY;
/// 9999-12-31, when an open version ends.
pub const END: Micros = 2_932_896 * DAY;
/// Before anything that a lake can hold.
pub const EVER: Micros = -1_000_000 * DAY;

pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn scalar(time: Micros) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(Some(time), Some("UTC".into()))
}

pub fn literal(time: Micros) -> Expr {
    lit(scalar(time))
}

pub fn datetime(time: Micros) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(time).unwrap_or_default()
}

pub fn text(time: Micros) -> String {
    datetime(time).naive_utc().to_string()
}

pub fn whole_seconds(time: DateTime<Utc>) -> DateTime<Utc> {
    time.with_nanosecond(0).unwrap_or(time)
}

/// `yyyymmddhhmmss`.
pub fn load_id(time: Micros) -> i64 {
    let time = datetime(time);
    let rest = [time.month(), time.day(), time.hour(), time.minute(), time.second()];
    rest.into_iter().fold(i64::from(time.year()), |id, part| id * 100 + i64::from(part))
}

pub fn time_of_load(id: i64) -> Option<Micros> {
    let part = |pair: u32| u32::try_from(id / 100_i64.pow(pair) % 100).ok();
    let date = NaiveDate::from_ymd_opt(i32::try_from(id / 100_i64.pow(5)).ok()?, part(4)?, part(3)?)?;
    Some(date.and_hms_opt(part(2)?, part(1)?, part(0)?)?.and_utc().timestamp_micros())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_time_and_load_ids() {
        assert_eq!((text(START).as_str(), text(END).as_str()), ("1900-01-01 00:00:00", "9999-12-31 00:00:00"));
        let time = time_of_load(20260301093005).unwrap();
        assert_eq!((text(time).as_str(), load_id(time)), ("2026-03-01 09:30:05", 20260301093005));
    }
}
