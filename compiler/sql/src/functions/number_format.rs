//! Numbers to and from text, by a picture such as `9,999.99` or `#,##0.00`.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::*;
use datafusion::error::Result as Computed;

use super::Form::Built;
use super::{Call, Function, apply};
use crate::cast::number::{Digits, Rounding, decimal_text, rescale};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Nulls, fault};
use crate::typed::Typed;
use crate::types::{self, coerce};

pub const FUNCTIONS: &[Function] = &[
    Function("format_number(number, places) -> string?", Built(format_number)),
    Function("to_char or to_varchar(value, string) -> string", Built(to_char)),
    Function("to_number(string, string)", Built(to_number)),
    Function("try_to_number(string, string)", Built(to_number)),
];

/// Puts a comma before each group of `size` digits, counted from the right.
pub fn grouped(digits: &str, size: usize) -> String {
    let commas = |(place, digit): (usize, char)| {
        (place > 0 && size > 0 && (digits.len() - place).is_multiple_of(size)).then_some(',').into_iter().chain([digit])
    };
    digits.chars().enumerate().flat_map(commas).collect()
}

/// A pattern of Java's `DecimalFormat`, without exponents.
struct JavaPattern<'a> {
    prefix: &'a str,
    suffix: &'a str,
    /// The prefix and suffix of negative numbers, from after a `;`.
    negative: Option<(&'a str, &'a str)>,
    whole_digits: usize,
    group: usize,
    places: std::ops::RangeInclusive<usize>,
}

impl<'a> JavaPattern<'a> {
    fn new(pattern: &'a str) -> Option<Self> {
        let pattern = if pattern.is_empty() { "#,##0" } else { pattern };
        if let Some((positive, negative)) = pattern.split_once(';').filter(|(_, rest)| !rest.contains(';')) {
            let negative = Self::new(negative).map(|own| (own.prefix, own.suffix))?;
            let positive = Self::new(positive)?;
            return Some(Self {
                negative: Some(negative).filter(|own| *own != (positive.prefix, positive.suffix)),
                ..positive
            });
        }
        let is_digit = |symbol| "#0,.".contains(symbol);
        let (start, end) = (pattern.find(is_digit)?, pattern.rfind(is_digit)? + 1);
        let (whole, fraction) = pattern[start..end].split_once('.').unwrap_or((&pattern[start..end], ""));
        let plain = pattern[start..end].chars().all(is_digit)
            && !pattern.contains([';', '\'', '¤', '‰'])
            && !fraction.contains([',', '.']);
        // With no 0 at all, Java still writes the digit before the point.
        let whole_digits = if pattern.contains('0') { whole.matches('0').count() } else { whole.len().min(1) };
        plain.then(|| Self {
            prefix: &pattern[..start],
            suffix: &pattern[end..],
            negative: None,
            whole_digits,
            group: whole.rsplit_once(',').map_or(0, |(_, last)| last.len()),
            places: fraction.matches('0').count()..=fraction.len(),
        })
    }

    fn is_percent(&self) -> bool {
        self.prefix.contains('%') || self.suffix.contains('%')
    }

    /// Lays out digits that are already rounded.
    fn write(&self, negative: bool, digits: &str) -> String {
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let fraction = format!("{:0<1$}", fraction.trim_end_matches('0'), *self.places.start());
        let whole =
            format!("{:0>1$}", whole.trim_start_matches('0'), self.whole_digits.max(usize::from(fraction.is_empty())));
        let (sign, (prefix, suffix)) = match self.negative {
            Some(own) if negative => ("", own),
            _ => (if negative { "-" } else { "" }, (self.prefix, self.suffix)),
        };
        let point = if fraction.is_empty() { "" } else { "." };
        [sign, prefix, &grouped(&whole, self.group), point, &fraction, suffix].concat()
    }
}

fn format_number(call: Call) -> Result<Typed> {
    if call.data_type(1) == Utf8 {
        return call.kernel(Utf8, |args| {
            let patterns = args.reader::<&str>(1)?;
            formatted(args, |row| {
                let unknown = |text| fault!("format_number takes a pattern of # 0 , . % and ;, not '{text}'");
                patterns(row).map(|text| JavaPattern::new(text).ok_or_else(|| unknown(text))).transpose()
            })
        });
    }
    call.cast(1, &Int32)?.kernel_with(Nulls::Maybe, Utf8, |args| {
        let places = args.reader::<i32>(1)?;
        formatted(args, |row| {
            let places = places(row).and_then(|places| usize::try_from(places.min(340)).ok());
            Ok(places.map(|places| JavaPattern {
                prefix: "",
                suffix: "",
                negative: None,
                whole_digits: 1,
                group: 3,
                places: places..=places,
            }))
        })
    })
}

