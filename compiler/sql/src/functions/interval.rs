//! Intervals: making them, casting them, and arithmetic with them and with dates.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::IntervalMonthDayNanoType;
use datafusion::error::Result as Computed;

use super::Form::{Built, Kernel};
use super::arithmetic::{self, Operation};
use super::{Function, apply, calendar};
use crate::cast::narrowed;
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Compute, Nulls, fault};
use crate::time::interval::{self, Unit, Units};
use crate::time::{self, DAY, HOUR, MINUTE};
use crate::typed::Typed;
use crate::types::{self, CALENDAR, DAY_TIME, YEAR_MONTH, coerce};

pub const FUNCTIONS: &[Function] = &[
    Function(
        "make_ym_interval([int = 0], [int = 0]) -> interval year to month",
        Kernel(|args| args.map(|(years, months): (i64, i64)| fitting((years * 12 + months).into(), &YEAR_MONTH))),
    ),
    Function(
        "make_dt_interval([int = 0], [int = 0], [int = 0], [decimal(18,6) = 0]) -> interval day to second",
        Kernel(|args| {
            args.map(|(days, hours, minutes, micros): (i128, i128, i128, i128)| {
                fitting(days * i128::from(DAY) + clock(hours, minutes, micros), &DAY_TIME)
            })
        }),
    ),
    Function(
        "make_interval([int = 0], [int = 0], [int = 0], [int = 0], [int = 0], [int = 0], [decimal(18,6) = 0])",
        Built(|call| call.kernel(CALENDAR, calendar::make)),
    ),
    Function(
        "try_make_interval([int = 0], [int = 0], [int = 0], [int = 0], [int = 0], [int = 0], [decimal(18,6) = 0])",
        Built(|call| call.kernel(CALENDAR, calendar::make)),
    ),
];

fn fitting(amount: i128, to: &DataType) -> Computed<i64> {
    narrowed(amount, to).ok_or_else(|| fault!("overflow: {amount} does not fit in {}", types::type_name(to)))
}

pub fn clock(hours: i128, minutes: i128, micros: i128) -> i128 {
    hours * i128::from(HOUR) + minutes * i128::from(MINUTE) + micros
}

/// An interval's months or microseconds.
pub fn as_double(value: Typed) -> Typed {
    Typed::kernel("interval_amount", [value], Float64, Nulls::Passed, |args| args.map(|amount: i64| amount as f64))
}

/// The interval of so many months or microseconds, without any fraction.
pub fn from_double(amount: Typed, to: DataType) -> Typed {
    Typed::kernel("amount_as_interval", [amount], to, Nulls::Passed, |args| args.map(|amount: f64| amount as i64))
}

fn with_units(name: &'static str, value: Typed, units: Units, returns: DataType, compute: Compute) -> Typed {
    Typed::kernel(name, [value, Typed::literal(units.name().as_str())], returns, Nulls::Passed, compute)
}

fn units_of(args: &Args) -> Computed<Units> {
    args.reader::<&str>(1)?(0).and_then(Units::named).ok_or_else(|| fault!("an interval has no units"))
}

/// As text an interval shows its own fields, and as a number it counts its last field.
pub fn cast_from(value: Typed, units: Units, to: &DataType, lenient: bool) -> Typed {
    if *to == Utf8 {
        return with_units("cast", value, units, Utf8, |args| {
            let units = units_of(args)?;
            args.map(|amount: i64| units.text(amount))
        });
    }
    let fractional = units.last == Unit::Second && !to.is_integer();
    let count = with_units("cast", value, units, Decimal128(38, if fractional { 6 } else { 0 }), |args| {
        let size = if args.returns == Decimal128(38, 6) { 1 } else { units_of(args)?.last.size() };
        args.map(|amount: i64| i128::from(amount / size))
    });
    count.convert(to, lenient)
}

