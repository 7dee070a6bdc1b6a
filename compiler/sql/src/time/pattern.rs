//! Java's date patterns, as Spark restricts them: reading a pattern, and writing a time with it.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::{DAY_NAMES, MONTH_NAMES};
use crate::cast::number::write_padded;
use crate::error::{Result, SqlError};

/// A date pattern in Spark's letters, such as `yyyy-MM-dd HH:mm:ss`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DatePattern {
    pub(super) pieces: Vec<Piece>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Piece {
    Literal(char),
    /// A letter, and how many times it is repeated.
    Field(char, usize),
    /// The `[` and `]` around an optional section.
    Open,
    Close,
}

impl DatePattern {
    /// Reads a pattern that is to parse text.
    pub fn new(pattern: &str) -> Result<Self, SqlError> {
        let read = Self::for_writing(pattern)?;
        match read.pieces.iter().find(|piece| matches!(piece, Piece::Field('E' | 'F' | 'q' | 'Q', _))) {
            Some(Piece::Field(letter, _)) => {
                Err(invalid(pattern, &format!("`{letter}` can only write a date, not read one")))
            }
            _ => Ok(read),
        }
    }

    pub(crate) fn for_writing(pattern: &str) -> Result<Self> {
        let mut pieces = Vec::new();
        let mut letters = pattern.chars().peekable();
        let (mut quoted, mut open) = (false, 0);
        while let Some(letter) = letters.next() {
            match letter {
                '\'' if letters.next_if_eq(&'\'').is_some() => pieces.push(Piece::Literal('\'')),
                '\'' => quoted = !quoted,
                _ if quoted => pieces.push(Piece::Literal(letter)),
                '[' => {
                    open += 1;
                    pieces.push(Piece::Open);
                }
                ']' if open > 0 => {
                    open -= 1;
                    pieces.push(Piece::Close);
                }
                ']' | '{' | '}' | '#' => return Err(invalid(pattern, &format!("`{letter}` must be in single quotes"))),
                _ if letter.is_ascii_alphabetic() => {
                    let count = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
                    check(pattern, letter, count)?;
                    pieces.push(Piece::Field(letter, count));
                }
                _ => pieces.push(Piece::Literal(letter)),
            }
        }
        if quoted {
            return Err(invalid(pattern, "a quote is never closed"));
        }
        pieces.extend(std::iter::repeat_n(Piece::Close, open));
        Ok(Self { pieces })
    }

    /// Appends a time in UTC.
    pub(crate) fn write(&self, time: NaiveDateTime, text: &mut String) {
        let has_era = self.pieces.iter().any(|piece| matches!(piece, Piece::Field('G', _)));
        for piece in &self.pieces {
            match *piece {
                Piece::Literal(letter) => text.push(letter),
                Piece::Field('y', count) => {
                    write_year(if has_era { time.year_ce().1 as i32 } else { time.year() }, count, text);
                }
                Piece::Field(letter, count) => write_field(time, letter, count, text),
                Piece::Open | Piece::Close => {}
            }
        }
    }
}

fn invalid(pattern: &str, why: &str) -> SqlError {
    SqlError::mistyped(format!("'{pattern}' is not a date pattern: {why}"))
}

fn check(pattern: &str, letter: char, count: usize) -> Result<()> {
    let valid = match letter {
        'a' | 'F' => count == 1,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => count <= 2,
        'D' => count <= 3,
        'G' | 'M' | 'L' | 'E' | 'Q' | 'q' | 'z' => count <= 4,
        'X' | 'x' | 'Z' => count <= 5,
        'y' => count <= 6,
        'S' => count <= 9,
        'V' => count == 2,
        'O' => count == 1 || count == 4,
        _ => {
            let help = match letter {
                'Y' => "write `yyyy` for the year",
                'w' | 'W' => "use weekofyear(…) for the week",
                'u' | 'e' | 'c' => "use dayofweek(…) or weekday(…) for the day's number",
                _ => "put plain text in single quotes, as in yyyy-MM-dd'T'HH:mm",
            };
            return Err(invalid(pattern, &format!("Spark has no letter `{letter}`")).help(help));
        }
    };
    if valid { Ok(()) } else { Err(invalid(pattern, &format!("`{letter}` cannot stand {count} times in a row"))) }
}

fn write_year(year: i32, count: usize, text: &mut String) {
    if count == 2 {
        return write_padded(year.unsigned_abs() % 100, 2, text);
    }
    let too_long = count >= 4 && i64::from(year) >= 10_i64.pow(count as u32);
    let sign = if year < 0 {
        "-"
    } else if too_long {
        "+"
    } else {
        ""
    };
    text.push_str(sign);
    write_padded(year.unsigned_abs(), count, text);
}

fn write_field(time: NaiveDateTime, letter: char, count: usize, text: &mut String) {
    let named = |name: &'static str| if count == 4 { name } else { &name[..3] };
    let quarter = time.month0() as usize / 3;
    let word = match (letter, count) {
        ('G', 4) => ["Before Christ", "Anno Domini"][usize::from(time.year() > 0)],
        ('G', _) => ["BC", "AD"][usize::from(time.year() > 0)],
        ('M' | 'L', 3..) => named(MONTH_NAMES[time.month0() as usize]),
        ('E', _) => named(DAY_NAMES[time.weekday().num_days_from_monday() as usize]),
        ('Q' | 'q', 3) => ["Q1", "Q2", "Q3", "Q4"][quarter],
        ('Q' | 'q', 4) => ["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"][quarter],
        ('a', _) => ["AM", "PM"][usize::from(time.hour() >= 12)],
        ('z', 4) => "Coordinated Universal Time",
        ('z' | 'V', _) => "UTC",
        ('O', _) | ('Z', 4) => "GMT",
        ('X', _) | ('Z', 5) => "Z",
        ('x', 1) => "+00",
        ('x', 3 | 5) => "+00:00",
        ('x' | 'Z', _) => "+0000",
        _ => {
            let number = match letter {
                'M' | 'L' => time.month(),
                'd' => time.day(),
                'D' => time.ordinal(),
                'F' => time.day0() % 7 + 1,
                'Q' | 'q' => quarter as u32 + 1,
                'H' => time.hour(),
                'h' => time.hour12().1,
                'K' => time.hour() % 12,
                'k' => (time.hour() + 23) % 24 + 1,
                'm' => time.minute(),
                's' => time.second(),
                _ => time.nanosecond() / 10_u32.pow(9 - count as u32),
            };
            return write_padded(number, count, text);
        }
    };
    text.push_str(word);
}
