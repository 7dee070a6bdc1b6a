//! `format_string`: the conversions of Java's `Formatter` for text and numbers.

use std::sync::LazyLock;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::*;
use datafusion::arrow::datatypes::{Float64Type, Int64Type};
use datafusion::error::Result as Computed;
use regex::{Captures, Regex};

use super::Form::Built;
use super::Function;
use super::number_format::grouped;
use crate::cast::number::{decimal_text, double_to_decimal};
use crate::cast::text;
use crate::kernel::{Args, Nulls, fault};

pub const FUNCTIONS: &[Function] = &[Function(
    "format_string or printf(string, [value], ...) -> string",
    Built(|call| {
        // Spark would show the inner number of a date, or the address of an array.
        if call
            .args
            .iter()
            .any(|arg| arg.data_type.is_temporal() || arg.data_type.is_nested() || arg.data_type == Binary)
        {
            return Err(call.mistyped().help("cast the value to string"));
        }
        call.kernel_with(Nulls::First, Utf8, format)
    }),
)];

static CONVERSION: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"%(?:(?<argument>[0-9]+)\$)?(?<flags>[-+ 0,(]*)(?<width>[0-9]{1,4})?(?:\.(?<precision>[0-9]{1,2}))?(?<kind>.?)",
    )
});

fn format(args: &Args) -> Computed<ArrayRef> {
    let (conversions, patterns) = (CONVERSION.as_ref().map_err(|error| fault!("{error}"))?, args.reader::<&str>(0)?);
    args.each(|row| {
        let Some(pattern) = patterns(row) else { return Ok(None) };
        let (mut text, mut done, mut next) = (String::new(), 0, 0);
        for conversion in conversions.captures_iter(pattern) {
            let whole = conversion.get_match();
            text += &pattern[done..whole.start()];
            done = whole.end();
            if let "%" | "n" = &conversion["kind"] {
                text.push(if &conversion["kind"] == "n" { '\n' } else { '%' });
                continue;
            }
            next += usize::from(conversion.name("argument").is_none());
            let index = number(&conversion, "argument").unwrap_or(next);
            let converted = (1..args.len())
                .contains(&index)
                .then(|| args.raw(index))
                .and_then(|(array, mask)| convert(&conversion, &array.slice(row & mask, 1)));
            text +=
                &converted.ok_or_else(|| fault!("in '{pattern}', {} does not fit argument {index}", whole.as_str()))?;
        }
        Computed::Ok(Some(text + &pattern[done..]))
    })
}

fn number(conversion: &Captures, name: &str) -> Option<usize> {
    conversion.name(name)?.as_str().parse().ok()
}

fn convert(conversion: &Captures, value: &ArrayRef) -> Option<String> {
    let (kind, flags, precision) = (&conversion["kind"], &conversion["flags"], number(conversion, "precision"));
    let width = number(conversion, "width").unwrap_or(0);
    let mut plain = String::new();
    text::write(value, 0, &mut plain).ok()?;
    let from = value.data_type();
    let integer =
        || Some(crate::cast(value, &Int64).ok().filter(|_| from.is_integer())?.as_primitive::<Int64Type>().value(0));
    let double = || {
        Some(crate::cast(value, &Float64).ok().filter(|_| from.is_floating())?.as_primitive::<Float64Type>().value(0))
    };
    let bits = || Some(integer()? as u64 & (u64::MAX >> (64 - 8 * from.primitive_width()?)));
    let text = match kind.to_ascii_lowercase().as_str() {
        "b" => (value.logical_null_count() == 0 && plain != "false").to_string(),
        "s" => plain.chars().take(precision.unwrap_or(usize::MAX)).collect(),
        _ if value.logical_null_count() > 0 => plain.chars().take(precision.unwrap_or(usize::MAX)).collect(),
        "c" => char::from_u32(integer()?.try_into().ok()?)?.into(),
        "d" => signed(&integer()?.to_string(), flags, width),
        "x" => signed(&format!("{:x}", bits()?), flags, width),
        "o" => signed(&format!("{:o}", bits()?), flags, width),
        "f" | "e" if !double()?.is_finite() => plain,
        "f" => {
            let places = precision.unwrap_or(6) as i8;
            let digits = decimal_text(double_to_decimal(double()?.abs(), places)?, places.into());
            signed(&[if double()?.is_sign_negative() { "-" } else { "" }, &digits].concat(), flags, width)
        }
        "e" => signed(&scientific(double()?, precision.unwrap_or(6) as i8)?, flags, width),
        _ => return None,
    };
    let text = if kind.starts_with(char::is_uppercase) { text.to_uppercase() } else { text };
    Some(if flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") })
}

fn scientific(value: f64, places: i8) -> Option<String> {
    let shortest = format!("{value:e}");
    let (mantissa, exponent) = shortest.split_once('e')?;
    let digits = crate::cast::number::Digits::parse(mantissa)?.at_scale(places)?;
    let carried = digits.abs() >= crate::cast::number::power(i32::from(places) + 1)?;
    let exponent = exponent.parse::<i32>().ok()? + i32::from(carried);
    Some(format!("{}e{exponent:+03}", decimal_text(if carried { digits / 10 } else { digits }, places.into())))
}

fn signed(number: &str, flags: &str, width: usize) -> String {
    let digits = number.trim_start_matches('-');
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    let digits = grouped(whole, if flags.contains(',') { 3 } else { 0 }) + fraction;
    let (before, after) = match number.starts_with('-') {
        true if flags.contains('(') => ("(", ")"),
        true => ("-", ""),
        false => (["+", " "].into_iter().find(|flag| flags.contains(flag)).unwrap_or(""), ""),
    };
    let zeros = if flags.contains('0') { width.saturating_sub(before.len() + after.len()) } else { 0 };
    format!("{before}{digits:0>zeros$}{after}")
}