fn formatted<'a>(args: &'a Args, pattern: impl Fn(usize) -> Computed<Option<JavaPattern<'a>>>) -> Computed<ArrayRef> {
    let Some((_, scale)) = coerce::digits(args.data_type(0)) else {
        let read = args.reader::<f64>(0)?;
        return args.each(|row| {
            Computed::Ok(read(row).zip(pattern(row)?).map(|(value, pattern)| {
                let value = if pattern.is_percent() { value * 100.0 } else { value };
                // Java never writes more digits than the shortest text has, and rounds those by the exact value.
                let (shortest, places) = (value.abs().to_string(), *pattern.places.end());
                let short = shortest.split_once('.').is_none_or(|(_, fraction)| fraction.len() <= places);
                match value {
                    _ if value.is_nan() => "NaN".to_owned(),
                    _ if value.is_infinite() => if value < 0.0 { "-∞" } else { "∞" }.to_owned(),
                    _ => pattern.write(
                        value.is_sign_negative(),
                        &if short { shortest } else { format!("{:.places$}", value.abs()) },
                    ),
                }
            }))
        });
    };
    let read = args.reader::<i128>(0)?;
    args.each(|row| {
        Computed::Ok(read(row).zip(pattern(row)?).map(|(value, pattern)| {
            let scale = scale - if pattern.is_percent() { 2 } else { 0 };
            let places = scale.min(*pattern.places.end() as i32);
            let rounded = rescale(value.abs(), places - scale, Rounding::HalfEven).unwrap_or(0);
            pattern.write(value < 0, &(decimal_text(rounded, places) + &"0".repeat((-places).max(0) as usize)))
        }))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// `S`: a plus or a minus.
    Both,
    /// `MI`: a minus or a space.
    Minus,
    /// `PR`: angle brackets around a negative number.
    Brackets,
}

/// A picture of `to_char` and `to_number`.
struct Picture {
    leading: Option<Sign>,
    dollar: bool,
    /// `0`, `9` and commas.
    whole: String,
    /// The number of digits after the point, if there is a point.
    places: Option<usize>,
    trailing: Option<Sign>,
}

impl Picture {
    fn new(picture: &str) -> Computed<Self> {
        let text = picture.to_uppercase().replace('G', ",").replace('D', ".");
        let signs = [("S", Sign::Both), ("MI", Sign::Minus), ("PR", Sign::Brackets)];
        let front = signs[..2].iter().find_map(|(mark, sign)| Some((text.strip_prefix(mark)?, Some(*sign))));
        let (text, leading) = front.unwrap_or((&text, None));
        let (text, trailing) =
            signs.iter().find_map(|(mark, sign)| Some((text.strip_suffix(mark)?, Some(*sign)))).unwrap_or((text, None));
        let digits = text.strip_prefix('$').unwrap_or(text);
        let (whole, fraction) =
            digits.split_once('.').map_or((digits, None), |(whole, fraction)| (whole, Some(fraction)));
        let only_digits = |part: &str| part.bytes().all(|digit| matches!(digit, b'0' | b'9'));
        let read = Self {
            leading,
            dollar: text.starts_with('$'),
            whole: whole.to_owned(),
            places: fraction.map(str::len),
            trailing,
        };
        let valid = (whole.is_empty() || whole.split(',').all(|group| !group.is_empty() && only_digits(group)))
            && fraction.is_none_or(only_digits)
            && (leading.is_none() || trailing.is_none())
            && (1..=38).contains(&read.digits().0);
        if valid { Ok(read) } else { Err(fault!("'{picture}' is not a number's picture, such as 'S$9,999.00'")) }
    }

    /// The precision and the scale.
    fn digits(&self) -> (i32, i32) {
        let scale = self.places.unwrap_or(0) as i32;
        (self.whole.bytes().filter(|symbol| *symbol != b',').count() as i32 + scale, scale)
    }

    fn write(&self, value: i128, scale: i32) -> String {
        let text = decimal_text(value.abs(), scale);
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let (precision, places) = self.digits();
        let overflows = whole.len() as i32 > precision - places || fraction.len() as i32 > places;
        let mut digits = whole.chars().rev();
        // From the right. A group that starts with 0 pads with zeros, and one that starts with 9 with spaces.
        let mut reversed = String::new();
        for group in self.whole.rsplit(',') {
            if !reversed.is_empty() {
                reversed.push(if overflows || digits.clone().next().is_some() || group.starts_with('0') {
                    ','
                } else {
                    ' '
                });
            }
            let padding = if group.starts_with('0') { '0' } else { ' ' };
            reversed.extend(group.chars().map(|_| if overflows { '#' } else { digits.next().unwrap_or(padding) }));
        }
        // A space before the point becomes a 0, unless a sign has moved up to the point.
        let opens = self.leading.is_some() || self.trailing == Some(Sign::Brackets);
        let has_sign = !self.dollar && (opens && value < 0 || self.leading == Some(Sign::Both));
        if reversed.starts_with(' ') && self.places.is_some() && !has_sign {
            reversed.replace_range(..1, "0");
        }
        let mut body: String = reversed.chars().rev().collect();
        match self.places {
            Some(0) => body.push(' '),
            Some(places) if overflows => body += &format!(".{}", "#".repeat(places)),
            Some(places) => body += &format!(".{fraction:0<places$}"),
            None => {}
        }
        self.signed(body, value < 0)
    }

    fn signed(&self, mut body: String, negative: bool) -> String {
        body = [if self.dollar { "$" } else { "" }, &body].concat();
        let (before, after) = match (self.leading, self.trailing, negative) {
            (Some(_), _, true) => ("-", ""),
            (Some(Sign::Both), ..) => ("+", ""),
            (Some(_), ..) => (" ", ""),
            (_, Some(Sign::Brackets), true) => ("<", ">"),
            (_, Some(Sign::Brackets), false) => ("", "  "),
            (_, Some(_), true) => ("", "-"),
            (_, Some(Sign::Both), _) => ("", "+"),
            (_, Some(_), _) => ("", " "),
            _ => ("", ""),
        };
        // A sign stands next to the first digit.
        let (spaces, digits) = body.split_at(body.len() - body.trim_start().len());
        [spaces, before, digits, after].concat()
    }

    fn read(&self, text: &str) -> Option<i128> {
        let mut text = text.trim();
        let mut negative = false;
        let marks = |sign| if sign == Sign::Both { &['-', '+'][..] } else { &['-'] };
        if let Some(rest) = self.leading.and_then(|sign| text.strip_prefix(marks(sign))) {
            (negative, text) = (text.starts_with('-'), rest);
        } else if self.trailing == Some(Sign::Brackets) {
            if let Some(rest) = text.strip_prefix('<') {
                (negative, text) = (true, rest.strip_suffix('>')?);
            }
        } else if let Some(rest) = self.trailing.and_then(|sign| text.strip_suffix(marks(sign))) {
            (negative, text) = (text.ends_with('-'), rest);
        }
        text = if self.dollar { text.strip_prefix('$')? } else { text }.trim();
        let (whole, fraction) = text.split_once('.').filter(|_| self.places.is_some()).unwrap_or((text, ""));
        let (mut given, mut fits) = (whole.rsplit(',').peekable(), fraction.len() <= self.places.unwrap_or(0));
        for group in self.whole.rsplit(',') {
            let digits = given.next().unwrap_or("");
            fits &= if group.starts_with('0') { digits.len() == group.len() } else { digits.len() <= group.len() };
        }
        let digits = format!("{}.{fraction}", whole.replace(',', ""));
        let plain = digits.bytes().all(|digit| digit.is_ascii_digit() || digit == b'.');
        let value = Digits::parse(&digits)
            .filter(|_| fits && plain && given.peek().is_none())?
            .at_scale(self.digits().1 as i8)?;
        Some(if negative { -value } else { value })
    }
}

fn picture(call: &Call) -> Result<Picture> {
    Picture::new(&call.args[1].constant_text("the picture")?).map_err(|error| SqlError::mistyped(error.message()))
}

fn to_char(call: Call) -> Result<Typed> {
    let from = call.data_type(0);
    if types::is_datetime(&from) {
        return apply("date_format", call.args);
    } else if from == Binary {
        return match call.args[1].constant_text("the format")?.to_lowercase().as_str() {
            "utf-8" => apply("decode", call.args),
            name @ ("hex" | "base64") => apply(name, [call.args[0].clone()]),
            _ => Err(SqlError::mistyped("bytes are written as 'hex', 'base64' or 'utf-8'")),
        };
    }
    picture(&call)?;
    let (precision, scale) = coerce::digits(&from).unwrap_or(if from.is_floating() { (30, 15) } else { (38, 18) });
    call.cast(0, &coerce::bounded(precision, scale))?.kernel(Utf8, |args| {
        let (picture, scale) =
            (Picture::new(args.reader(1)?(0).unwrap_or(""))?, coerce::digits(args.data_type(0)).unwrap_or_default().1);
        args.map(|value: i128| picture.write(value, scale))
    })
}

fn to_number(call: Call) -> Result<Typed> {
    let (precision, scale) = picture(&call)?.digits();
    call.kernel(coerce::bounded(precision, scale), |args| {
        let picture = Picture::new(args.reader(1)?(0).unwrap_or(""))?;
        args.map(|(text, shape): (&str, &str)| {
            picture.read(text).ok_or_else(|| {
                fault!("'{text}' does not match the picture '{shape}'; try_to_number gives null instead")
            })
        })
    })
}
