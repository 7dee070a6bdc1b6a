//! Time zones, by the names that Java knows.

use chrono::{FixedOffset, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

#[derive(Debug, Clone, Copy)]
pub enum Zone {
    Fixed(FixedOffset),
    Region(Tz),
}

const ABBREVIATIONS: [(&str, &str); 25] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// The last year whose daylight saving the zone database spells out.
const LAST_LISTED_YEAR: i32 = 2099;

impl Zone {
    pub fn named(name: &str) -> Option<Self> {
        let offset = match name {
            "Z" | "UTC" | "GMT" | "UT" => "+0",
            "EST" => "-5",
            "MST" => "-7",
            "HST" => "-10",
            _ => ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name),
        };
        if offset.starts_with(['+', '-']) {
            return fixed(offset).map(Self::Fixed);
        }
        let region = ABBREVIATIONS.iter().find(|(short, _)| *short == name).map_or(name, |(_, region)| region);
        region.parse().ok().map(Self::Region)
    }

    /// The offset at an instant.
    pub fn offset_at(self, utc: NaiveDateTime) -> FixedOffset {
        match self {
            Self::Fixed(offset) => offset,
            Self::Region(region) => region.offset_from_utc_datetime(&listed(utc)).fix(),
        }
    }

    /// The offset of a wall-clock time. In a gap or an overlap it is the offset from before the change.
    pub fn offset_of(self, local: NaiveDateTime) -> FixedOffset {
        match self {
            Self::Fixed(offset) => offset,
            Self::Region(region) => match region.offset_from_local_datetime(&listed(local)).earliest() {
                Some(offset) => offset.fix(),
                None => self.offset_at(local.checked_sub_signed(TimeDelta::days(1)).unwrap_or(local)),
            },
        }
    }
}

/// The same day in a listed year that has the same calendar, since the last rules hold for ever.
fn listed(time: NaiveDateTime) -> NaiveDateTime {
    use chrono::Datelike;
    if time.year() <= LAST_LISTED_YEAR {
        return time;
    }
    let mut years = (LAST_LISTED_YEAR - 40..=LAST_LISTED_YEAR).rev().filter_map(|year| time.with_year(year));
    years.find(|same| same.weekday() == time.weekday() && same.ordinal() == time.ordinal()).unwrap_or(time)
}

/// `+h`, `+hh`, `+hhmm`, `+hhmmss`, `+h:m` or `+hh:mm:ss`.
pub fn fixed(text: &str) -> Option<FixedOffset> {
    let (sign, digits) = text.split_at_checked(1)?;
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let parts: Vec<&str> = match digits.len() {
        _ if digits.contains(':') => digits.split(':').collect(),
        1 | 2 => vec![digits],
        4 | 6 => (0..digits.len()).step_by(2).map(|at| &digits[at..at + 2]).collect(),
        _ => return None,
    };
    let mut seconds = 0;
    for (index, part) in parts.iter().enumerate() {
        seconds += part.parse::<i32>().ok().filter(|part| *part < 60)? * [3600, 60, 1].get(index)?;
    }
    FixedOffset::east_opt(if sign == "-" { -seconds } else { seconds }).filter(|_| seconds <= 18 * 3600)
}
