//! Addition, subtraction, multiplication and division, with Spark's result types and its errors.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result as Computed};
use num_bigint::{BigInt, Sign};

use super::Form::Built;
use super::{Call, Function, interval};
use crate::cast::narrowed;
use crate::cast::number::{Rounding, fits, product, rescale};
use crate::cast::text::shown;
use crate::error::Result;
use crate::kernel::{Args, Compute, Input, Nulls, Output, fault};
use crate::typed::Typed;
use crate::types::{self, coerce, type_name};

pub const OPERATORS: &[Function] = &[
    Function("+(a, b)", Built(|call| plan("add", Operation::Add, call))),
    Function("-(a, b)", Built(|call| plan("subtract", Operation::Subtract, call))),
    Function("*(a, b)", Built(|call| plan("multiply", Operation::Multiply, call))),
    Function("/(a, b)", Built(|call| plan("divide", Operation::Divide, call))),
    Function("% or mod(a, b)", Built(|call| plan("mod", Operation::Remainder, call))),
    Function("div(a, b) -> bigint", Built(|call| plan("div", Operation::Quotient, call))),
    Function("&(integer, integer)", Built(|call| bitwise(call, |args| args.map(|(a, b): (i64, i64)| a & b)))),
    Function("|(integer, integer)", Built(|call| bitwise(call, |args| args.map(|(a, b): (i64, i64)| a | b)))),
    Function("^(integer, integer)", Built(|call| bitwise(call, |args| args.map(|(a, b): (i64, i64)| a ^ b)))),
    Function("~(integer)", Built(|call| bitwise(call, |args| args.map(|a: i64| !a)))),
];

pub const FUNCTIONS: &[Function] = &[
    Function("pmod(a, b)", Built(|call| plan(call.name, Operation::Modulus, call))),
    Function("try_add(a, b)", Built(|call| plan(call.name, Operation::Add, call))),
    Function("try_subtract(a, b)", Built(|call| plan(call.name, Operation::Subtract, call))),
    Function("try_multiply(a, b)", Built(|call| plan(call.name, Operation::Multiply, call))),
    Function("try_divide(a, b)", Built(|call| plan(call.name, Operation::Divide, call))),
    Function("try_mod(a, b)", Built(|call| plan(call.name, Operation::Remainder, call))),
    Function(
        "negative(value)",
        Built(|call| match call.data_type(0) {
            types::CALENDAR => call.kernel(types::CALENDAR, super::calendar::negative),
            _ => signed(call, |args| with_sign(args, |_| true)),
        }),
    ),
    Function("positive(value)", Built(|call| signed(call, |args| args.array(0)))),
    Function("abs(value)", Built(|call| signed(call, |args| with_sign(args, |negative| negative)))),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Quotient,
    Remainder,
    /// The remainder that is not negative.
    Modulus,
}

use Operation::*;

fn bitwise(call: Call, compute: Compute) -> Result<Typed> {
    let returns = crate::typed::common_type(&call.args)?;
    call.kernel(returns, compute)
}

fn signed(call: Call, compute: Compute) -> Result<Typed> {
    let call = if matches!(call.data_type(0), Null | Utf8) { call.cast(0, &Float64)? } else { call };
    let (returns, units) = (call.data_type(0), call.args[0].interval_units());
    if !returns.is_numeric() && units.is_none() && (call.name, &returns) != ("positive", &types::CALENDAR) {
        return Err(call.mistyped());
    }
    Ok(call.kernel(returns, compute)?.with_units(units))
}

fn with_sign(args: &Args, flips: fn(bool) -> bool) -> Computed<ArrayRef> {
    match &args.returns {
        Float32 | Float64 => args.map(|value: f64| if flips(value.is_sign_negative()) { -value } else { value }),
        Decimal128(..) => args.map(|value: i128| if flips(value < 0) { -value } else { value }),
        to => args.map(|value: i64| {
            let result = narrowed(if flips(value < 0) { -i128::from(value) } else { value.into() }, to);
            result.ok_or_else(|| fault!("the opposite of {value} does not fit in {}", type_name(to)))
        }),
    }
}

