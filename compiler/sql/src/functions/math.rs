//! Functions of doubles, and of the bits of integers.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::*;
use datafusion::error::Result as Computed;

use super::Form::{Built, Kernel};
use super::{Call, Function, interval};
use crate::error::Result;
use crate::kernel::{Args, Compute, Nulls, fault};
use crate::typed::Typed;

pub const FUNCTIONS: &[Function] = &[
    Function(
        "sign or signum(value) -> double",
        Built(|call| {
            measured(call, 1)?.kernel(Float64, |args| args.map(|x: f64| if x == 0.0 { x } else { x.signum() }))
        }),
    ),
    Function("power or pow(double, double) -> double", Kernel(|args| args.map(power))),
    Function("sqrt(double) -> double", Kernel(|args| args.map(f64::sqrt))),
    Function("cbrt(double) -> double", Kernel(|args| args.map(libm::cbrt))),
    Function("exp(double) -> double", Kernel(|args| args.map(libm::exp))),
    Function("expm1(double) -> double", Kernel(|args| args.map(libm::expm1))),
    Function("ln(double) -> double?", Kernel(|args| args.map(ln))),
    Function("log(double, [double]) -> double?", Kernel(logarithm)),
    Function("log10(double) -> double?", Kernel(|args| args.map(|x: f64| ln(x).map(|_| libm::log10(x))))),
    Function("log2(double) -> double?", Kernel(|args| args.map(|x: f64| Some(ln(x)? / ln(2.0)?)))),
    Function("log1p(double) -> double?", Kernel(|args| args.map(|x: f64| ln(x + 1.0).map(|_| libm::log1p(x))))),
    Function("sin(double) -> double", Kernel(|args| args.map(f64::sin))),
    Function("cos(double) -> double", Kernel(|args| args.map(f64::cos))),
    Function("tan(double) -> double", Kernel(|args| args.map(f64::tan))),
    Function("cot(double) -> double", Kernel(|args| args.map(|x: f64| 1.0 / x.tan()))),
    Function("sec(double) -> double", Kernel(|args| args.map(|x: f64| 1.0 / x.cos()))),
    Function("csc(double) -> double", Kernel(|args| args.map(|x: f64| 1.0 / x.sin()))),
    Function("asin(double) -> double", Kernel(|args| args.map(libm::asin))),
    Function("acos(double) -> double", Kernel(|args| args.map(libm::acos))),
    Function("atan(double) -> double", Kernel(|args| args.map(libm::atan))),
    Function("atan2(double, double) -> double", Kernel(|args| args.map(|(y, x): (f64, f64)| (y + 0.0).atan2(x + 0.0)))),
    Function("sinh(double) -> double", Kernel(|args| args.map(f64::sinh))),
    Function("cosh(double) -> double", Kernel(|args| args.map(f64::cosh))),
    Function("tanh(double) -> double", Kernel(|args| args.map(f64::tanh))),
    Function("asinh(double) -> double", Kernel(|args| args.map(f64::asinh))),
    Function("acosh(double) -> double", Kernel(|args| args.map(f64::acosh))),
    Function("atanh(double) -> double", Kernel(|args| args.map(f64::atanh))),
    Function("hypot(double, double) -> double", Kernel(|args| args.map(|(x, y): (f64, f64)| x.hypot(y)))),
    Function("degrees(double) -> double", Kernel(|args| args.map(f64::to_degrees))),
    Function("radians(double) -> double", Kernel(|args| args.map(f64::to_radians))),
    Function("pi() -> double", Built(|_| Ok(Typed::literal(std::f64::consts::PI)))),
    Function("e() -> double", Built(|_| Ok(Typed::literal(std::f64::consts::E)))),
    Function(
        "factorial(int) -> bigint?",
        Kernel(|args| args.map(|n: i64| (0..=20).contains(&n).then(|| (1..=n).product::<i64>()))),
    ),
    Function(
        "width_bucket(value, start, end, bigint) -> bigint?",
        Built(|call| measured(call, 3)?.kernel_with(Nulls::Maybe, Int64, |args| args.map(width_bucket))),
    ),
    Function("shiftleft(number, int)", Built(|call| shift(call, |args| shifted(args, |x, n| x << n, |x, n| x << n)))),
    Function("shiftright(number, int)", Built(|call| shift(call, |args| shifted(args, |x, n| x >> n, |x, n| x >> n)))),
    Function(
        "shiftrightunsigned(number, int)",
        Built(|call| shift(call, |args| shifted(args, |x, n| (x as u32 >> n) as i32, |x, n| (x as u64 >> n) as i64))),
    ),
    Function(
        "bit_count(value) -> int",
        Built(|call| match call.data_type(0) {
            Boolean | Null => Ok(call.args[0].clone().cast(&Int32)),
            from if from.is_integer() => call.kernel(Int32, |args| args.map(|x: i64| x.count_ones() as i32)),
            _ => Err(call.mistyped()),
        }),
    ),
    Function("bit_get or getbit(integer, int) -> tinyint", Kernel(bit)),
    Function("bin(bigint) -> string", Kernel(|args| args.map(|x: i64| format!("{x:b}")))),
    Function("conv(string, int, int) -> string?", Kernel(|args| args.map(convert_base))),
];

