//! Intervals: a number of months or of microseconds, and the units in which it is written.

use std::fmt::Write;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::{DAY, HOUR, MINUTE, SECOND};
use crate::cast::number::Digits;
use crate::types::{DAY_TIME, YEAR_MONTH};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
}

/// Each unit with its name, and its size in months or microseconds.
const UNITS: [(Unit, &str, i64); 10] = [
    (Unit::Year, "year", 12),
    (Unit::Quarter, "quarter", 3),
    (Unit::Month, "month", 1),
    (Unit::Week, "week", 7 * DAY),
    (Unit::Day, "day", DAY),
    (Unit::Hour, "hour", HOUR),
    (Unit::Minute, "minute", MINUTE),
    (Unit::Second, "second", SECOND),
    (Unit::Millisecond, "millisecond", 1000),
    (Unit::Microsecond, "microsecond", 1),
];

impl Unit {
    pub fn named(name: &str) -> Option<Self> {
        let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
        UNITS.iter().find(|(_, name, _)| name.eq_ignore_ascii_case(singular)).map(|(unit, ..)| *unit)
    }

    pub fn name(self) -> &'static str {
        UNITS[self as usize].1
    }

    pub fn size(self) -> i64 {
        UNITS[self as usize].2
    }

    pub fn counts_months(self) -> bool {
        self <= Self::Month
    }

    /// The field of an interval type that this unit falls in.
    fn field(self) -> Self {
        match self {
            Self::Quarter => Self::Month,
            Self::Week => Self::Day,
            other => other.min(Self::Second),
        }
    }
}

/// The fields of an interval type, such as `day to second`. Arrow's types have no place for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Units {
    pub first: Unit,
    pub last: Unit,
}

impl Units {
    pub const DAYS: Self = Self { first: Unit::Day, last: Unit::Day };

    pub fn new(first: Unit, last: Unit) -> Option<Self> {
        let fields = first == first.field() && last == last.field();
        (fields && first <= last && first.counts_months() == last.counts_months()).then_some(Self { first, last })
    }

    /// All the fields that an interval of this Arrow type can have.
    pub fn widest(data_type: &DataType) -> Option<Self> {
        match data_type {
            _ if *data_type == YEAR_MONTH => Self::new(Unit::Year, Unit::Month),
            _ if *data_type == DAY_TIME => Self::new(Unit::Day, Unit::Second),
            _ => None,
        }
    }

    pub fn merge(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn data_type(self) -> DataType {
        if self.first.counts_months() { YEAR_MONTH } else { DAY_TIME }
    }

    pub fn scalar(self, amount: i64) -> ScalarValue {
        if self.first.counts_months() {
            ScalarValue::IntervalYearMonth(i32::try_from(amount).ok())
        } else {
            ScalarValue::DurationMicrosecond(Some(amount))
        }
    }

    /// Drops what is finer than the last field. Seconds keep their fraction.
    pub fn truncated(self, amount: i64) -> i64 {
        if self.last == Unit::Second { amount } else { amount - amount % self.last.size() }
    }

    fn fields(self) -> impl Iterator<Item = Unit> {
        let within = move |unit: &Unit| *unit == unit.field() && (self.first..=self.last).contains(unit);
        UNITS.iter().map(|(unit, ..)| *unit).filter(within)
    }

    /// `day`, or `day to second`.
    pub fn name(self) -> String {
        [self.first, self.last].iter().dedup().map(|unit| unit.name()).join(" to ")
    }

    pub fn named(name: &str) -> Option<Self> {
        let (first, last) = name.split_once(" to ").unwrap_or((name, name));
        Self::new(Unit::named(first)?, Unit::named(last)?)
    }

    /// Spark's text for an interval, such as `INTERVAL '1 02:03' DAY TO MINUTE`.
    pub fn text(self, amount: i64) -> String {
        let mut text = String::from(if amount < 0 { "INTERVAL '-" } else { "INTERVAL '" });
        let mut rest = amount.unsigned_abs();
        for unit in self.fields() {
            text.extend((unit != self.first).then(|| separator(unit)));
            let width = if unit >= Unit::Hour { 2 } else { 1 };
            let _ = write!(text, "{:0width$}", rest / unit.size() as u64);
            rest %= unit.size() as u64;
        }
        if self.last == Unit::Second && rest > 0 {
            text.push_str(format!(".{rest:06}").trim_end_matches('0'));
        }
        format!("{text}' {}", self.name().to_uppercase())
    }
}

fn separator(before: Unit) -> char {
    match before {
        Unit::Month => '-',
        Unit::Hour => ' ',
        _ => ':',
    }
}

/// Only seconds may have a fraction. Spaces may follow a sign.
fn amount(text: &str, unit: Unit) -> Option<i128> {
    let text = text.trim();
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text).trim_start();
    if !digits.bytes().all(|digit| digit.is_ascii_digit() || digit == b'.') {
        return None;
    }
    let size = if unit == Unit::Second {
        let kept = digits.find('.').and_then(|point| digits.get(..point + 7)).unwrap_or(digits);
        Digits::parse(kept)?.at_scale(6).filter(|micros| u64::try_from(*micros).is_ok())?
    } else {
        i128::from(digits.parse::<u64>().ok()?) * i128::from(unit.size())
    };
    Some(if text.starts_with('-') { -size } else { size })
}

