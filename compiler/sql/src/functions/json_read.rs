//! JSON as Spark reads it: single quotes are allowed, numbers keep their digits, and trailing text is ignored.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BinaryArray, Int64Array, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;

use super::json_write::{self, Options};
use crate::kernel::nested;
use crate::time::{self, parse};
use crate::types;

const MAX_DEPTH: usize = 200;

#[derive(Debug)]
pub struct Json<'a> {
    pub value: Value<'a>,
    /// The text of this value, as it was written.
    pub text: &'a str,
}

#[derive(Debug)]
pub enum Value<'a> {
    Null,
    Boolean,
    Integer,
    Fraction,
    String(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl<'a> Json<'a> {
    pub fn parse(mut text: &'a str) -> Option<Self> {
        Self::take(&mut text, 0)
    }

    fn take(rest: &mut &'a str, depth: usize) -> Option<Self> {
        *rest = rest.trim_ascii_start();
        let start = *rest;
        let value = match rest.bytes().next().filter(|_| depth < MAX_DEPTH)? {
            b'"' | b'\'' => Value::String(string(rest)?),
            b'[' => Value::Array(items(rest, ']', |rest| Self::take(rest, depth + 1))?),
            b'{' => Value::Object(items(rest, '}', |rest| {
                let name = string(rest)?;
                *rest = rest.trim_ascii_start().strip_prefix(':')?;
                Some((name, Self::take(rest, depth + 1)?))
            })?),
            _ => {
                let word;
                (word, *rest) = rest
                    .split_at(rest.find(|c: char| !c.is_alphanumeric() && !"+-.".contains(c)).unwrap_or(rest.len()));
                match word {
                    "null" => Value::Null,
                    "true" | "false" => Value::Boolean,
                    "NaN" | "Infinity" | "+Infinity" | "-Infinity" => Value::String(word.into()),
                    _ => {
                        serde_json::from_str::<serde_json::Number>(word).ok()?;
                        if word.contains(['.', 'e', 'E']) { Value::Fraction } else { Value::Integer }
                    }
                }
            }
        };
        Some(Self { value, text: &start[..start.len() - rest.len()] })
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn members(&self) -> &[(Cow<'a, str>, Json<'a>)] {
        if let Value::Object(members) = &self.value { members } else { &[] }
    }

    /// The last member of this name.
    pub fn member(&self, name: &str) -> Option<&Self> {
        self.members().iter().rev().find(|(known, _)| known == name).map(|(_, member)| member)
    }

    /// A string without its quotes, and anything else as compact JSON.
    pub fn unquoted(&self) -> String {
        if let Value::String(text) = &self.value { text.to_string() } else { json_write::compact(self) }
    }
}

fn items<'a, T>(rest: &mut &'a str, close: char, item: impl Fn(&mut &'a str) -> Option<T>) -> Option<Vec<T>> {
    let mut items = Vec::new();
    *rest = &rest[1..];
    loop {
        *rest = rest.trim_ascii_start();
        if let Some(after) = rest.strip_prefix(close) {
            *rest = after;
            return Some(items);
        } else if !items.is_empty() {
            *rest = rest.strip_prefix(',')?.trim_ascii_start();
        }
        items.push(item(rest)?);
    }
}

fn string<'a>(rest: &mut &'a str) -> Option<Cow<'a, str>> {
    let quote = rest.chars().next().filter(|quote| matches!(quote, '"' | '\''))?;
    let mut escaped = false;
    let length = rest[1..]
        .find(|c| !std::mem::replace(&mut escaped, false) && (c == quote || (escaped = c == '\\', false).1))?;
    let content = &rest[1..=length];
    *rest = &rest[length + 2..];
    if !content.contains('\\') {
        return Some(content.into());
    }
    let mut units: Vec<u16> = Vec::new();
    let mut letters = content.chars();
    while let Some(mut letter) = letters.next() {
        if letter == '\\' {
            letter = match letters.next()? {
                'u' => {
                    units.push(u16::from_str_radix(&letters.by_ref().take(4).collect::<String>(), 16).ok()?);
                    continue;
                }
                'b' => '\u{8}',
                'f' => '\u{c}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                plain @ ('"' | '\'' | '\\' | '/') => plain,
                _ => return None,
            };
        }
        units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units).into())
}

