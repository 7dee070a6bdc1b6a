//! JSON values, taken apart one level at a time, so that numbers keep every digit.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::limits;
use crate::render::quoted;

/// A name, and its value as JSON text.
pub type Member<'a> = (Cow<'a, str>, &'a str);

/// These never quote a value, which might be a dropped column's.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("the record is not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("the record is not a JSON object")]
    NotAnObject,
    #[error("the record nests more than {} levels deep, the limit", limits::JSON_DEPTH)]
    TooDeep,
    #[error("the record has the field `{0}` twice (letter case does not count)")]
    Repeated(String),
}

/// A value, as one cell.
pub enum Scalar<'a> {
    Null,
    Text(Cow<'a, str>),
    /// Text that a program wrote, in its one spelling: a number or a boolean.
    Exact(Cow<'a, str>),
    /// An object or array, with no spaces and with its keys sorted.
    Nested(Cow<'a, str>),
}

pub fn scalar(json: &str) -> Result<Scalar<'_>, JsonError> {
    Ok(match json.as_bytes().first() {
        None | Some(b'n') => Scalar::Null,
        Some(b'"') => Scalar::Text(string(json)?),
        Some(b'{' | b'[') => {
            let mut text = String::with_capacity(json.len());
            write_canonical(json, limits::JSON_DEPTH - 1, &mut text)?;
            Scalar::Nested(text.into())
        }
        Some(_) => Scalar::Exact(json.into()),
    })
}

pub fn string(json: &str) -> Result<Cow<'_, str>, JsonError> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Ok(text.into()),
        _ => Ok(serde_json::from_str::<String>(json)?.into()),
    }
}

pub fn members(json: &str) -> Result<Vec<Member<'_>>, JsonError> {
    if !json.starts_with('{') {
        return Err(JsonError::NotAnObject);
    }
    Ok(serde_json::from_str::<Object>(json)?.0)
}

pub fn items(json: &str) -> Result<Vec<&str>, JsonError> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(RawValue::get).collect())
}

/// The value of the member with this name, unless it is absent or null.
pub fn member<'a>(members: &[Member<'a>], name: &str) -> Option<&'a str> {
    members.iter().find(|(found, _)| found == name).map(|(_, value)| *value).filter(|value| *value != "null")
}

fn write_canonical(json: &str, depth_left: usize, out: &mut String) -> Result<(), JsonError> {
    let (open, close, parts): (char, char, Vec<(Option<_>, _)>) = match json.as_bytes().first() {
        Some(b'{' | b'[') if depth_left == 0 => return Err(JsonError::TooDeep),
        Some(b'{') => {
            let mut members = members(json)?;
            members.sort_by(|left, right| left.0.cmp(&right.0));
            ('{', '}', members.into_iter().map(|(name, value)| (Some(name), value)).collect())
        }
        Some(b'[') => ('[', ']', items(json)?.into_iter().map(|item| (None, item)).collect()),
        _ => {
            if json.contains('\\') {
                out.push_str(&quoted(&string(json)?))
            } else {
                out.push_str(json)
            }
            return Ok(());
        }
    };
    out.push(open);
    for (index, (name, value)) in parts.iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        if let Some(name) = name {
            out.push_str(&quoted(name));
            out.push(':');
        }
        write_canonical(value, depth_left - 1, out)?;
    }
    out.push(close);
    Ok(())
}

struct Object<'a>(Vec<Member<'a>>);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Name(name), value)) = map.next_entry::<Name, &RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(self)
    }
}
