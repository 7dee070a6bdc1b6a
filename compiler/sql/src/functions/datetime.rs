//! Dates and timestamps from their parts, their parts from them, and truncation.

use chrono::{Datelike, NaiveDate};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::error::Result as Computed;

use super::Form::{Built, Kernel};
use super::{Call, Function, apply, calendar, interval};
use crate::cast::number::decimal_text;
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Compute, Memo, Nulls, Output, fault};
use crate::time::zone::Zone;
use crate::time::{self, DAY, DAY_NAMES, HOUR, MINUTE, MONTH_NAMES, SECOND};
use crate::typed::Typed;
use crate::types::{self, LOCAL_TIMESTAMP};

pub const FUNCTIONS: &[Function] = &[
    Function("year(date) -> int", Kernel(|args| part(args, |date| date.year()))),
    Function("quarter(date) -> int", Kernel(|args| part(args, |date| date.quarter() as i32))),
    Function("month(date) -> int", Kernel(|args| part(args, |date| date.month() as i32))),
    Function("day or dayofmonth(date) -> int", Kernel(|args| part(args, |date| date.day() as i32))),
    Function("dayofyear(date) -> int", Kernel(|args| part(args, |date| date.ordinal() as i32))),
    Function("dayofweek(date) -> int", Kernel(|args| args.map(|day: i32| (weekday(day) + 1) % 7 + 1))),
    Function("weekday(date) -> int", Kernel(|args| args.map(weekday))),
    Function("weekofyear(date) -> int", Kernel(|args| part(args, |date| date.iso_week().week() as i32))),
    Function("dayname(date) -> string", Kernel(|args| args.map(|day: i32| &DAY_NAMES[weekday(day) as usize][..3]))),
    Function("monthname(date) -> string", Kernel(|args| part(args, |date| &MONTH_NAMES[date.month0() as usize][..3]))),
    Function("hour(time) -> int", Built(|call| clock(call, |args| args.map(|at: i64| at.rem_euclid(DAY) / HOUR)))),
    Function("minute(time) -> int", Built(|call| clock(call, |args| args.map(|at: i64| at.rem_euclid(HOUR) / MINUTE)))),
    Function(
        "second(time) -> int",
        Built(|call| clock(call, |args| args.map(|at: i64| at.rem_euclid(MINUTE) / SECOND))),
    ),
    Function("date_part or datepart or extract(field, source)", Built(extract)),
    Function("trunc(date, string) -> date?", Built(|call| truncation(call, 1, Date32, trunc))),
    Function(
        "date_trunc(string, timestamp) -> timestamp?",
        Built(|call| truncation(call, 0, types::timestamp(), date_trunc)),
    ),
    Function("make_date(int, int, int) -> date", Kernel(|args| args.map(make_date))),
    Function("unix_date(date) -> int", Kernel(|args| args.map(|day: i32| day))),
    Function("date_from_unix_date(int) -> date", Kernel(|args| args.map(|day: i32| day))),
    Function("unix_seconds(timestamp) -> bigint", Kernel(|args| args.map(|at: i64| at.div_euclid(SECOND)))),
    Function("unix_millis(timestamp) -> bigint", Kernel(|args| args.map(|at: i64| at.div_euclid(1000)))),
    Function("unix_micros(timestamp) -> bigint", Kernel(|args| args.map(|at: i64| at))),
    Function("timestamp_seconds(number) -> timestamp", Built(from_seconds)),
    Function(
        "timestamp_millis(integer) -> timestamp",
        Kernel(|args| {
            args.map(|at: i64| at.checked_mul(1000).ok_or_else(|| fault!("{at} milliseconds is out of range")))
        }),
    ),
    Function("timestamp_micros(integer) -> timestamp", Kernel(|args| args.map(|at: i64| at))),
    Function("from_utc_timestamp(timestamp, string) -> timestamp", Kernel(|args| rezone(args, to_local))),
    Function("to_utc_timestamp(timestamp, string) -> timestamp", Kernel(|args| rezone(args, to_utc))),
    Function("convert_timezone([from], to, timestamp_ntz) -> timestamp_ntz", Built(convert_timezone)),
    Function("current_timezone() -> string", Built(|_| Ok(Typed::literal("UTC")))),
];