pub fn cast_to(value: Typed, units: Units, lenient: bool) -> Result<Typed> {
    let (name, to) = (if lenient { "try_cast" } else { "cast" }, units.data_type());
    let cast = match &value.data_type {
        Null => Typed::null(&to),
        Utf8 => with_units(name, value, units, to, |args| {
            let units = units_of(args)?;
            args.map(|text: &str| {
                interval::parse(text, units).ok_or_else(|| fault!("'{text}' is not an interval {}", units.name()))
            })
        }),
        from if *from == to => with_units(name, value, units, to, |args| {
            let units = units_of(args)?;
            args.map(|amount: i64| units.truncated(amount))
        }),
        from if coerce::digits(from).is_some() => with_units(name, value.cast(&Decimal128(38, 6)), units, to, |args| {
            let size = i128::from(units_of(args)?.last.size());
            args.map(|millionths: i128| fitting(rounded(millionths.saturating_mul(size), 1_000_000), &args.returns))
        }),
        _ => {
            return Err(SqlError::mistyped(format!(
                "{} cannot be cast to interval {}",
                value.type_name(),
                units.name()
            )));
        }
    };
    Ok(cast.with_units(Some(units)))
}

/// Divides, rounding half away from zero.
fn rounded(amount: i128, divisor: i128) -> i128 {
    let away = (amount % divisor).unsigned_abs() * 2 >= divisor.unsigned_abs();
    amount / divisor + i128::from(away) * amount.signum() * divisor.signum()
}

pub fn extract(field: &str, source: Typed) -> Result<Typed> {
    let within = |unit: &Unit| source.interval_units().is_some_and(|units| (units.first..=units.last).contains(unit));
    let Some(units) = Unit::named(field).filter(within).and_then(|unit| Units::new(unit, unit)) else {
        return Err(SqlError::mistyped(format!("an {} has no {field}", source.type_name())));
    };
    let returns = match units.last {
        Unit::Year | Unit::Day => Int32,
        Unit::Second => Decimal128(8, 6),
        _ => Int8,
    };
    Ok(with_units("date_part", source, units, returns, |args| match units_of(args)?.last {
        Unit::Second => args.map(|amount: i64| i128::from(amount % MINUTE)),
        Unit::Minute => args.map(|amount: i64| amount % HOUR / MINUTE),
        Unit::Hour => args.map(|amount: i64| amount % DAY / HOUR),
        Unit::Month => args.map(|amount: i64| amount % 12),
        unit => args.map(|amount: i64| amount / unit.size()),
    }))
}

/// Arithmetic in which a side is a date, a timestamp or an interval. It gives nothing if Spark has no such operation.
pub fn arithmetic(name: &'static str, operation: Operation, left: Typed, right: Typed) -> Result<Option<Typed>> {
    use Operation::*;
    let (a, b) = (left.data_type.clone(), right.data_type.clone());
    let kernel = |args: [Typed; 2], returns, compute| Typed::kernel(name, args, returns, Nulls::Passed, compute);
    let (counted, other_counted) = (left.interval_units(), right.interval_units());
    let scales = |by: &DataType| by.is_numeric() || matches!(by, Null | Utf8);
    if let Some(result) = calendar::arithmetic(name, operation, &left, &right) {
        return Ok(Some(result));
    }
    Ok(Some(match operation {
        Add | Subtract if a == Null && other_counted.is_some() => Typed::null(&b).with_units(other_counted),
        Add if a == Null && types::is_datetime(&b) => return arithmetic(name, operation, right, left),
        Add | Subtract if counted.is_some() && (a == b || b == Null) => {
            let units = counted.map(|units| units.merge(other_counted.unwrap_or(units)));
            kernel([left, right.cast(&a)], a, arithmetic::kernel(operation)).with_units(units)
        }
        Add | Subtract if a == Utf8 && b == YEAR_MONTH => return Ok(None),
        Add | Subtract if types::is_interval(&b) && (types::is_datetime(&a) || matches!(a, Utf8 | Null)) => {
            moved(name, left, right, operation == Subtract)
        }
        Add if (types::is_interval(&a) && !types::is_interval(&b)) || (b == Date32 && !a.is_temporal()) => {
            return arithmetic(name, operation, right, left);
        }
        Add if types::is_datetime(&a) && b == Null => Typed::null(&if a == Date32 { types::timestamp() } else { a }),
        Add if a == Date32 && !b.is_temporal() => apply("date_add", [left, right])?,
        Subtract if a == Date32 && b.is_numeric() => apply("date_sub", [left, right])?,
        Subtract => {
            let Some(common) = coerce::common(&a, &b).filter(types::is_datetime) else { return Ok(None) };
            let both = [left, right].map(|side| side.cast(&common).cast(&types::timestamp()));
            kernel(both, DAY_TIME, arithmetic::kernel(Subtract)).with_units((common == Date32).then_some(Units::DAYS))
        }
        Multiply if other_counted.is_some() && scales(&a) => return arithmetic(name, operation, right, left),
        Multiply | Divide if counted.is_some() && scales(&b) => {
            let factor = if coerce::digits(&b).is_some() { right } else { right.cast(&Float64) };
            let compute: Compute =
                if operation == Divide { |args| scale(args, true) } else { |args| scale(args, false) };
            kernel([left, factor], a, compute)
        }
        Quotient if counted.is_some() && a == b => kernel([left, right], Int64, arithmetic::kernel(Quotient)),
        _ => return Ok(None),
    }))
}

