//! JSON as Spark writes it, byte for byte, since it is often hashed.

use std::fmt::Write;

use base64::Engine;
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use datafusion::error::Result;

use super::json_read::{Json, Value};
use crate::cast::{number, text};
use crate::time::{self, pattern::DatePattern};
use crate::types;

/// The options of `from_json` and `to_json`.
#[derive(Default, Clone)]
pub struct Options {
    pub keep_nulls: bool,
    pub date: Option<DatePattern>,
    pub timestamp: Option<DatePattern>,
}

pub fn write_string(text: &str, json: &mut String) {
    json.push('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => json.extend(['\\', letter]),
            '\u{8}' => json.push_str("\\b"),
            '\u{c}' => json.push_str("\\f"),
            '\n' => json.push_str("\\n"),
            '\r' => json.push_str("\\r"),
            '\t' => json.push_str("\\t"),
            _ if letter < ' ' => _ = write!(json, "\\u{:04X}", u32::from(letter)),
            _ => json.push(letter),
        }
    }
    json.push('"');
}

/// Writes items between brackets, with commas.
pub fn write_all<T, E>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    json: &mut String,
    mut write: impl FnMut(T, &mut String) -> Result<(), E>,
) -> Result<(), E> {
    json.push(open);
    for (position, item) in items.into_iter().enumerate() {
        json.extend((position > 0).then_some(','));
        write(item, json)?;
    }
    json.push(close);
    Ok(())
}

pub fn compact(value: &Json) -> String {
    let mut json = String::new();
    let Ok(()) = rewrite(value, false, &mut json);
    json
}

/// Writes parsed JSON without spaces. A variant sorts its names and keeps decimals exact; otherwise they are doubles.
pub fn rewrite(value: &Json, variant: bool, json: &mut String) -> Result<(), std::convert::Infallible> {
    match &value.value {
        Value::String(text) => write_string(text, json),
        Value::Fraction if variant && !value.text.contains(['e', 'E']) => {
            json.push_str(value.text.trim_end_matches('0').trim_end_matches('.'));
        }
        Value::Fraction => number::write_float(value.text.parse().unwrap_or(f64::NAN), json),
        Value::Array(items) => write_all(['[', ']'], items, json, |item, json| rewrite(item, variant, json))?,
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            if variant {
                members.sort_by_key(|(name, _)| name);
            }
            write_all(['{', '}'], members, json, |(name, member), json| {
                write_string(name, json);
                json.push(':');
                rewrite(member, variant, json)
            })?;
        }
        _ => json.push_str(value.text),
    }
    Ok(())
}

/// Spark writes a map's key as it holds it: a date is a number of days, and a struct is a list.
fn write_key(keys: &dyn Array, row: usize, key: &mut String) -> Result<()> {
    match keys.data_type() {
        _ if keys.is_null(row) => key.push_str("null"),
        DataType::Date32 => write!(key, "{}", keys.as_primitive::<Date32Type>().value(row))?,
        DataType::Timestamp(..) => write!(key, "{}", keys.as_primitive::<TimestampMicrosecondType>().value(row))?,
        DataType::Struct(_) => {
            write_all(['[', ']'], keys.as_struct().columns(), key, |field, key| write_key(field, row, key))?
        }
        DataType::List(_) => {
            let elements = keys.as_list::<i32>().value(row);
            write_all(['[', ']'], 0..elements.len(), key, |index, key| write_key(&elements, index, key))?;
        }
        _ => text::write(keys, row, key)?,
    }
    Ok(())
}

pub struct Writer {
    keep_nulls: bool,
    date: DatePattern,
    timestamp: DatePattern,
    local_timestamp: DatePattern,
}

impl Writer {
    pub fn new(options: Options) -> Result<Self> {
        let usual = |pattern| DatePattern::for_writing(pattern).map_err(|error| crate::kernel::fault!("{error}"));
        Ok(Self {
            keep_nulls: options.keep_nulls,
            date: options.date.map_or_else(|| usual("yyyy-MM-dd"), Ok)?,
            timestamp: options.timestamp.map_or_else(|| usual("yyyy-MM-dd'T'HH:mm:ss.SSSXXX"), Ok)?,
            local_timestamp: usual("yyyy-MM-dd'T'HH:mm:ss.SSS")?,
        })
    }

    pub fn write(&self, array: &dyn Array, row: usize, json: &mut String) -> Result<()> {
        let mut plain = String::new();
        match array.data_type() {
            _ if array.is_null(row) => json.push_str("null"),
            variant if types::is_variant(variant) => text::write(array, row, json)?,
            held if types::held_units(held).is_some() => {
                text::write(array, row, &mut plain)?;
                write_string(&plain, json);
            }
            DataType::List(_) => {
                let elements = array.as_list::<i32>().value(row);
                write_all(['[', ']'], 0..elements.len(), json, |index, json| self.write(&elements, index, json))?;
            }
            DataType::Struct(fields) => {
                let fields = fields.iter().zip(array.as_struct().columns());
                let shown = fields
                    .filter(|(_, column)| self.keep_nulls || (column.is_valid(row) && !column.data_type().is_null()));
                write_all(['{', '}'], shown, json, |(field, column), json| {
                    self.member(field.name(), column, row, json)
                })?;
            }
            DataType::Map(..) => {
                let entries = array.as_map().value(row);
                write_all(['{', '}'], 0..entries.len(), json, |index, json| {
                    plain.clear();
                    write_key(entries.column(0), index, &mut plain)?;
                    self.member(&plain, entries.column(1), index, json)
                })?;
            }
            other => {
                self.write_plain(array, row, &mut plain)?;
                let bare = (other.is_numeric() && !plain.ends_with(['N', 'y']))
                    || matches!(other, DataType::Boolean | DataType::Null);
                if bare { json.push_str(&plain) } else { write_string(&plain, json) }
            }
        }
        Ok(())
    }

    fn member(&self, name: &str, values: &dyn Array, row: usize, json: &mut String) -> Result<()> {
        write_string(name, json);
        json.push(':');
        self.write(values, row, json)
    }

    pub fn write_plain(&self, array: &dyn Array, row: usize, plain: &mut String) -> Result<()> {
        match array.data_type() {
            DataType::Binary => {
                base64::prelude::BASE64_STANDARD.encode_string(array.as_binary::<i32>().value(row), plain)
            }
            DataType::Date32 => {
                self.date.write(time::date(array.as_primitive::<Date32Type>().value(row))?.into(), plain)
            }
            DataType::Timestamp(_, zone) => {
                let pattern = if zone.is_some() { &self.timestamp } else { &self.local_timestamp };
                pattern.write(time::datetime(array.as_primitive::<TimestampMicrosecondType>().value(row))?, plain);
            }
            DataType::Decimal128(_, scale) => {
                number::write_java_decimal(
                    array.as_primitive::<datafusion::arrow::datatypes::Decimal128Type>().value(row),
                    (*scale).into(),
                    plain,
                );
            }
            _ => text::write(array, row, plain)?,
        }
        Ok(())
    }
}
