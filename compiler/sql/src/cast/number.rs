//! Numbers from text and to text, and the rounding of decimals.

use std::fmt::{LowerExp, Write};

use datafusion::arrow::datatypes::DataType;

const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < 39 {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

#[inline]
pub fn power(exponent: i32) -> Option<i128> {
    POWERS.get(usize::try_from(exponent).ok()?).copied()
}

#[inline]
pub fn fits(value: i128, precision: i32) -> bool {
    power(precision).is_some_and(|limit| value.unsigned_abs() < limit as u128)
}

/// Most decimals fit 64 bits, where a product cannot overflow and needs no check.
#[inline]
pub fn product(left: i128, right: i128) -> Option<i128> {
    match (i64::try_from(left), i64::try_from(right)) {
        (Ok(left), Ok(right)) => Some(i128::from(left) * i128::from(right)),
        _ => left.checked_mul(right),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
    Down,
}

/// Adds `places` decimal places to an unscaled value, or rounds some away.
#[inline]
pub fn rescale(value: i128, places: i32, rounding: Rounding) -> Option<i128> {
    if places == 0 || value == 0 {
        return Some(value);
    } else if places > 0 {
        return product(value, power(places)?);
    }
    let unit = power(-places).map_or(u128::MAX, |unit| unit as u128);
    let (whole, rest) = match (u64::try_from(value.unsigned_abs()), u64::try_from(unit)) {
        (Ok(value), Ok(unit)) => (u128::from(value / unit), u128::from(value % unit)),
        _ => (value.unsigned_abs() / unit, value.unsigned_abs() % unit),
    };
    let away = match rounding {
        Rounding::HalfUp => rest >= unit - rest,
        Rounding::HalfEven => rest > unit - rest || (rest == unit - rest && whole % 2 == 1),
        Rounding::Floor => value < 0 && rest > 0,
        Rounding::Ceiling => value > 0 && rest > 0,
        Rounding::Down => false,
    };
    Some((whole as i128 + i128::from(away)) * value.signum())
}

/// A decimal number as it is written, of any length.
pub struct Digits<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl<'a> Digits<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = trim(text);
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let valid =
            whole.len() + fraction.len() > 0 && whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit());
        let exponent = exponent.parse::<i32>().ok()?.clamp(-1 << 24, 1 << 24);
        valid.then_some(Self { negative: text.starts_with('-'), whole, fraction, exponent })
    }

    fn digits(&self) -> impl Iterator<Item = i128> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| i128::from(digit - b'0'))
    }

    /// The type that a literal of these digits has.
    pub fn data_type(&self) -> Option<DataType> {
        let scale = self.fraction.len() as i32 - self.exponent;
        let significant = self.digits().skip_while(|digit| *digit == 0).count().max(1) as i32;
        let precision = (significant - scale.min(0)).max(scale);
        (precision <= 38).then_some(DataType::Decimal128(precision as u8, scale.max(0) as i8))
    }

    /// The unscaled value and the scale, which may be negative.
    pub fn exact(&self) -> Option<(i128, i32)> {
        let value = self.digits().try_fold(0_i128, |value, digit| product(value, 10)?.checked_add(digit))?;
        Some((if self.negative { -value } else { value }, self.fraction.len() as i32 - self.exponent))
    }

    /// The unscaled value at a scale, rounded half up.
    pub fn at_scale(&self, scale: i8) -> Option<i128> {
        let Ok(kept) = usize::try_from(self.whole.len() as i64 + i64::from(self.exponent) + i64::from(scale)) else {
            return Some(0);
        };
        let value = self.digits().take(kept).try_fold(0_i128, |value, digit| product(value, 10)?.checked_add(digit))?;
        let missing = kept.saturating_sub(self.whole.len() + self.fraction.len()) as i32;
        let up = self.digits().nth(kept).is_some_and(|digit| digit >= 5);
        let value = rescale(value, missing, Rounding::Down)?.checked_add(i128::from(up))?;
        Some(if self.negative { -value } else { value })
    }
}

/// Drops the spaces and control characters around a value.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c <= ' ' || c == '\u{7f}')
}

