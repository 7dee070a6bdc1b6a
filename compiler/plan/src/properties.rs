//! The Delta table properties that medal itself acts on.

use std::time::Duration;

pub const CHANGE_FEED: &str = "delta.enableChangeDataFeed";

pub const DELETION_VECTORS: &str = "delta.enableDeletionVectors";

/// Readers of a change data feed add these columns, so its table cannot have them.
pub const CHANGE_FEED_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

pub const RETENTIONS: [&str; 2] = ["delta.deletedFileRetentionDuration", "delta.logRetentionDuration"];

const SECOND: i128 = 1_000_000_000;

/// In nanoseconds.
const UNITS: [(&str, i128); 8] = [
    ("week", 7 * 86_400 * SECOND),
    ("day", 86_400 * SECOND),
    ("hour", 3600 * SECOND),
    ("minute", 60 * SECOND),
    ("second", SECOND),
    ("millisecond", 1_000_000),
    ("microsecond", 1000),
    ("nanosecond", 1),
];

impl crate::About {
    pub fn has_deletion_vectors(&self) -> bool {
        self.properties.get(DELETION_VECTORS).is_some_and(|value| value == "true")
    }
}

pub fn is_change_feed_column(name: &str) -> bool {
    CHANGE_FEED_COLUMNS.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
}

/// A retention as Delta reads one. `None` for any other text, and for months and years, which have no fixed length.
///
/// ```
/// use medal_plan::properties::retention;
///
/// assert_eq!(retention("1 WEEK 2 days"), retention("interval 216 hours"));
/// assert_eq!(retention("interval 3 months"), None);
/// ```
pub fn retention(text: &str) -> Option<Duration> {
    let text = text.to_lowercase();
    let mut words = text.split_whitespace().peekable();
    words.next_if_eq(&"interval");
    words.peek()?;
    let (mut nanos, mut months) = (0_i128, 0_i128);
    while let Some(word) = words.next() {
        let sign = if word.starts_with('-') { -1 } else { 1 };
        let number = word.strip_prefix(['+', '-']).unwrap_or(word);
        let number = if number.is_empty() { words.next()? } else { number };
        let unit = words.next().map(|unit| unit.strip_suffix('s').unwrap_or(unit))?;
        let (total, amount) = match unit {
            "second" => (&mut nanos, seconds_in_nanos(number)?),
            "month" => (&mut months, digits(number)?),
            "year" => (&mut months, digits(number)? * 12),
            _ => (&mut nanos, digits(number)? * UNITS.iter().find(|(name, _)| *name == unit)?.1),
        };
        *total = total.checked_add(sign * amount)?;
    }
    let micros = i64::try_from(u128::try_from(nanos).ok()?.div_ceil(1000)).ok()?;
    (months == 0).then(|| Duration::from_micros(micros.unsigned_abs()))
}

/// The same retention as `interval 90 days` spells one, which is the only form that delta-rs and Spark both read.
pub fn portable_retention(text: &str) -> Option<String> {
    let nanos = i128::try_from(retention(text)?.as_nanos()).ok()?;
    let exact = || UNITS.iter().filter(|(_, length)| nanos % length == 0);
    let spellings =
        |(unit, length): &(&str, i128)| ["s", ""].map(|plural| format!("interval {} {unit}{plural}", nanos / length));
    let as_written = exact().filter(|(_, length)| *length > 1).flat_map(spellings).find(|spelled| spelled == text);
    as_written.or_else(|| exact().filter(|(unit, _)| *unit != "week").flat_map(spellings).next())
}

fn digits(text: &str) -> Option<i128> {
    text.parse::<u64>().ok().filter(|_| !text.starts_with('+')).map(i128::from)
}

/// Only seconds may have a fraction.
fn seconds_in_nanos(number: &str) -> Option<i128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let whole = if whole.is_empty() && !fraction.is_empty() { 0 } else { digits(whole)? };
    Some(whole * SECOND + digits(&format!("{fraction:0<9}")).filter(|_| fraction.len() <= 9)?)
}
