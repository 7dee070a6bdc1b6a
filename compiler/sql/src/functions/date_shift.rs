//! Moving dates and timestamps, and measuring between them.

use chrono::Datelike;
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::*;
use datafusion::error::Result as Computed;

use super::Form::{Built, Kernel};
use super::datetime::weekday;
use super::{Call, Function};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Compute, Memo, fault};
use crate::time::interval::Unit;
use crate::time::{self, DAY, DAY_NAMES, SECOND};
use crate::typed::Typed;
use crate::types;

pub const FUNCTIONS: &[Function] = &[
    Function("date_add or dateadd(date, days) -> date", Built(|call| by_days(call, |args| args.map(add_days)))),
    Function(
        "date_sub(date, days) -> date",
        Built(|call| by_days(call, |args| args.map(|(day, days): (i32, i64)| add_days((day, -days))))),
    ),
    Function(
        "add_months(date, int) -> date",
        Kernel(|args| args.map(|(day, months): (i32, i64)| time::add_months(day, months))),
    ),
    Function(
        "last_day(date) -> date",
        Kernel(|args| {
            args.map(|day: i32| {
                time::date(day).map(|date| day - date.day() as i32 + i32::from(date.num_days_in_month()))
            })
        }),
    ),
    Function("next_day(date, string) -> date", Kernel(|args| args.map(next_day))),
    Function(
        "datediff or date_diff(date, date) -> int",
        Kernel(|args| args.map(|(end, start): (i64, i64)| end - start)),
    ),
    Function(
        "months_between(timestamp, timestamp, [boolean = true]) -> double",
        Kernel(|args| args.map(months_between)),
    ),
    Function("timestampadd(unit, bigint, time)", Built(add)),
    Function(
        "timestampdiff(unit, timestamp, timestamp) -> bigint",
        Built(|call| check_unit(call)?.kernel(Int64, difference)),
    ),
];

fn by_days(call: Call, compute: Compute) -> Result<Typed> {
    match call.data_type(1) {
        Int8 | Int16 | Int32 | Utf8 | Null => call.cast(1, &Int32)?.kernel(Date32, compute),
        _ => Err(SqlError::mistyped(format!(
            "a number of days must be an int, but this is {}",
            call.args[1].type_name()
        ))
        .help("write cast(… as int)")),
    }
}

fn add_days((day, days): (i32, i64)) -> Computed<i32> {
    i32::try_from(i64::from(day) + days).map_err(|_| fault!("a date plus {days} days is out of range"))
}

fn next_day((day, name): (i32, &str)) -> Computed<i32> {
    let spellings = |full: &&str| [&full[..2], &full[..3], full].iter().any(|known| known.eq_ignore_ascii_case(name));
    let wanted = DAY_NAMES.iter().position(spellings).ok_or_else(|| fault!("'{name}' is not a day of the week"))?;
    add_days((day, (wanted as i64 - i64::from(weekday(day)) - 1).rem_euclid(7) + 1))
}

/// Whole when both are the same day of their months, or both the last. Otherwise a month has 31 days.
fn months_between((end, start, rounded): (i64, i64, bool)) -> Computed<f64> {
    let (last, first) = (time::date(time::day_of(end))?, time::date(time::day_of(start))?);
    let months = f64::from((last.year() - first.year()) * 12 + last.month() as i32 - first.month() as i32);
    if last.day() == first.day() || [last, first].iter().all(|date| date.day() == u32::from(date.num_days_in_month())) {
        return Ok(months);
    }
    let seconds = |at: i64, day: u32| i64::from(day) * 86_400 + at.rem_euclid(DAY) / SECOND;
    let exact = months + (seconds(end, last.day()) - seconds(start, first.day())) as f64 / (31.0 * 86_400.0);
    Ok(if rounded { (exact * 1e8 + 0.5).floor() / 1e8 } else { exact })
}

fn unit(name: &str) -> Computed<Unit> {
    let unit = if name == "dayofyear" { Some(Unit::Day) } else { Unit::named(name).filter(|unit| unit.name() == name) };
    unit.ok_or_else(|| fault!("`{name}` is not a unit of time"))
}

fn check_unit(call: Call) -> Result<Call> {
    match call.args[0].as_text().filter(|_| call.args[0].written).map(unit) {
        Some(Ok(_)) => Ok(call),
        _ => Err(SqlError::mistyped(format!("`{}` takes a unit first", call.name))
            .help("write year, quarter, month, week, day, hour, minute, second, millisecond or microsecond")),
    }
}

fn add(call: Call) -> Result<Typed> {
    let returns = if call.data_type(2) == types::LOCAL_TIMESTAMP { call.data_type(2) } else { types::timestamp() };
    check_unit(call)?.cast(2, &returns)?.kernel(returns, |args| {
        let mut memo = Memo::new();
        args.map(|(name, count, at): (&str, i64, i64)| {
            let unit = memo.get(name, unit)?;
            let amount = count.checked_mul(unit.size()).ok_or_else(|| fault!("{count} {name}s is out of range"))?;
            if unit.counts_months() { time::shift(at, amount, 0) } else { time::shift(at, 0, amount) }
        })
    })
}

/// Counts complete units, toward zero.
fn difference(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(name, start, end): (&str, i64, i64)| {
        let unit = memo.get(name, unit)?;
        let (first, last) = (time::datetime(start)?, time::datetime(end)?);
        if !unit.counts_months() {
            return Computed::Ok(((i128::from(end) - i128::from(start)) / i128::from(unit.size())) as i64);
        }
        // The last day counts only once the first's time of day has come round.
        let unfinished = match last.date().cmp(&first.date()) {
            std::cmp::Ordering::Greater => -i32::from(last.time() < first.time()),
            std::cmp::Ordering::Less => i32::from(last.time() > first.time()),
            std::cmp::Ordering::Equal => 0,
        };
        let place = |date: chrono::NaiveDate| {
            (i64::from(date.year()) * 12 + i64::from(date.month())) * 32 + i64::from(date.day())
        };
        Ok((place(time::date(time::day_of(end) + unfinished)?) - place(first.date())) / 32 / unit.size())
    })
}
