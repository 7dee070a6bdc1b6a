//! A value written in TOML, and the Spark SQL type that it has.

use std::borrow::Cow;

use medal_plan::Value;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::document::Raw;

pub const CONSTANT: &str = "Constant";
pub const CELL: &str = "Cell";

#[derive(Clone, Debug, Deserialize)]
pub struct Constant(pub Value);

/// A constant, or `{}` for null, which TOML lacks.
#[derive(Clone, Debug, Deserialize)]
pub struct Cell(pub Option<Value>);

impl JsonSchema for Constant {
    fn schema_name() -> Cow<'static, str> {
        CONSTANT.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "title": CONSTANT, "type": ["string", "number", "boolean"] })
    }
}

impl JsonSchema for Cell {
    fn schema_name() -> Cow<'static, str> {
        CELL.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "title": CELL, "type": ["string", "number", "boolean", "object"], "maxProperties": 0 })
    }
}

/// Types a value as Spark types the same literal.
pub fn read(raw: &Raw) -> Option<Value> {
    let (data_type, text) = match raw {
        Raw::Text(text) => ("string".into(), text.clone()),
        Raw::Integer(number) if i32::try_from(*number).is_ok() => ("int".into(), number.to_string()),
        Raw::Integer(number) => ("bigint".into(), number.to_string()),
        Raw::Float(text) => (decimal_type(text).unwrap_or("double".into()), text.clone()),
        Raw::Boolean(value) => ("boolean".into(), value.to_string()),
        Raw::Time(time) => match (time.date?, time.time) {
            (date, None) => ("date".into(), date.to_string()),
            (_, Some(mut clock)) => {
                clock.second.get_or_insert(0);
                ("timestamp".into(), toml::value::Datetime { time: Some(clock), ..*time }.to_string())
            }
        },
        Raw::List(_) | Raw::Table(_) => return None,
    };
    Some(Value { data_type, text })
}

fn decimal_type(text: &str) -> Option<String> {
    let digits = text.trim_start_matches(['+', '-']);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = (whole.trim_start_matches('0').len() + fraction.len()).max(1);
    let plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (plain && precision <= 38).then(|| format!("decimal({precision},{})", fraction.len()))
}