fn scale(args: &Args, divide: bool) -> Computed<ArrayRef> {
    let zero = || fault!("division of an interval by zero");
    let Some((_, indices)) = coerce::digits(args.data_type(1)) else {
        return args.map(|(amount, factor): (i64, f64)| {
            match if divide { amount as f64 / factor } else { amount as f64 * factor } {
                scaled if scaled.is_finite() => fitting(scaled.round() as i128, &args.returns),
                _ => Err(fault!("an interval cannot be scaled by {factor}")),
            }
        });
    };
    let unit = 10_i128.pow(indices as u32);
    args.map(|(amount, factor): (i64, i128)| {
        let (times, over) = if divide { (unit, factor) } else { (factor, unit) };
        let amount = i128::from(amount).checked_mul(times).ok_or_else(|| fault!("overflow in scaling an interval"))?;
        if over == 0 { Err(zero()) } else { fitting(rounded(amount, over), &args.returns) }
    })
}

/// A date stays a date unless the interval has hours or less, and a string stays a string.
fn moved(name: &'static str, start: Typed, by: Typed, backward: bool) -> Typed {
    let whole_days = by.interval_units().is_none_or(|units| units.last <= Unit::Day);
    let from = start.data_type.clone();
    let timestamp = if let Timestamp(..) = from { from.clone() } else { types::timestamp() };
    let compute: Compute = if backward { |args| shift(args, -1) } else { |args| shift(args, 1) };
    let moved = Typed::kernel(name, [start.cast(&timestamp), by], timestamp, Nulls::Passed, compute);
    if from == Utf8 || (from == Date32 && whole_days) { moved.cast(&from) } else { moved }
}

fn shift(args: &Args, sign: i64) -> Computed<ArrayRef> {
    let (start, step) = (args.reader::<i64>(0)?, steps(args, 1)?);
    args.each(|row| {
        let (at, (months, micros)) = (start(row)?, step(row)?);
        Some(time::shift(at, sign * months, sign.saturating_mul(micros)))
    })
}

/// Reads an interval of any kind as months and microseconds.
pub fn steps(args: &Args, index: usize) -> Computed<impl Fn(usize) -> Option<(i64, i64)>> {
    let (array, mask) = args.raw(index);
    let calendar = array.as_primitive_opt::<IntervalMonthDayNanoType>();
    let counted = if calendar.is_none() { Some(args.reader::<i64>(index)?) } else { None };
    let counts_months = *array.data_type() == YEAR_MONTH;
    Ok(move |row| match calendar {
        Some(calendar) => {
            let step = calendar.is_valid(row & mask).then(|| calendar.value(row & mask))?;
            Some((step.months.into(), i64::from(step.days).saturating_mul(DAY).saturating_add(step.nanoseconds / 1000)))
        }
        None => counted.as_ref()?(row).map(|amount| if counts_months { (amount, 0) } else { (0, amount) }),
    })
}
