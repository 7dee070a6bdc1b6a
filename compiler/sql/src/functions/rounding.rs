//! Rounding, which for decimals also changes the type.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::*;
use datafusion::error::Result as Computed;

use super::Form::{Built, Kernel};
use super::{Call, Function};
use crate::cast::narrowed;
use crate::cast::number::{Digits, Rounding, decimal_text, decimal_to_double, fits, rescale};
use crate::error::Result;
use crate::kernel::{Args, Compute, fault};
use crate::typed::Typed;
use crate::types::{coerce, type_name};

pub const FUNCTIONS: &[Function] = &[
    Function("round(number, [int = 0])", Built(|call| to_places(call, |args| round(args, Rounding::HalfUp)))),
    Function("bround(number, [int = 0])", Built(|call| to_places(call, |args| round(args, Rounding::HalfEven)))),
    Function("floor(number, [int])", Built(|call| directed(call, |args| round(args, Rounding::Floor)))),
    Function("ceil or ceiling(number, [int])", Built(|call| directed(call, |args| round(args, Rounding::Ceiling)))),
    Function("rint(double) -> double", Kernel(|args| args.map(f64::round_ties_even))),
];

fn to_places(call: Call, compute: Compute) -> Result<Typed> {
    if call.args[1].as_literal().is_some_and(|places| places.is_null()) {
        return Ok(Typed::null(&call.data_type(0)));
    }
    let places = call.args[1].constant_int("the number of places")?.clamp(-400, 400) as i32;
    let returns = match call.data_type(0) {
        Decimal128(precision, scale) => {
            // Rounding may carry into one more digit.
            let (whole, scale) = (i32::from(precision) - i32::from(scale) + 1, i32::from(scale).min(places));
            if places < 0 { coerce::bounded(whole.max(1 - places), 0) } else { coerce::bounded(whole + scale, scale) }
        }
        other => other,
    };
    call.kernel(returns, compute)
}

fn directed(mut call: Call, compute: Compute) -> Result<Typed> {
    let from = call.data_type(0);
    if call.args.len() == 2 {
        let (precision, scale) = coerce::digits(&from).unwrap_or(if from == Float32 { (14, 7) } else { (30, 15) });
        return to_places(call.cast(0, &coerce::bounded(precision, scale))?, compute);
    }
    call.args.push(Typed::literal(0));
    match from {
        Decimal128(_, 0) => call.kernel(from, compute),
        Decimal128(..) => to_places(call, compute),
        _ => call.kernel(Int64, compute),
    }
}

fn round(args: &Args, rounding: Rounding) -> Computed<ArrayRef> {
    let to = &args.returns;
    let scale = coerce::digits(args.data_type(0)).map_or(0, |(_, scale)| scale);
    let exact = |value: i128, places: i32| {
        let places = places.clamp(-400, scale);
        rescale(rescale(value, places - scale, rounding)?, (-places).max(0), rounding)
    };
    let overflow =
        |value| fault!("{} does not fit in {} once it is rounded", decimal_text(value, scale), type_name(to));
    match (args.data_type(0), to) {
        (Float32 | Float64, Int64) => {
            args.map(|value: f64| if rounding == Rounding::Floor { value.floor() } else { value.ceil() } as i64)
        }
        (Float32 | Float64, _) => args.map(|(value, places): (f64, i32)| round_double(value, places, rounding)),
        (_, Decimal128(precision, _)) => args.map(|(value, places): (i128, i32)| {
            exact(value, places).filter(|rounded| fits(*rounded, (*precision).into())).ok_or_else(|| overflow(value))
        }),
        _ => args.map(|(value, places): (i128, i32)| {
            exact(value, places).and_then(|rounded| narrowed(rounded, to)).ok_or_else(|| overflow(value))
        }),
    }
}

/// Rounds the double's shortest text, as Java does.
fn round_double(value: f64, places: i32, rounding: Rounding) -> f64 {
    let mut buffer = ryu::Buffer::new();
    let Some((unscaled, scale)) = Digits::parse(buffer.format(value)).and_then(|digits| digits.exact()) else {
        return value;
    };
    let places = places.clamp(-400, 400);
    match rescale(unscaled, places - scale, rounding) {
        Some(rounded) if places < scale => decimal_to_double(rounded, places),
        _ => value + 0.0,
    }
}
