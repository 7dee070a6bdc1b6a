//! Spark's text for a value of any type: what `cast(x as string)` gives, and so what hashed keys are made of.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::*;
use datafusion::error::Result;

use super::number::{write_decimal, write_float, write_padded};
use crate::kernel::{Args, fault};
use crate::time::interval::Units;
use crate::time::{self, DAY, HOUR, MINUTE, SECOND};
use crate::types;

/// One value's text, for a message.
pub fn shown(array: &ArrayRef, row: usize) -> String {
    let mut text = String::new();
    let _ = write(array, row, &mut text);
    if array.data_type() == &DataType::Utf8 { format!("'{text}'") } else { text }
}

/// A string in Spark may hold any bytes. Replacing the odd ones would change a hashed key, so they are an error.
pub fn of_bytes(args: &Args) -> Result<ArrayRef> {
    args.map(|bytes: &[u8]| {
        str::from_utf8(bytes).map_err(|_| fault!("the bytes {} are not UTF-8; write hex(…)", hex::encode_upper(bytes)))
    })
}

/// The text of a whole column. The types that keys are made of each have a loop of their own.
pub fn column(args: &Args) -> Result<ArrayRef> {
    match args.data_type(0) {
        from if from.is_integer() => args.write(|value: i64, text| {
            text.push_str(itoa::Buffer::new().format(value));
            Ok(())
        }),
        DataType::Decimal128(_, scale) => args.write(|value: i128, text| {
            write_decimal(value, (*scale).into(), text);
            Ok(())
        }),
        DataType::Date32 => args.write(|days: i32, text| {
            write_date(days, text)?;
            Ok(())
        }),
        DataType::Timestamp(..) => args.write(write_timestamp),
        _ => args.write(|row: usize, text| write(args.raw(0).0, row, text)),
    }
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
        DataType::Date32 => write_date(value!(Date32Type), text)?,
        DataType::Timestamp(TimeUnit::Microsecond, _) => write_timestamp(value!(TimestampMicrosecondType), text)?,
        DataType::Duration(TimeUnit::Microsecond) => write_interval(array, value!(DurationMicrosecondType), text),
        DataType::Interval(IntervalUnit::YearMonth) => {
            write_interval(array, value!(IntervalYearMonthType).into(), text)
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => write_calendar(value!(IntervalMonthDayNanoType), text),
        variant if types::is_variant(variant) => write(array.as_struct().column(0), row, text)?,
        held if let Some(units) = types::held_units(held) => {
            let amounts = array.as_struct().column(0);
            let months = amounts.as_primitive_opt::<IntervalYearMonthType>().map(|months| months.value(row).into());
            let amount = months.unwrap_or_else(|| amounts.as_primitive::<DurationMicrosecondType>().value(row));
            text.push_str(&units.text(amount));
        }
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            write_all(['[', ']'], 0..elements.len(), text, |index, text| write(&elements, index, text))?;
        }
        DataType::Struct(_) => {
            write_all(['{', '}'], array.as_struct().columns(), text, |field, text| write(field, row, text))?;
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            write_all(['{', '}'], 0..entries.len(), text, |index, text| {
                write(entries.column(0), index, text)?;
                text.push_str(" -> ");
                write(entries.column(1), index, text)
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

fn write_date(days: i32, text: &mut String) -> Result<()> {
    let (year, month, day) = time::year_month_day(days)?;
    match year {
        ..0 => text.push('-'),
        0..=9999 => {}
        _ => text.push('+'),
    }
    write_padded(year.unsigned_abs(), 4, text);
    for part in [month, day] {
        text.push('-');
        write_padded(part, 2, text);
    }
    Ok(())
}

fn write_timestamp(micros: i64, text: &mut String) -> Result<()> {
    write_date(time::day_of(micros), text)?;
    let clock = micros.rem_euclid(DAY);
    for (mark, part) in [(' ', clock / HOUR), (':', clock % HOUR / MINUTE), (':', clock % MINUTE / SECOND)] {
        text.push(mark);
        write_padded(part as u32, 2, text);
    }
    if clock % SECOND != 0 {
        text.push('.');
        write_padded((clock % SECOND) as u32, 6, text);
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
        let seconds = super::number::decimal_text((micros % MINUTE).into(), 6);
        parts.push(format!("{} seconds", seconds.trim_end_matches('0').trim_end_matches('.')));
    }
    text.push_str(&parts.join(" "));
}