/// The digits of an exact number. Beside a decimal, an integer literal has only those that are written.
pub fn digits(value: &Typed) -> Option<(i32, i32)> {
    let written = match value.as_literal().filter(|_| value.written) {
        Some(ScalarValue::Int16(Some(number))) => i64::from(*number),
        Some(ScalarValue::Int32(Some(number))) => i64::from(*number),
        Some(ScalarValue::Int64(Some(number))) => *number,
        _ => return coerce::digits(&value.data_type),
    };
    Some((written.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1, 0))
}

fn plan(name: &'static str, operation: Operation, call: Call) -> Result<Typed> {
    let mistyped = call.mistyped();
    let [left, right] = call.take();
    if left.data_type.is_temporal() || right.data_type.is_temporal() {
        return interval::arithmetic(name, operation, left, right)?.ok_or(mistyped);
    }
    let common = match coerce::common(&left.data_type, &right.data_type) {
        Some(Null) if operation == Quotient => Int64,
        Some(Null) => Float64,
        Some(Utf8) if left.data_type.is_null() || right.data_type.is_null() => Float64,
        Some(Utf8) => return Err(mistyped.help("join strings with `||`, or cast them to a number")),
        Some(common) if common.is_numeric() && !(operation == Quotient && common.is_floating()) => common,
        _ => return Err(mistyped),
    };
    let (args, returns) = if let Decimal128(..) = common {
        let exact = |value: Typed| {
            let (precision, scale) = digits(&value).or(coerce::digits(&common)).unwrap_or((38, 0));
            (value.cast(&coerce::bounded(precision, scale)), (precision, scale))
        };
        let ((left, left_digits), (right, right_digits)) = (exact(left), exact(right));
        ([left, right], decimal_type(operation, left_digits, right_digits))
    } else {
        let returns = match operation {
            Divide => Float64,
            Quotient => Int64,
            _ => common.clone(),
        };
        ([left, right].map(|value| value.cast(&common).cast(&returns)), returns)
    };
    Ok(Typed::kernel(name, args, returns, Nulls::Passed, kernel(operation)))
}

fn decimal_type(operation: Operation, (p1, s1): (i32, i32), (p2, s2): (i32, i32)) -> DataType {
    let scale = s1.max(s2);
    match operation {
        Add | Subtract => coerce::adjusted((p1 - s1).max(p2 - s2) + scale + 1, scale),
        Multiply => coerce::adjusted(p1 + p2 + 1, s1 + s2),
        Divide => coerce::adjusted(p1 - s1 + s2 + (s1 + p2 + 1).max(6), (s1 + p2 + 1).max(6)),
        Remainder | Modulus => coerce::adjusted((p1 - s1).min(p2 - s2) + scale, scale),
        Quotient => Int64,
    }
}

/// The kernel for two arguments of one kind: integers or intervals, floating numbers, or decimals.
pub fn kernel(operation: Operation) -> Compute {
    match operation {
        Add => |args| compute::<{ Add as u8 }>(args),
        Subtract => |args| compute::<{ Subtract as u8 }>(args),
        Multiply => |args| compute::<{ Multiply as u8 }>(args),
        Divide => |args| compute::<{ Divide as u8 }>(args),
        Quotient => |args| compute::<{ Quotient as u8 }>(args),
        Remainder => |args| compute::<{ Remainder as u8 }>(args),
        Modulus => |args| compute::<{ Modulus as u8 }>(args),
    }
}

const OPERATIONS: [(Operation, &str); 7] = [
    (Add, "+"),
    (Subtract, "-"),
    (Multiply, "*"),
    (Divide, "/"),
    (Quotient, "div"),
    (Remainder, "%"),
    (Modulus, "pmod"),
];

/// The operation is a constant, so that each has its own loop.
fn compute<const OPERATION: u8>(args: &Args) -> Computed<ArrayRef> {
    let operation = OPERATIONS[OPERATION as usize].0;
    let to = &args.returns;
    match (args.data_type(0), args.data_type(1), to) {
        (Float32 | Float64, ..) => {
            checked(args, operation, |(a, b): (f64, f64)| floating(OPERATIONS[OPERATION as usize].0, a, b))
        }
        (Decimal128(_, s1), Decimal128(_, s2), Decimal128(precision, scale)) => {
            let (scales, precision) = ([*s1, *s2, *scale].map(i32::from), i32::from(*precision));
            checked(args, operation, |(a, b): (i128, i128)| {
                let operation = OPERATIONS[OPERATION as usize].0;
                let result = narrow(operation, a, b, scales).or_else(|| wide(operation, a, b, scales));
                result.filter(|result| fits(*result, precision))
            })
        }
        (Decimal128(_, s1), Decimal128(_, s2), _) => {
            let scales = [*s1, *s2, 0].map(i32::from);
            checked(args, operation, |(a, b): (i128, i128)| narrowed(wide(Quotient, a, b, scales)?, to))
        }
        _ => checked(args, operation, |(a, b): (i64, i64)| {
            narrowed(whole(OPERATIONS[OPERATION as usize].0, a.into(), b.into())?, to)
        }),
    }
}