/// Makes doubles of the first arguments, which are numbers or else intervals of one kind.
fn measured(mut call: Call, count: usize) -> Result<Call> {
    if let Some(units) = call.args[..count].iter().find_map(Typed::interval_units) {
        if call.args[..count].iter().any(|arg| arg.data_type != units.data_type() && arg.data_type != Null) {
            return Err(call.mistyped());
        }
        for arg in &mut call.args[..count] {
            *arg = interval::as_double(arg.clone().cast(&units.data_type()));
        }
    }
    (0..count).try_fold(call, |call, index| call.cast(index, &Float64))
}

/// Unlike C, Java has no answer for 1 to a power that is not finite.
fn power((x, y): (f64, f64)) -> f64 {
    if x.abs() == 1.0 && !y.is_finite() { f64::NAN } else { x.powf(y) }
}

fn ln(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then(|| libm::log(x))
}

fn logarithm(args: &Args) -> Computed<ArrayRef> {
    if args.len() == 1 { args.map(ln) } else { args.map(|(base, x): (f64, f64)| Some(ln(x)? / ln(base)?)) }
}

fn width_bucket((value, start, end, buckets): (f64, f64, f64, i64)) -> Option<i64> {
    let valid =
        buckets > 0 && buckets < i64::MAX && !value.is_nan() && start != end && start.is_finite() && end.is_finite();
    let (distance, width) = if start < end { (value - start, end - start) } else { (start - value, start - end) };
    valid.then(|| match distance {
        _ if distance < 0.0 => 0,
        _ if distance >= width => buckets + 1,
        _ => (buckets as f64 * distance / width) as i64 + 1,
    })
}

fn shift(call: Call, compute: Compute) -> Result<Typed> {
    let to = if call.data_type(0) == Int64 { Int64 } else { Int32 };
    call.cast(0, &to)?.kernel(to, compute)
}

fn shifted(args: &Args, narrow: fn(i32, i32) -> i32, wide: fn(i64, i32) -> i64) -> Computed<ArrayRef> {
    match args.returns {
        Int64 => args.map(|(x, by): (i64, i32)| wide(x, by & 63)),
        _ => args.map(|(x, by): (i32, i32)| narrow(x, by & 31)),
    }
}

fn bit(args: &Args) -> Computed<ArrayRef> {
    let bits = 8 * args.data_type(0).primitive_width().unwrap_or(8) as i32;
    args.map(|(x, position): (i64, i32)| match position {
        _ if (0..bits).contains(&position) => Ok((x >> position) & 1),
        _ => Err(fault!("{x} has no bit {position}")),
    })
}

/// Reads digits up to the first that is not one. The number is unsigned, unless the new base is negative.
fn convert_base((text, from, to): (&str, i32, i32)) -> Computed<Option<String>> {
    let (text, base) = (text.trim_matches(' '), u64::from(to.unsigned_abs()));
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&base) {
        return Ok(None);
    }
    let mut negative = text.starts_with('-');
    let mut digits = text[usize::from(negative)..].chars().map_while(|digit| digit.to_digit(from as u32));
    let value = digits.try_fold(0_u64, |value, digit| value.checked_mul(from as u64)?.checked_add(digit.into()));
    let mut value = value.ok_or_else(|| fault!("overflow: '{text}' in base {from} does not fit in 64 bits"))?;
    if negative && to > 0 {
        value = if (value as i64) < 0 { u64::MAX } else { value.wrapping_neg() };
    } else if to < 0 && (value as i64) < 0 {
        (value, negative) = (value.wrapping_neg(), true);
    }
    let places = std::iter::successors(Some(value), |rest| (*rest >= base).then(|| rest / base));
    let mut digits: Vec<_> = places.filter_map(|rest| char::from_digit((rest % base) as u32, base as u32)).collect();
    digits.extend((negative && to < 0).then_some('-'));
    Ok(Some(digits.iter().rev().map(char::to_ascii_uppercase).collect()))
}
