//! Reading a time with a date pattern, as strictly as Spark does.

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime};

use super::MONTH_NAMES;
use super::pattern::{DatePattern, Piece};
use super::zone::{self, Zone};

/// What has been read so far.
#[derive(Clone, Copy, Default)]
struct Read {
    year: Option<i32>,
    before_christ: bool,
    month: Option<u32>,
    day: Option<u32>,
    ordinal: Option<u32>,
    hour: Option<u32>,
    half_day_hour: Option<u32>,
    afternoon: Option<bool>,
    minute: Option<u32>,
    second: Option<u32>,
    nanos: Option<u32>,
    zone: Option<Zone>,
}

impl DatePattern {
    /// The wall-clock time that the whole of `text` spells, and its offset if it has one.
    pub fn parse(&self, text: &str) -> Option<(NaiveDateTime, Option<FixedOffset>)> {
        let (mut read, mut rest) = (Read::default(), text);
        // Where each open optional section began, to go back to if it does not match.
        let mut sections = Vec::new();
        let mut at = 0;
        while let Some(piece) = self.pieces.get(at) {
            at += 1;
            let after = match *piece {
                Piece::Open => {
                    sections.push((read, rest));
                    continue;
                }
                Piece::Close => {
                    sections.pop();
                    continue;
                }
                Piece::Literal(letter) => rest.strip_prefix(|found: char| found.eq_ignore_ascii_case(&letter)),
                Piece::Field(letter, count) => read.field(rest, letter, count, fixed_digits(&self.pieces[at..])),
            };
            if let Some(after) = after {
                rest = after;
                continue;
            }
            (read, rest) = sections.pop()?;
            let mut open = 1;
            while open > 0 {
                open += i32::from(self.pieces[at] == Piece::Open) - i32::from(self.pieces[at] == Piece::Close);
                at += 1;
            }
        }
        let time = read.resolve().filter(|_| rest.is_empty())?;
        Some((time, read.zone.map(|zone| zone.offset_of(time))))
    }
}