fn part<O: Output>(args: &Args, part: impl Fn(NaiveDate) -> O) -> Computed<ArrayRef> {
    args.map(|day: i32| time::date(day).map(&part))
}

/// A part of the time of day, for which a string needs no date.
fn clock(mut call: Call, compute: Compute) -> Result<Typed> {
    if call.data_type(0) == Utf8 {
        call.args[0] = Typed::kernel("with_date", call.args.clone(), Utf8, Nulls::Passed, |args| {
            args.write(|text: &str, dated| {
                let is_alone = text.split_once(':').is_some_and(|(hour, _)| hour.trim().len() <= "T23".len());
                dated.extend([if is_alone { "1970-01-01 " } else { "" }, text.trim().trim_start_matches('T')]);
                Ok(())
            })
        });
    }
    call.cast(0, &types::timestamp())?.kernel(Int32, compute)
}

fn from_seconds(call: Call) -> Result<Typed> {
    if !matches!(call.data_type(0), Decimal128(_, 7..)) {
        return Ok(call.args[0].clone().cast(&types::timestamp()));
    }
    call.kernel(types::timestamp(), |args| {
        let scale = types::coerce::digits(args.data_type(0)).unwrap_or_default().1;
        args.map(|seconds: i128| {
            let unit = 10_i128.pow(scale as u32 - 6);
            let micros = i64::try_from(seconds / unit).ok().filter(|_| seconds % unit == 0);
            micros.ok_or_else(|| fault!("{} seconds do not fit in a timestamp", decimal_text(seconds, scale)))
        })
    })
}

/// From 0 for Monday.
pub fn weekday(day: i32) -> i32 {
    (day % 7 + 3).rem_euclid(7)
}

fn extract(call: Call) -> Result<Typed> {
    let [field, source] = call.take();
    if field.constant().is_some_and(|field| field.is_null()) {
        return Ok(Typed::null(&Float64));
    }
    let field = field.constant_text("the field")?.to_lowercase();
    let function = match field.as_str() {
        "year" | "y" | "years" | "yr" | "yrs" => "year",
        "quarter" | "qtr" => "quarter",
        "month" | "mon" | "mons" | "months" => "month",
        "week" | "w" | "weeks" => "weekofyear",
        "day" | "d" | "days" => "day",
        "dayofweek" | "dow" => "dayofweek",
        "dayofweek_iso" | "dow_iso" => "weekday",
        "doy" => "dayofyear",
        "hour" | "h" | "hours" | "hr" | "hrs" => "hour",
        "minute" | "m" | "min" | "mins" | "minutes" => "minute",
        "second" | "s" | "sec" | "seconds" | "secs" => "second",
        "yearofweek" => "yearofweek",
        _ => {
            let error = SqlError::mistyped(format!("`{field}` is not a field of a date or a time"));
            return Err(error.help("write year, quarter, month, week, day, dow, doy, hour, minute or second"));
        }
    };
    let kernel = |name, from: &DataType, returns, compute| {
        Ok(Typed::kernel(name, [source.clone().implicit(from)?], returns, Nulls::Passed, compute))
    };
    match function {
        _ if source.interval_units().is_some() => interval::extract(function, source),
        _ if source.data_type == types::CALENDAR => calendar::extract(function, source),
        "second" => kernel("second", &types::timestamp(), Decimal128(8, 6), |args| {
            args.map(|at: i64| i128::from(at.rem_euclid(MINUTE)))
        }),
        "yearofweek" => kernel(function, &Date32, Int32, |args| part(args, |date| date.iso_week().year())),
        "weekday" => apply("+", [apply(function, [source])?, Typed::literal(1)]),
        _ => apply(function, [source]),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Period {
    Months(u32),
    Week,
    Micros(i64),
}

impl Period {
    fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "year" | "yyyy" | "yy" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" | "mon" | "mm" => Self::Months(1),
            "week" => Self::Week,
            "day" | "dd" => Self::Micros(DAY),
            "hour" => Self::Micros(HOUR),
            "minute" => Self::Micros(MINUTE),
            "second" => Self::Micros(SECOND),
            "millisecond" => Self::Micros(1000),
            "microsecond" => Self::Micros(1),
            _ => return None,
        })
    }

    fn first_day(self, day: i32) -> Computed<Option<i32>> {
        Ok(match self {
            Self::Months(1) => Some(day - time::date(day)?.day0() as i32),
            Self::Months(months) => {
                let date = time::date(day)?;
                NaiveDate::from_ymd_opt(date.year(), date.month0() / months * months + 1, 1).map(time::days)
            }
            Self::Week => day.checked_sub(weekday(day)),
            Self::Micros(_) => None,
        })
    }
}