pub fn parse_float<T: std::str::FromStr>(text: &str) -> Option<T> {
    let text = trim(text);
    // Java allows the suffix of a literal.
    let bare =
        text.strip_suffix(['d', 'D', 'f', 'F']).filter(|bare| bare.ends_with(|c: char| c.is_ascii_digit() || c == '.'));
    bare.unwrap_or(text).parse().ok()
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(trim(text)));
    among(["t", "true", "y", "yes", "1"]).then_some(true).or(among(["f", "false", "n", "no", "0"]).then_some(false))
}

pub fn decimal_to_double(value: i128, scale: i32) -> f64 {
    match power(scale) {
        // Both numbers are exact here, so the quotient is correctly rounded.
        Some(unit) if value.unsigned_abs() < 1 << 53 && scale <= 22 => value as f64 / unit as f64,
        _ => {
            let mut text = std::io::Cursor::new([0; 64]);
            let _ = std::io::Write::write_fmt(&mut text, format_args!("{value}e{}", -scale));
            let text = str::from_utf8(&text.get_ref()[..text.position() as usize]);
            text.ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
        }
    }
}

/// Goes through the double's text, as Java does: 1.005 rounds up, though the double is a little less.
pub fn double_to_decimal(value: f64, scale: i8) -> Option<i128> {
    match java_whole(value, f64::MANTISSA_DIGITS) {
        Some(whole) => rescale(whole, scale.into(), Rounding::HalfUp),
        None => Digits::parse(ryu::Buffer::new().format(value))?.at_scale(scale),
    }
}

pub fn write_decimal(value: i128, scale: i32, text: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs());
    let scale = scale.max(0) as usize;
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    text.push_str(if value < 0 { "-" } else { "" });
    text.push_str(if whole.is_empty() { "0" } else { whole });
    if scale > 0 {
        text.push('.');
        text.extend(std::iter::repeat_n('0', scale - fraction.len()));
        text.push_str(fraction);
    }
}

/// With zeros in front, up to `width` digits.
#[inline]
pub fn write_padded(number: u32, width: usize, text: &mut String) {
    if width == 2 && number < 100 {
        return text.extend([number / 10, number % 10].map(|digit| char::from(b'0' + digit as u8)));
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    text.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    text.push_str(digits);
}

pub fn decimal_text(value: i128, scale: i32) -> String {
    let mut text = String::new();
    write_decimal(value, scale, &mut text);
    text
}

/// Java's form: plain from 0.001 up to ten million, else with an exponent, and always with a decimal place.
pub fn write_float<T: LowerExp + std::fmt::Display + Into<f64> + Copy>(value: T, text: &mut String) {
    let (wide, start) = (value.into(), text.len());
    if wide.is_nan() {
        text.push_str("NaN");
    } else if wide.is_infinite() {
        text.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        let _ = write!(text, "{value}");
        if !text[start..].contains('.') {
            text.push_str(".0");
        }
    } else {
        let _ = match java_whole(wide, if size_of::<T>() == 4 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS }) {
            Some(whole) => write!(text, "{whole:e}"),
            None => write!(text, "{value:e}"),
        };
        let mark = start + text[start..].find('e').unwrap_or(0);
        text.replace_range(mark..=mark, if text[start..].contains('.') { "E" } else { ".0E" });
    }
}

/// Up to version 18, Java writes a whole number below 2^63 with more digits than it needs: 1.23456792E8 for a float.
fn java_whole(value: f64, mantissa_bits: u32) -> Option<i128> {
    let size = (value.fract() == 0.0 && value.abs() < 2_f64.powi(63)).then_some(value.abs() as u64)?;
    let unit = 10_u64.pow((1_u64 << size.checked_ilog2()?.saturating_sub(mantissa_bits + 1)).ilog10());
    Some(i128::from((size + unit / 2) / unit * unit) * value.signum() as i128)
}

/// Java's own text for a decimal, which takes an exponent below a millionth: zero at scale 10 is `0E-10`.
pub fn write_java_decimal(value: i128, scale: i32, text: &mut String) {
    let places = value.unsigned_abs().checked_ilog10().unwrap_or(0) as i32;
    if places - scale >= -6 {
        return write_decimal(value, scale, text);
    }
    write_decimal(value, places, text);
    let _ = write!(text, "E{}", places - scale);
}
