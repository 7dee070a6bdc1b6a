//! Abbreviations such as `PDT` and `PST`. Spark takes both for one region, and so cannot tell the two readings of the
//! hour that the clocks repeat. Here each names an offset.

use chrono::Offset;
use chrono::TimeZone;
use chrono::{FixedOffset, NaiveDateTime};
use chrono_tz::OffsetName;
use chrono_tz::Tz;
use medal_sql::DatePattern;

/// Minutes east of Greenwich.
const OFFSETS: [(&str, i32); 30] = [
    ("HST", -600),
    ("AKST", -540),
    ("AKDT", -480),
    ("PST", -480),
    ("PDT", -420),
    ("MST", -420),
    ("MDT", -360),
    ("CST", -360),
    ("CDT", -300),
    ("EST", -300),
    ("EDT", -240),
    ("AST", -240),
    ("ADT", -180),
    ("NST", -210),
    ("NDT", -150),
    ("WET", 0),
    ("WEST", 60),
    ("BST", 60),
    ("CET", 60),
    ("CEST", 120),
    ("EET", 120),
    ("EEST", 180),
    ("MSK", 180),
    ("AWST", 480),
    ("ACST", 570),
    ("ACDT", 630),
    ("AEST", 600),
    ("AEDT", 660),
    ("NZST", 720),
    ("NZDT", 780),
];

/// The time, if the pattern's zone is written as an abbreviation that `home` uses or that is well known.
pub fn parse(pattern: &DatePattern, text: &str, home: Tz) -> Option<(NaiveDateTime, FixedOffset)> {
    let words = text.split(|letter: char| !letter.is_ascii_alphabetic());
    let mut names =
        words.filter(|word| (3..=4).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_uppercase()));
    names.find_map(|name| {
        let (time, offset) = pattern.parse(&text.replacen(name, "UTC", 1))?;
        offset.filter(|offset| offset.local_minus_utc() == 0)?;
        Some((time, offset_named(name, time, home)?))
    })
}

/// The source's own zone comes first, since `CST` is also China's and `IST` also Ireland's.
fn offset_named(name: &str, time: NaiveDateTime, home: Tz) -> Option<FixedOffset> {
    let readings = home.offset_from_local_datetime(&time);
    let mut own = [readings.earliest(), readings.latest()].into_iter().flatten();
    let known = || FixedOffset::east_opt(OFFSETS.iter().find(|(known, _)| *known == name)?.1 * 60);
    own.find(|offset| offset.abbreviation() == Some(name)).map(|offset| offset.fix()).or_else(known)
}