/// Types some values. What does not fit the type is null, and so is an array or a map of which a part does not fit.
pub fn typed(values: &[Option<&Json>], to: &DataType, options: &Options) -> Result<ArrayRef> {
    let values: Vec<_> = values.iter().map(|json| json.filter(|json| !json.is_null())).collect();
    match to {
        _ if types::is_variant(to) => super::variant::of(values),
        _ if types::held_units(to).is_some() || *to == types::CALENDAR => {
            let texts = scalars(&values, &DataType::Utf8, options)?;
            crate::cast::convert(&texts, to, true)
        }
        DataType::Struct(fields) => {
            let objects: Vec<_> =
                values.iter().map(|json| json.filter(|json| matches!(json.value, Value::Object(_)))).collect();
            let columns = fields.iter().map(|field| {
                let members: Vec<_> = objects.iter().map(|json| (*json)?.member(field.name())).collect();
                typed(&members, field.data_type(), options)
            });
            let nulls = objects.iter().map(Option::is_some).collect();
            nested::structs(to, columns.collect::<Result<_>>()?, Some(nulls), values.len())
        }
        DataType::List(_) | DataType::Map(..) => collections(&values, to, options),
        _ => scalars(&values, to, options),
    }
}

fn collections(values: &[Option<&Json>], to: &DataType, options: &Options) -> Result<ArrayRef> {
    let rows = values.iter().map(|json| match (&(*json)?.value, to) {
        (Value::Array(items), DataType::List(_)) => Some(items.iter().map(|item| ("", item)).collect()),
        (Value::Object(members), DataType::Map(..)) => {
            Some(members.iter().map(|(name, item)| (&**name, item)).collect())
        }
        _ => None,
    });
    let rows: Vec<Option<Vec<(&str, &Json)>>> = rows.collect();
    let parts: Vec<_> = rows.iter().flatten().flatten().collect();
    let part_type = types::element_of(to).or(types::entry_of(to).map(|(_, value)| value)).unwrap_or(to);
    let typed = typed(&parts.iter().map(|(_, json)| Some(*json)).collect::<Vec<_>>(), part_type, options)?;
    let (mut lengths, mut kept, mut next) = (Vec::new(), Vec::new(), 0);
    for row in &rows {
        let span = next..next + row.as_ref().map_or(0, Vec::len);
        next = span.end;
        let fits = row.is_some() && span.clone().all(|index| typed.is_valid(index) || parts[index].1.is_null());
        lengths.push(fits.then_some(span.len()));
        kept.extend(span.filter(|_| fits));
    }
    let mut elements = nested::pick(&typed, kept.iter().copied().map(Some))?;
    if let DataType::Map(..) = to {
        let keys = StringArray::from_iter_values(kept.iter().map(|index| parts[*index].0));
        elements = nested::structs(to, vec![Arc::new(keys), elements], None, kept.len())?;
    }
    nested::assemble(to, &lengths, elements)
}

fn scalars(values: &[Option<&Json>], to: &DataType, options: &Options) -> Result<ArrayRef> {
    let raw: ArrayRef = match to {
        DataType::Binary => {
            let bytes = |json: &Json| {
                if let Value::String(text) = &json.value { super::encoding::from_base64(text).ok() } else { None }
            };
            Arc::new(values.iter().map(|json| bytes((*json)?)).collect::<BinaryArray>())
        }
        _ if types::is_datetime(to) => {
            let micros = values.iter().map(|json| instant((*json)?, to, options)).collect::<Int64Array>();
            datafusion::arrow::compute::cast(&micros, &types::LOCAL_TIMESTAMP)?
        }
        _ => {
            let texts = values.iter().map(|json| match (&(*json)?.value, to) {
                (Value::String(text), DataType::Utf8) => Some(Cow::from(&**text)),
                (Value::String(text), DataType::Decimal128(..)) => Some(text.replace(',', "").into()),
                (Value::String(text), _) => (to.is_floating()
                    && ["NaN", "Infinity", "+Infinity", "-Infinity"].contains(&&**text))
                .then(|| Cow::from(&**text)),
                (_, DataType::Utf8) | (Value::Boolean, DataType::Boolean) => Some((*json)?.unquoted().into()),
                (Value::Integer | Value::Fraction, _) if to.is_numeric() => Some((*json)?.text.into()),
                _ => None,
            });
            Arc::new(texts.collect::<StringArray>())
        }
    };
    crate::cast::convert(&raw, to, true)
}

pub fn instant(json: &Json, to: &DataType, options: &Options) -> Option<i64> {
    let pattern = if *to == DataType::Date32 { &options.date } else { &options.timestamp };
    match (&json.value, pattern) {
        (Value::Integer, _) if *to == types::timestamp() => json.text.parse::<i64>().ok()?.checked_mul(time::SECOND),
        (Value::String(text), Some(pattern)) => {
            let (local, offset) = pattern.parse(text)?;
            Some(time::micros(local) - offset.map_or(0, |offset| i64::from(offset.local_minus_utc())) * time::SECOND)
        }
        (Value::String(text), None) if *to == DataType::Date32 => time::midnight(parse::date(text)?).ok(),
        (Value::String(text), None) if *to == types::LOCAL_TIMESTAMP => parse::local_timestamp(text),
        (Value::String(text), None) => parse::timestamp(text),
        _ => None,
    }
}
