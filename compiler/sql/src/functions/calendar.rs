//! The type `interval`, which has no units: months, days and a time, each counted by itself.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray};
use datafusion::arrow::datatypes::DataType::*;
use datafusion::arrow::datatypes::{IntervalMonthDayNano, IntervalMonthDayNanoType};
use datafusion::error::Result as Computed;

use super::arithmetic::Operation;
use super::interval;
use crate::error::Result;
use crate::kernel::{Args, Compute, Nulls, fault};
use crate::time::DAY;
use crate::time::interval::parse_calendar;
use crate::typed::Typed;
use crate::types::{CALENDAR, DAY_TIME, YEAR_MONTH};

/// Months, days and microseconds.
type Parts = [i128; 3];

fn parts(args: &Args, index: usize) -> impl Fn(usize) -> Option<Parts> {
    let (array, mask) = args.raw(index);
    let intervals = array.as_primitive::<IntervalMonthDayNanoType>();
    move |row| {
        let value = intervals.is_valid(row & mask).then(|| intervals.value(row & mask))?;
        Some([value.months.into(), value.days.into(), (value.nanoseconds / 1000).into()])
    }
}

fn intervals(args: &Args, parts: impl Fn(usize) -> Option<Parts>) -> Computed<ArrayRef> {
    let packed = |[months, days, micros]: Parts| {
        let nanos = micros.checked_mul(1000)?.try_into().ok()?;
        Some(IntervalMonthDayNano::new(months.try_into().ok()?, days.try_into().ok()?, nanos))
    };
    let values = (0..args.rows).map(|row| match parts(row).map(|parts| (packed(parts), parts)) {
        Some((None, [months, days, micros])) if !args.lenient => {
            Err(fault!("overflow: {months} months, {days} days and {micros} microseconds do not fit in an interval"))
        }
        value => Ok(value.and_then(|(packed, _)| packed)),
    });
    Ok(Arc::new(values.collect::<Computed<IntervalMonthDayNanoArray>>()?))
}

pub fn make(args: &Args) -> Computed<ArrayRef> {
    let read = args.reader::<(i128, i128, i128, i128, i128, i128, i128)>(0)?;
    intervals(args, |row| {
        let (years, months, weeks, days, hours, minutes, micros) = read(row)?;
        Some([years * 12 + months, weeks * 7 + days, interval::clock(hours, minutes, micros)])
    })
}

/// Text that is no interval gives null, even in ANSI mode.
pub fn from_text(args: &Args) -> Computed<ArrayRef> {
    let read = args.reader::<&str>(0)?;
    intervals(args, |row| parse_calendar(read(row)?))
}

pub fn negative(args: &Args) -> Computed<ArrayRef> {
    let read = parts(args, 0);
    intervals(args, |row| Some(read(row)?.map(|part| -part)))
}

/// Arithmetic that gives an interval of this type.
pub fn arithmetic(name: &'static str, operation: Operation, left: &Typed, right: &Typed) -> Option<Typed> {
    let (a, b) = (&left.data_type, &right.data_type);
    let alike = (*a == CALENDAR || *b == CALENDAR) && [a, b].iter().all(|side| **side == CALENDAR || side.is_null());
    let scales = *a == CALENDAR && (b.is_numeric() || matches!(b, Null | Utf8));
    let (other, compute): (_, Compute) = match operation {
        Operation::Add if alike => (CALENDAR, |args| sum(args, 1)),
        Operation::Subtract if alike => (CALENDAR, |args| sum(args, -1)),
        Operation::Multiply if scales => (Float64, |args| scale(args, |part, by| part * by)),
        Operation::Multiply if *b == CALENDAR && *a != CALENDAR => return arithmetic(name, operation, right, left),
        Operation::Divide if scales => (Float64, |args| scale(args, |part, by| part / by)),
        _ => return None,
    };
    let args = [left.clone().cast(&CALENDAR), right.clone().cast(&other)];
    Some(Typed::kernel(name, args, CALENDAR, Nulls::Passed, compute))
}

fn sum(args: &Args, sign: i128) -> Computed<ArrayRef> {
    let (left, right) = (parts(args, 0), parts(args, 1));
    intervals(args, |row| {
        let (left, right) = (left(row)?, right(row)?);
        Some([0, 1, 2].map(|part| left[part] + sign * right[part]))
    })
}

/// A fraction of a month is dropped, and a fraction of a day becomes time.
fn scale(args: &Args, scaled: fn(f64, f64) -> f64) -> Computed<ArrayRef> {
    let (read, factor) = (parts(args, 0), args.reader::<f64>(1)?);
    intervals(args, |row| {
        let factor = factor(row)?;
        let [months, days, micros] = read(row)?.map(|part| scaled(part as f64, factor));
        let micros = (micros + days.fract() * DAY as f64).round();
        Some([months, days, micros].map(|part| if part.is_finite() { part as i128 } else { i128::MAX }))
    })
}

/// A field, for which whole days in the time count as days.
pub fn extract(field: &str, source: Typed) -> Result<Typed> {
    let counted = if matches!(field, "year" | "month") {
        Typed::kernel("interval_months", [source], YEAR_MONTH, Nulls::Passed, |args| {
            let read = parts(args, 0);
            args.each(|row| read(row).map(|[months, ..]| months as i64))
        })
    } else {
        Typed::kernel("interval_time", [source], DAY_TIME, Nulls::Passed, |args| {
            let read = parts(args, 0);
            args.each(|row| {
                let [_, days, micros] = read(row)?;
                let time = i64::try_from(days * i128::from(DAY) + micros);
                Some(time.map_err(|_| fault!("overflow: {days} days do not fit in interval day to second")))
            })
        })
    };
    interval::extract(field, counted)
}
