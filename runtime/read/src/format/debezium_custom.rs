//! How a column's values are written, where no schema says. One value may have two readings, so a file's values decide
//! it together.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};

/// Counts to the second: milli-, micro- and nanoseconds.
const UNITS: [i64; 3] = [1_000, 1_000_000, 1_000_000_000];
const FIRST_AND_LAST_DAY: [i64; 2] = [-719_162, 2_932_896];
/// In seconds from 1970, either way: more than four months, and between the years 1653 and 2286.
const ORDINARY: Range<u64> = 10_000_000..10_000_000_000;
/// The years 2000 to 2039, in seconds.
const RECENT: Range<i64> = 946_684_800..2_208_988_800;

#[derive(Clone, Copy, Default)]
pub struct Custom {
    /// The finest unit that some time speaks for.
    unit: Option<i64>,
    /// Decimals that can only be base64, less those that can only be digits.
    base64_lead: i64,
    has_other_than_hex: bool,
}

impl Custom {
    pub fn observe_time(&mut self, count: i64) {
        self.unit = self.unit.max(evident_unit(count));
    }

    /// `None` where the column does not tell, or seems to have changed its unit: a recent time would land in 1970.
    pub fn unit_of(self, count: i64) -> Option<i64> {
        let dissents = |own: i64| Some(own) != self.unit && RECENT.contains(&(count / own));
        self.unit.filter(|_| !evident_unit(count).is_some_and(dissents))
    }

    pub fn observe_decimal(&mut self, text: &str) {
        let is_number = text == "Infinity" || text.bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte));
        self.base64_lead += i64::from(BASE64_STANDARD.decode(text).is_ok()) - i64::from(is_number);
    }

    pub fn has_base64_decimals(self) -> bool {
        self.base64_lead > 0
    }

    /// Debezium writes hexadecimal in lower case.
    pub fn observe_bytes(&mut self, text: &str) {
        let is_hex = text.len().is_multiple_of(2) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        self.has_other_than_hex |= !is_hex;
    }

    pub fn has_hex_bytes(self) -> bool {
        !self.has_other_than_hex
    }
}

/// The coarsest unit that keeps the time within the years 1 to 9999, if it is an ordinary time there, or the first or
/// last day, which stand for "always" and "never". The year 2999 in milliseconds is 1971 in microseconds, and so speaks
/// for neither.
fn evident_unit(count: i64) -> Option<i64> {
    let ([first, last], day) = (FIRST_AND_LAST_DAY, |unit: i64| count.div_euclid(unit * 86_400));
    let unit = UNITS.into_iter().find(|unit| (first..=last).contains(&day(*unit)))?;
    (ORDINARY.contains(&(count / unit).unsigned_abs()) || FIRST_AND_LAST_DAY.contains(&day(unit))).then_some(unit)
}
