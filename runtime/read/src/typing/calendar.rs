//! Keeps dates and timestamps within the years 1 to 9999, which are all that most readers of a table can show.

use std::ops::RangeInclusive;

const DAY: i64 = 86_400_000_000;
pub const FIRST_DAY: i32 = -719_162;
pub const LAST_DAY: i32 = 2_932_896;
const MICROS: RangeInclusive<i64> = FIRST_DAY as i64 * DAY..=(LAST_DAY as i64 + 1) * DAY - 1;
/// A zone, or the Julian calendar of older writers, can push the first or the last day this far out.
const NEAR_DAYS: i32 = 3;
/// The days that can be written as text at all, a little short of the year 262,142 on either side.
const SPELLABLE_DAYS: RangeInclusive<i32> = -95_000_000..=95_000_000;

/// `infinity` and `-infinity`, as PostgreSQL and DuckDB write them.
pub fn infinite_day(text: &str) -> Option<i32> {
    let (day, word) = text.strip_prefix('-').map_or((LAST_DAY, text), |word| (FIRST_DAY, word));
    word.eq_ignore_ascii_case("infinity").then_some(day)
}

pub fn midnight(day: i32) -> i64 {
    i64::from(day) * DAY
}

pub fn clamped(micros: i64) -> i64 {
    micros.clamp(*MICROS.start(), *MICROS.end())
}

/// A stored date. The ends of the integer's range stand for infinity. Another day that is far out of range is kept
/// only if `keeps_far`.
pub fn date(day: i32, keeps_far: bool) -> Option<i32> {
    match day {
        _ if day.unsigned_abs() >= i32::MAX.unsigned_abs() || is_near(day) => Some(day.clamp(FIRST_DAY, LAST_DAY)),
        _ => (keeps_far && SPELLABLE_DAYS.contains(&day)).then_some(day),
    }
}

/// The same for a stored timestamp, whose `count` is `micros` in its own unit.
pub fn timestamp(count: i64, micros: Option<i64>, keeps_far: bool) -> Option<i64> {
    if count.unsigned_abs() >= i64::MAX.unsigned_abs() {
        return Some(midnight(if count > 0 { LAST_DAY } else { FIRST_DAY }));
    }
    let micros = micros?;
    match micros.div_euclid(DAY) as i32 {
        day if is_near(day) => Some(clamped(micros)),
        day => (keeps_far && SPELLABLE_DAYS.contains(&day)).then_some(micros),
    }
}

fn is_near(day: i32) -> bool {
    (FIRST_DAY - NEAR_DAYS..=LAST_DAY + NEAR_DAYS).contains(&day)
}
