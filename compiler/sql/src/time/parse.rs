//! Dates and timestamps from text, as `cast` reads them.

use chrono::{NaiveDate, NaiveDateTime};

use super::zone::Zone;
use super::{SECOND, days, micros};
use crate::cast::number::trim;

/// Takes a number of `least` to `most` digits off the front of `text`.
fn number(text: &mut &str, least: usize, most: usize) -> Option<u32> {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(length);
    *text = rest;
    (least..=most).contains(&length).then(|| digits.parse().ok())?
}

fn take(text: &mut &str, symbol: char) -> bool {
    text.strip_prefix(symbol).map(|rest| *text = rest).is_some()
}

/// `yyyy`, `yyyy-m` or `yyyy-m-d`, and whatever follows the last of these after a space or a `T`.
fn leading_date(text: &str) -> Option<(NaiveDate, Option<&str>)> {
    let ((year, month, day), rest) = leading_parts(text)?;
    Some((NaiveDate::from_ymd_opt(year, month, day)?, rest))
}

type YearMonthDay = (i32, u32, u32);

fn leading_parts(text: &str) -> Option<(YearMonthDay, Option<&str>)> {
    let text = &mut trim(text);
    let negative = !take(text, '+') && take(text, '-');
    let year = number(text, 4, 7)? as i32;
    let mut parts = [1, 1];
    for part in &mut parts {
        if text.is_empty() {
            break;
        }
        take(text, '-').then_some(())?;
        *part = number(text, 1, 2)?;
    }
    let date = (if negative { -year } else { year }, parts[0], parts[1]);
    if text.is_empty() { Some((date, None)) } else { Some((date, Some(text.strip_prefix([' ', 'T'])?))) }
}

pub fn date(text: &str) -> Option<i32> {
    leading_date(text).map(|(date, _)| days(date))
}

/// A date literal may have any year whose days fit an int.
pub fn date_literal(text: &str) -> Option<i32> {
    leading_parts(text).and_then(|((year, month, day), _)| super::day_at(year, month, day))
}

/// In a constant, this word is the start of 1970.
pub fn is_epoch(text: &str) -> bool {
    trim(text).eq_ignore_ascii_case("epoch")
}

/// A time of day, as microseconds since midnight.
pub fn time_of_day(text: &str) -> Option<i64> {
    let (local, zone) = wall_clock(&format!("1970-01-01 {}", trim(text).trim_start_matches('T')))?;
    (zone.is_none() && text.contains(':')).then(|| micros(local))
}

fn wall_clock(text: &str) -> Option<(NaiveDateTime, Option<Zone>)> {
    let (date, time) = leading_date(text)?;
    let Some(mut time) = time else { return Some((date.into(), None)) };
    let text = &mut time;
    let mut parts = [number(text, 1, 2)?, 0, 0];
    for part in &mut parts[1..] {
        if text.is_empty() {
            break;
        }
        take(text, ':').then_some(())?;
        *part = number(text, 1, 2)?;
    }
    let mut fraction = 0;
    if take(text, '.') {
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        fraction = digits.bytes().chain([b'0'; 6]).take(6).fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
        *text = rest;
    }
    let zone = if text.is_empty() { None } else { Some(Zone::named(text.trim())?) };
    Some((date.and_hms_micro_opt(parts[0], parts[1], parts[2], fraction)?, zone))
}

pub fn timestamp(text: &str) -> Option<i64> {
    let (local, zone) = wall_clock(text)?;
    Some(micros(local) - zone.map_or(0, |zone| i64::from(zone.offset_of(local).local_minus_utc()) * SECOND))
}

/// The wall-clock time, whatever zone the text names.
pub fn local_timestamp(text: &str) -> Option<i64> {
    wall_clock(text).map(|(local, _)| micros(local))
}