/// Only a period that is unknown gives null.
fn truncation(call: Call, period: usize, returns: DataType, compute: Compute) -> Result<Typed> {
    let known = match call.args[period].as_text().and_then(Period::named) {
        Some(Period::Micros(_)) => returns != Date32,
        period => period.is_some(),
    };
    call.kernel_with(if known { Nulls::Passed } else { Nulls::Maybe }, returns, compute)
}

fn trunc(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(day, period): (i32, &str)| {
        memo.get(period, |name| Ok(Period::named(name)))?.map_or(Ok(None), |period| period.first_day(day))
    })
}

fn date_trunc(args: &Args) -> Computed<ArrayRef> {
    // Rows of one day tend to come together, and the calendar is slow.
    let (mut memo, mut last) = (Memo::new(), None);
    args.map(|(name, at): (&str, i64)| match (*memo.get(name, |name| Ok(Period::named(name)))?, last) {
        (None, _) => Ok(None),
        (Some(Period::Micros(size)), _) => Ok(at.checked_sub(at.rem_euclid(size))),
        (Some(period), Some((known, start))) if known == (period, time::day_of(at)) => Ok(start),
        (Some(period), _) => {
            let start = period.first_day(time::day_of(at))?.map(time::midnight).transpose()?;
            last = Some(((period, time::day_of(at)), start));
            Ok::<_, datafusion::error::DataFusionError>(start)
        }
    })
}

pub fn make_date((year, month, day): (i32, i32, i32)) -> Computed<i32> {
    let date = time::day_at(year, month as u32, day as u32);
    date.ok_or_else(|| fault!("there is no date with year {year}, month {month} and day {day}"))
}

pub fn zone(name: &str) -> Computed<Zone> {
    Zone::named(name)
        .ok_or_else(|| fault!("'{name}' is not a time zone; write a name such as 'Europe/Paris', or '+01:00'"))
}

fn to_local(at: i64, zone: Zone) -> Computed<i64> {
    Ok(at + i64::from(zone.offset_at(time::datetime(at)?).local_minus_utc()) * SECOND)
}

pub fn to_utc(local: i64, zone: Zone) -> Computed<i64> {
    Ok(local - i64::from(zone.offset_of(time::datetime(local)?).local_minus_utc()) * SECOND)
}

fn rezone(args: &Args, convert: fn(i64, Zone) -> Computed<i64>) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(at, name): (i64, &str)| convert(at, *memo.get(name, zone)?))
}

fn convert_timezone(mut call: Call) -> Result<Typed> {
    if call.args.len() == 2 {
        call.args.insert(0, Typed::literal("UTC"));
    }
    let [from, to, local] = call.take();
    let utc = apply("to_utc_timestamp", [local.implicit(&LOCAL_TIMESTAMP)?, from])?;
    Ok(apply("from_utc_timestamp", [utc, to])?.cast(&LOCAL_TIMESTAMP))
}