/// The digits that the numbers directly ahead need, which a number of open width must leave to them.
fn fixed_digits(pieces: &[Piece]) -> usize {
    let width = |piece: &Piece| match *piece {
        Piece::Field('d' | 'M' | 'L' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' | 'y', 2) => Some(2),
        Piece::Field('D', 3) => Some(3),
        Piece::Field('y', 4) => Some(4),
        _ => None,
    };
    pieces.iter().map_while(width).sum()
}

/// The position of the word that `text` starts with, and the text after it.
fn word<'a, 'w>(text: &'a str, words: impl IntoIterator<Item = &'w str>) -> Option<(usize, &'a str)> {
    words.into_iter().enumerate().find_map(|(position, word)| {
        let (start, rest) = text.split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then_some((position, rest))
    })
}

/// A field that is given twice must agree with itself.
fn set<T: PartialEq + Copy>(field: &mut Option<T>, value: T) -> Option<()> {
    (*field.get_or_insert(value) == value).then_some(())
}

impl Read {
    fn field<'a>(&mut self, text: &'a str, letter: char, count: usize, reserved: usize) -> Option<&'a str> {
        match letter {
            'M' | 'L' if count >= 3 => {
                let (month, rest) = word(text, MONTH_NAMES.map(|name| if count == 3 { &name[..3] } else { name }))?;
                set(&mut self.month, month as u32 + 1).map(|()| rest)
            }
            'a' => word(text, ["AM", "PM"]).and_then(|(half, rest)| set(&mut self.afternoon, half == 1).map(|()| rest)),
            'G' => {
                let (era, rest) = word(text, if count == 4 { ["Before Christ", "Anno Domini"] } else { ["BC", "AD"] })?;
                self.before_christ = era == 0;
                Some(rest)
            }
            'V' | 'z' | 'O' => self.zone_name(text),
            'Z' if count == 4 => self.zone_name(text),
            'X' | 'x' | 'Z' => self.offset(text, letter, count),
            _ => self.number(text, letter, count, reserved),
        }
    }

    fn number<'a>(&mut self, text: &'a str, letter: char, count: usize, reserved: usize) -> Option<&'a str> {
        let (least, most) = match (letter, count) {
            ('S', _) => (1, count),
            ('y', 1 | 3) | (_, 1) => (count, 9),
            ('D', 2) => (2, 3),
            _ => (count, count),
        };
        let available = text.bytes().take_while(u8::is_ascii_digit).count();
        let length = available.saturating_sub(reserved).clamp(least, most);
        let (digits, rest) = text.split_at_checked(length).filter(|_| length <= available)?;
        let value: u32 = digits.parse().ok()?;
        match letter {
            'y' => set(&mut self.year, value as i32 + if count == 2 { 2000 } else { 0 }),
            'M' | 'L' => set(&mut self.month, value),
            'd' => set(&mut self.day, value),
            'D' => set(&mut self.ordinal, value),
            'H' => set(&mut self.hour, value),
            'k' if (1..=24).contains(&value) => set(&mut self.hour, value % 24),
            'h' if (1..=12).contains(&value) => set(&mut self.half_day_hour, value % 12),
            'K' if value < 12 => set(&mut self.half_day_hour, value),
            'm' => set(&mut self.minute, value),
            's' => set(&mut self.second, value),
            'S' => set(&mut self.nanos, value * 10_u32.pow(9 - length as u32)),
            _ => None,
        }?;
        Some(rest)
    }

    fn offset<'a>(&mut self, text: &'a str, letter: char, count: usize) -> Option<&'a str> {
        if (letter == 'X' || (letter, count) == ('Z', 5))
            && let Some(rest) = text.strip_prefix(['Z', 'z'])
        {
            self.zone = Zone::named("Z");
            return Some(rest);
        }
        let shapes: &[&str] = match (letter, count) {
            (_, 5) => &["+00:00:00", "+00:00"],
            ('Z', _) | (_, 2) => &["+0000"],
            (_, 1) => &["+0000", "+00"],
            (_, 3) => &["+00:00"],
            _ => &["+000000", "+0000"],
        };
        let fits = |(shape, found): (u8, u8)| match shape {
            b'+' => matches!(found, b'+' | b'-'),
            b'0' => found.is_ascii_digit(),
            _ => found == shape,
        };
        let shape =
            shapes.iter().find(|shape| text.len() >= shape.len() && shape.bytes().zip(text.bytes()).all(fits))?;
        self.zone = Some(Zone::Fixed(zone::fixed(&text[..shape.len()])?));
        Some(&text[shape.len()..])
    }

    fn zone_name<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let length = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte)).count();
        // In text these name a region, whose offset then follows the date.
        let name = match &text[..length] {
            "EST" | "EDT" => "America/New_York",
            "CDT" => "America/Chicago",
            "MST" | "MDT" => "America/Denver",
            "PDT" => "America/Los_Angeles",
            "CEST" => "Europe/Paris",
            "BST" => "Europe/London",
            other => other,
        };
        self.zone = Some(Zone::named(name)?);
        Some(&text[length..])
    }

    fn resolve(&self) -> Option<NaiveDateTime> {
        let year = self.year.map_or(1970, |year| if self.before_christ { 1 - year } else { year });
        let date = match self.ordinal {
            Some(ordinal) => NaiveDate::from_yo_opt(year, ordinal).filter(|date| {
                self.month.is_none_or(|month| month == date.month()) && self.day.is_none_or(|day| day == date.day())
            }),
            None => NaiveDate::from_ymd_opt(year, self.month.unwrap_or(1), self.day.unwrap_or(1)),
        }?;
        let hour = match self.hour {
            Some(hour) if self.afternoon.is_some_and(|afternoon| afternoon != (hour >= 12)) => return None,
            Some(hour) => hour,
            None => self.half_day_hour.unwrap_or(0) + if self.afternoon == Some(true) { 12 } else { 0 },
        };
        date.and_hms_micro_opt(hour, self.minute.unwrap_or(0), self.second.unwrap_or(0), self.nanos.unwrap_or(0) / 1000)
    }
}
