//! Dates as days and timestamps as microseconds since 1970, in the proleptic Gregorian calendar.

pub(crate) mod interval;
pub(crate) mod parse;
pub(crate) mod pattern;
mod pattern_parse;
pub(crate) mod zone;

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime};
use datafusion::error::Result;

use crate::kernel::fault;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// The days from the start of the common era to 1970.
const EPOCH: i32 = 719_163;

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAY_NAMES: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

pub fn date(days: i32) -> Result<NaiveDate> {
    let date = days.checked_add(EPOCH).and_then(NaiveDate::from_num_days_from_ce_opt);
    date.ok_or_else(|| fault!("the date {days} days from 1970 is out of range"))
}

/// The calendar repeats every 400 years, which reaches the dates that are past chrono's range.
const DAYS_IN_400_YEARS: i32 = 146_097;

pub fn year_month_day(days: i32) -> Result<(i32, u32, u32)> {
    let like = date(days % DAYS_IN_400_YEARS)?;
    Ok((like.year() + days / DAYS_IN_400_YEARS * 400, like.month(), like.day()))
}

pub fn day_at(year: i32, month: u32, day: u32) -> Option<i32> {
    let like = days(NaiveDate::from_ymd_opt(year % 400, month, day)?);
    i32::try_from(i64::from(like) + i64::from(year / 400) * i64::from(DAYS_IN_400_YEARS)).ok()
}

pub fn days(date: NaiveDate) -> i32 {
    date.num_days_from_ce() - EPOCH
}

pub fn datetime(micros: i64) -> Result<NaiveDateTime> {
    let time = DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc());
    time.ok_or_else(|| fault!("the timestamp {micros} microseconds from 1970 is out of range"))
}

pub fn micros(time: NaiveDateTime) -> i64 {
    time.and_utc().timestamp_micros()
}

pub fn day_of(micros: i64) -> i32 {
    micros.div_euclid(DAY) as i32
}

pub fn midnight(days: i32) -> Result<i64> {
    i64::from(days).checked_mul(DAY).ok_or_else(|| fault!("the date {days} days from 1970 is out of range"))
}

/// Moves by whole months, to the month's last day if it has no such day.
pub fn add_months(day: i32, months: i64) -> Result<i32> {
    let start = date(day)?;
    let moved = u32::try_from(months.unsigned_abs())
        .ok()
        .map(Months::new)
        .and_then(|step| if months < 0 { start.checked_sub_months(step) } else { start.checked_add_months(step) });
    moved.map(days).ok_or_else(|| fault!("{start} plus {months} months is out of range"))
}

/// Moves a timestamp by months, and then by microseconds.
pub fn shift(at: i64, months: i64, micros: i64) -> Result<i64> {
    let moved = if months == 0 { at } else { midnight(add_months(day_of(at), months)?)? + at.rem_euclid(DAY) };
    match moved.checked_add(micros) {
        Some(moved) => Ok(moved),
        None => Err(fault!("{} plus {micros} microseconds is out of range", datetime(moved)?)),
    }
}
