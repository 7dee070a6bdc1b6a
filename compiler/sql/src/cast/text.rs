//! Spark's text for a value of any type: what `cast(x as string)` gives, and so what hashed keys are made of.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate, Timelike};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::*;
use datafusion::error::Result;

use super::number::{write_decimal, write_float};
use crate::kernel::fault;
use crate::time::interval::Units;
use crate::time::{self, HOUR, MINUTE, SECOND};
use crate::types;

/// One value's text, for a message.
pub fn shown(array: &ArrayRef, row: usize) -> String {
    let mut text = String::new();
    let _ = write(array, row, &mut text);
    if array.data_type() == &DataType::Utf8 { format!("'{text}'") } else { text }
}

pub fn write(array: &dyn Array, row: usize, text: &mut String) -> Result<()> {
    macro_rules! value {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row)
        };
    }
    let mut digits = itoa::Buffer::new();
    match array.data_type() {
        _ if array.is_null(row) => text.push_str("null"),
        DataType::Null => text.push_str("null"),
        DataType::Utf8 => text.push_str(array.as_string::<i32>().value(row)),
        DataType::Binary => text.push_str(&String::from_utf8_lossy(array.as_binary::<i32>().value(row))),
        DataType::Boolean => text.push_str(if array.as_boolean().value(row) { "true" } else { "false" }),
        DataType::Int8 => text.push_str(digits.format(value!(Int8Type))),
        DataType::Int16 => text.push_str(digits.format(value!(Int16Type))),
        DataType::Int32 => text.push_str(digits.format(value!(Int32Type))),
        DataType::Int64 => text.push_str(digits.format(value!(Int64Type))),
        DataType::Float32 => write_float(value!(Float32Type), text),
        DataType::Float64 => write_float(value!(Float64Type), text),
        DataType::Decimal128(_, scale) => write_decimal(value!(Decimal128Type), i32::from(*scale), text),
        DataType::Decimal256(..) => text.push_str(&array.as_primitive::<Decimal256Type>().value_as_string(row)),
        DataType::Date32 => write_date(time::date(value!(Date32Type))?, text),
        DataType::Timestamp(TimeUnit::Microsecond, _) => write_timestamp(value!(TimestampMicrosecondType), text)?,
        DataType::Duration(TimeUnit::Microsecond) => write_interval(array, value!(DurationMicrosecondType), text),
        DataType::Interval(IntervalUnit::YearMonth) => {
            write_interval(array, value!(IntervalYearMonthType).into(), text)
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => write_calendar(value!(IntervalMonthDayNanoType), text),
        variant if types::is_variant(variant) => write(array.as_struct().column(0), row, text)?,
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            write_all(['[', ']'], 0..elements.len(), text, |place, text| write(&elements, place, text))?;
        }
        DataType::Struct(_) => {
            write_all(['{', '}'], array.as_struct().columns(), text, |field, text| write(field, row, text))?;
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            write_all(['{', '}'], 0..entries.len(), text, |place, text| {
                write(entries.column(0), place, text)?;
                text.push_str(" -> ");
                write(entries.column(1), place, text)
            })?;
        }
        other => return Err(fault!("Spark has no type {other}")),
    }
    Ok(())
}

fn write_all<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    text: &mut String,
    write: impl Fn(T, &mut String) -> Result<()>,
) -> Result<()> {
    text.push(open);
    for (position, item) in items.into_iter().enumerate() {
        text.push_str(if position > 0 { ", " } else { "" });
        write(item, text)?;
    }
    text.push(close);
    Ok(())
}

fn write_date(date: NaiveDate, text: &mut String) {
    let _ = match date.year() {
        year @ 0..=9999 => write!(text, "{year:04}-{:02}-{:02}", date.month(), date.day()),
        year => write!(text, "{year:+05}-{:02}-{:02}", date.month(), date.day()),
    };
}

fn write_timestamp(micros: i64, text: &mut String) -> Result<()> {
    let at = time::datetime(micros)?;
    write_date(at.date(), text);
    let _ = write!(text, " {:02}:{:02}:{:02}", at.hour(), at.minute(), at.second());
    if micros % SECOND != 0 {
        let _ = write!(text, ".{:06}", micros.rem_euclid(SECOND));
        text.truncate(text.trim_end_matches('0').len());
    }
    Ok(())
}

fn write_interval(array: &dyn Array, amount: i64, text: &mut String) {
    text.extend(Units::widest(array.data_type()).map(|units| units.text(amount)));
}

fn write_calendar(interval: IntervalMonthDayNano, text: &mut String) {
    let (months, micros) = (i64::from(interval.months), interval.nanoseconds / 1000);
    let whole = [
        (months / 12, "years"),
        (months % 12, "months"),
        (interval.days.into(), "days"),
        (micros / HOUR, "hours"),
        (micros % HOUR / MINUTE, "minutes"),
    ];
    let mut parts: Vec<_> =
        whole.iter().filter(|part| part.0 != 0).map(|(count, unit)| format!("{count} {unit}")).collect();
    if micros % MINUTE != 0 || parts.is_empty() {
        parts.push(format!("{} seconds", (micros % MINUTE) as f64 / 1e6));
    }
    text.push_str(&parts.join(" "));
}