fn checked<'a, I: Input<'a>, O: Output>(
    args: &'a Args,
    operation: Operation,
    compute: impl Fn(I) -> Option<O>,
) -> Computed<ArrayRef> {
    let read = args.reader(0)?;
    args.each(|row| read(row).map(|input| compute(input).ok_or_else(|| failure(args, operation, row))))
}

#[cold]
fn failure(args: &Args, operation: Operation, row: usize) -> DataFusionError {
    let [left, right] = [0, 1].map(|index| args.raw(index)).map(|(array, mask)| shown(array, row & mask));
    let sum = format!("{left} {} {right}", OPERATIONS[operation as usize].1);
    if !matches!(operation, Add | Subtract | Multiply) && right.parse() == Ok(0.0) {
        fault!("division by zero in {sum}; nullif(divisor, 0) or try_divide gives null instead")
    } else {
        fault!("overflow: {sum} does not fit in {}", types::type_name(&args.returns))
    }
}

#[inline]
fn floating(operation: Operation, a: f64, b: f64) -> Option<f64> {
    Some(match operation {
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        _ if b == 0.0 => return None,
        Divide | Quotient => a / b,
        Modulus if a % b < 0.0 => (a % b + b) % b,
        Remainder | Modulus => a % b,
    })
}

#[inline]
fn whole(operation: Operation, a: i128, b: i128) -> Option<i128> {
    match operation {
        Add => a.checked_add(b),
        Subtract => a.checked_sub(b),
        Multiply => product(a, b),
        Divide | Quotient => a.checked_div(b),
        Modulus if a.checked_rem(b)? < 0 => (a % b).checked_add(b)?.checked_rem(b),
        Remainder | Modulus => a.checked_rem(b),
    }
}

/// Decimal arithmetic in 128 bits. It gives nothing where those are too few.
#[inline]
fn narrow(operation: Operation, a: i128, b: i128, [s1, s2, scale]: [i32; 3]) -> Option<i128> {
    let (result, places) = match operation {
        Multiply => (product(a, b)?, s1 + s2),
        // One digit more than is kept decides the rounding.
        Divide if scale + 1 + s2 < s1 => return None,
        Divide => (rescale(a, scale + 1 + s2 - s1, Rounding::Down)?.checked_div(b)?, scale + 1),
        _ => {
            let places = s1.max(s2);
            let aligned = |value, scale| rescale(value, places - scale, Rounding::Down);
            (whole(operation, aligned(a, s1)?, aligned(b, s2)?)?, places)
        }
    };
    rescale(result, scale - places, Rounding::HalfUp)
}

#[cold]
fn wide(operation: Operation, a: i128, b: i128, [s1, s2, scale]: [i32; 3]) -> Option<i128> {
    let power = |exponent: i32| BigInt::from(10).pow(exponent.unsigned_abs());
    // Both now have the scale s1 + s2.
    let (a, b) = (a * power(s2), b * power(s1));
    let unit = power(s1 + s2);
    let (numerator, denominator) = match operation {
        Add => (a + b, unit),
        Subtract => (a - b, unit),
        Multiply => (a * b, &unit * &unit),
        _ if b.sign() == Sign::NoSign => return None,
        Divide => (a, b),
        Quotient => return (a / b).try_into().ok(),
        Modulus if (&a % &b).sign() == Sign::Minus => ((a % &b + &b) % &b, unit),
        Remainder | Modulus => (a % b, unit),
    };
    let tenths = numerator * power(scale + 1) / denominator;
    let half = if tenths.sign() == Sign::Minus { -5 } else { 5 };
    ((tenths + BigInt::from(half)) / BigInt::from(10)).try_into().ok()
}
