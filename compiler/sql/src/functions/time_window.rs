//! Periods of time by which rows are grouped.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::error::Result as Computed;

use super::Form::Built;
use super::{Call, Function, apply, interval, structure};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Nulls, fault, nested};
use crate::time::interval::parse_calendar;
use crate::time::{self, DAY};
use crate::typed::Typed;
use crate::types;

/// The most windows that may hold one instant.
const MAX_OVERLAP: i64 = 100_000;

pub const FUNCTIONS: &[Function] = &[
    // These give an array of the windows that hold a row, and the row's own session. The analyser does the rest.
    Function("window(time, duration, [slide], [start])", Built(windows)),
    Function("session_window(time, gap)", Built(session)),
    Function("window_time(window)", Built(|call| last_instant(&call.args[0]).ok_or_else(|| call.mistyped()))),
    Function("time_bucket(size, time, [origin])", Built(bucket)),
];

fn period(time: &DataType) -> DataType {
    types::structure([("start", time.clone()), ("end", time.clone())])
}

fn last_instant(window: &Typed) -> Option<Typed> {
    let time =
        [types::timestamp(), types::LOCAL_TIMESTAMP].into_iter().find(|time| window.data_type == period(time))?;
    let end = structure::field_at(window.clone(), 1);
    Some(Typed::kernel("window_time", [end], time, Nulls::Passed, |args| args.map(|end: i64| end.saturating_sub(1))))
}

fn instant(value: &Typed) -> Result<Typed> {
    match last_instant(value) {
        Some(instant) => Ok(instant),
        None if value.data_type == types::LOCAL_TIMESTAMP => Ok(value.clone()),
        None => value.clone().implicit(&types::timestamp()),
    }
}

fn microseconds(length: &Typed) -> Result<i64> {
    if length.data_type.is_integer() {
        return length.constant_int("a number of microseconds");
    }
    let text = length.constant_text("a window's length")?;
    let fixed = parse_calendar(&text).filter(|[months, ..]| *months == 0);
    fixed.and_then(|[_, days, micros]| (days * i128::from(DAY) + micros).try_into().ok()).ok_or_else(|| {
        SqlError::mistyped(format!("'{text}' is not a fixed length of time"))
            .help("write one such as '10 minutes' or '7 days'; for months, write date_trunc or time_bucket")
    })
}

fn windows(call: Call) -> Result<Typed> {
    let (time, length) = (instant(&call.args[0])?, microseconds(&call.args[1])?);
    let slide = call.args.get(2).map_or(Ok(length), microseconds)?;
    let origin = call.args.get(3).map_or(Ok(0), microseconds)?;
    if !(1..=length).contains(&slide) || origin.unsigned_abs() >= slide.unsigned_abs() {
        return Err(SqlError::mistyped("a window's slide must be above 0, at most its duration, and above its start"));
    } else if length / slide > MAX_OVERLAP {
        let message = format!("a row would be in more than {MAX_OVERLAP} of these windows");
        return Err(SqlError::new(crate::ErrorKind::TooLarge, message).help("make the slide longer"));
    }
    let returns = types::array(period(&time.data_type));
    let args = [time].into_iter().chain([length, slide, origin].map(Typed::literal));
    Ok(Typed::kernel("windows", args, returns, Nulls::Passed, |args| {
        let (lengths, periods) = args.chosen(|(at, length, slide, origin): (i64, i64, i64, i64), periods| {
            let mut age = (i128::from(at) - i128::from(origin)).rem_euclid(slide.into()) as i64;
            while age < length {
                let start = time::shift(at, 0, -age)?;
                periods.push([start, time::shift(start, 0, length)?]);
                age = age.saturating_add(slide);
            }
            Ok(())
        })?;
        let ends = [0, 1].map(|end| {
            let micros = Int64Array::from_iter_values(periods.iter().map(|period| period[end]));
            Ok(Arc::new(
                micros
                    .reinterpret_cast::<datafusion::arrow::datatypes::TimestampMicrosecondType>()
                    .with_data_type(args.data_type(0).clone()),
            ) as ArrayRef)
        });
        let periods = nested::structs(&args.returns, ends.into_iter().collect::<Computed<_>>()?, None, periods.len())?;
        nested::assemble(&args.returns, &lengths, periods)
    }))
}

fn session(call: Call) -> Result<Typed> {
    if call.data_type(1) != Utf8 && call.data_type(1) != types::CALENDAR {
        return Err(call.mistyped().help("write the gap as a string, such as '5 minutes'"));
    }
    let start = instant(&call.args[0])?;
    let end = apply("+", [start.clone(), call.args[1].clone().cast(&types::CALENDAR)])?;
    Ok(structure::of(vec!["start".into(), "end".into()], vec![start, end]))
}

fn bucket(mut call: Call) -> Result<Typed> {
    let returns = if call.data_type(1) == Null { types::timestamp() } else { call.data_type(1) };
    if call.args.len() == 2 {
        call.args.push(Typed::literal("1970-01-01").cast(&returns));
    }
    let is_time = matches!(returns, Timestamp(..)) && [Null, returns.clone()].contains(&call.data_type(2));
    if !is_time || (call.args[0].interval_units().is_none() && call.data_type(0) != Null) {
        return Err(call.mistyped().help("give an interval and one or two timestamps"));
    } else if call.data_type(0) == Null {
        return Ok(Typed::null(&returns));
    }
    call.cast(1, &returns)?.cast(2, &returns)?.kernel(returns, bucket_start)
}

fn bucket_start(args: &Args) -> Computed<ArrayRef> {
    let (size, times) = (interval::steps(args, 0)?, args.reader::<(i64, i64)>(1)?);
    let start = |(months, micros): (i64, i64), (at, origin): (i64, i64)| {
        if micros > 0 {
            return time::shift(at, 0, -((i128::from(at) - i128::from(origin)).rem_euclid(micros.into()) as i64));
        } else if months <= 0 {
            return Err(fault!("the size of a time_bucket must be above 0"));
        }
        let month = |at: i64| time::year_month_day(time::day_of(at)).map(|(year, month, _)| year * 12 + month as i32);
        let whole = i64::from(month(at)? - month(origin)?).div_euclid(months) * months;
        let start = time::shift(origin, whole, 0)?;
        if start <= at { Ok(start) } else { time::shift(origin, whole - months, 0) }
    };
    args.each(|row| Some(start(size(row)?, times(row)?)))
}
