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

/// Only seconds may have a fraction.
fn amount(text: &str, unit: Unit) -> Option<i64> {
    if unit == Unit::Second {
        let kept = text.find('.').and_then(|point| text.get(..point + 7)).unwrap_or(text);
        return Digits::parse(kept)?.at_scale(6)?.try_into().ok();
    }
    text.trim().parse::<i64>().ok()?.checked_mul(unit.size())
}

/// Reads `1 02:03:04` as `day to second`, with or without `INTERVAL '…' DAY TO SECOND` around it.
pub fn parse(text: &str, units: Units) -> Option<i64> {
    let text = text.trim().to_lowercase();
    let quoted = text.strip_prefix("interval").and_then(|rest| rest.strip_suffix(&units.name()));
    let text = quoted.map_or(&*text, |quoted| quoted.trim().trim_matches('\''));
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let mut total = 0_i64;
    let mut outer = i64::MAX;
    let mut fields = units.fields().peekable();
    while let Some(unit) = fields.next() {
        let part = match fields.peek() {
            Some(next) => rest.split_once(separator(*next)).map(|(part, after)| (rest = after, part).1)?,
            None => rest,
        };
        total = total.checked_add(amount(part, unit).filter(|amount| (0..outer).contains(amount))?)?;
        outer = unit.size();
    }
    fitting(if text.starts_with('-') { -total } else { total }, units)
}

fn fitting(amount: i64, units: Units) -> Option<i64> {
    (!units.first.counts_months() || i32::try_from(amount).is_ok()).then_some(amount)
}

/// Reads `1 day 2 hours`.
pub fn parse_phrase(text: &str) -> Option<(i64, Units)> {
    let words: Vec<_> = text.split_whitespace().skip_while(|word| word.eq_ignore_ascii_case("interval")).collect();
    let parts = words.chunks(2).map(|part| Some((part[0], Unit::named(part.get(1)?)?)));
    sum(parts.collect::<Option<Vec<_>>>()?)
}

/// Adds up amounts, unless they mix months with days.
pub fn sum<'a>(parts: impl IntoIterator<Item = (&'a str, Unit)>) -> Option<(i64, Units)> {
    let (mut total, mut units) = (0_i64, None::<Units>);
    for (text, unit) in parts {
        (unit != Unit::Quarter).then_some(())?;
        total = total.checked_add(amount(text, unit)?)?;
        let own = Units { first: unit.field(), last: unit.field() };
        units = Some(units.map_or(own, |units| units.merge(own)));
    }
    let units = units.and_then(|units| Units::new(units.first, units.last))?;
    Some((fitting(total, units)?, units))
}