/// Reads `1 02:03:04` as `day to second`, with or without `INTERVAL '…' DAY TO SECOND` around it.
pub fn parse(text: &str, units: Units) -> Option<i64> {
    let text = text.trim().to_lowercase();
    match text.strip_prefix("interval").and_then(|rest| rest.strip_suffix(&units.name())).map(str::trim) {
        Some(quoted) => {
            parse_signed(quoted.starts_with('-'), quoted.trim_start_matches(['-', '+']).trim_matches('\''), units)
        }
        None => parse_signed(false, &text, units),
    }
}

/// Reads `1 02:03:04` as `day to second`, after a sign that stood outside its quotes.
pub fn parse_signed(negated: bool, text: &str, units: Units) -> Option<i64> {
    let text = text.trim();
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mut total, mut outer) = (0, i128::MAX);
    let mut fields = units.fields().peekable();
    while let Some(unit) = fields.next() {
        let part = match fields.peek() {
            Some(next) => rest.split_once(separator(*next)).map(|(part, after)| (rest = after, part).1)?,
            None => rest,
        };
        total += amount(part, unit).filter(|amount| (0..outer).contains(amount))?;
        outer = unit.size().into();
    }
    fitting(if text.starts_with('-') != negated { -total } else { total }, units)
}

fn fitting(amount: i128, units: Units) -> Option<i64> {
    i64::try_from(amount).ok().filter(|amount| !units.first.counts_months() || i32::try_from(*amount).is_ok())
}

/// The amounts and units in `1 day - 2 hours`.
fn phrase(text: &str) -> Option<Vec<(i128, Unit)>> {
    let mut words = text.split_whitespace().peekable();
    words.next_if(|word| word.eq_ignore_ascii_case("interval"));
    let mut parts = Vec::new();
    while let Some(word) = words.next() {
        let number = if matches!(word, "-" | "+") { format!("{word}{}", words.next()?) } else { word.to_owned() };
        parts.push(part(false, &number, Unit::named(words.next()?)?)?);
    }
    (!parts.is_empty()).then_some(parts)
}

/// An amount of one unit, in months or microseconds.
pub fn part(negated: bool, text: &str, unit: Unit) -> Option<(i128, Unit)> {
    let amount = amount(text, unit).filter(|_| unit != Unit::Quarter)?;
    Some((if negated { -amount } else { amount }, unit))
}

/// Reads `1 day 2 hours`.
pub fn parse_phrase(text: &str) -> Option<(i64, Units)> {
    sum(phrase(text)?)
}

/// Reads `1 month 2 days 3 hours` as months, days and microseconds.
pub fn parse_calendar(text: &str) -> Option<[i128; 3]> {
    let mut totals = [0; 3];
    for (amount, unit) in phrase(text)? {
        match unit.field() {
            Unit::Year | Unit::Month => totals[0] += amount,
            Unit::Day => totals[1] += amount / i128::from(DAY),
            _ => totals[2] += amount,
        }
    }
    Some(totals)
}

/// Adds up amounts, unless they mix months with days.
pub fn sum(parts: Vec<(i128, Unit)>) -> Option<(i64, Units)> {
    let (first, last) = parts.iter().map(|(_, unit)| unit.field()).minmax().into_option()?;
    let units = Units::new(first, last)?;
    Some((fitting(parts.iter().map(|(amount, _)| amount).sum(), units)?, units))
}
