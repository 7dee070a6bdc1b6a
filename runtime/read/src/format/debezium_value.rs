//! How Debezium writes a database's values in JSON, undone.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate, NaiveTime};
use datafusion::arrow::datatypes::{DataType, i256};
use serde_json::Value;

use super::json_value::{self, JsonError, Scalar, member};
use crate::render::quoted;
use crate::rules::Rules;

const PLACEHOLDER: &str = "__debezium_unavailable_value";
const PLACEHOLDER_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
/// The name-based UUID of the placeholder's bytes.
const PLACEHOLDER_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// PostgreSQL's infinite timestamps, as its JDBC driver counts them.
const INFINITY: &str = "9223372036825200000";
const MINUS_INFINITY: &str = "-9223372036832400000";

/// Whether the value stands for one that the log left out. Each kind of column has its own form of it.
pub fn is_placeholder(json: &str) -> bool {
    let is_text = |json: &str| [PLACEHOLDER, PLACEHOLDER_BASE64].contains(&json.trim_matches('"'));
    if json.len() < PLACEHOLDER.len() || json.len() > 512 {
        return false;
    }
    match json.as_bytes()[0] {
        b'[' => json_value::items(json).is_ok_and(|items| match items[..] {
            [only] => is_text(only) || only.trim_matches('"') == PLACEHOLDER_UUID,
            _ => items.iter().map(|item| item.parse().ok()).eq(PLACEHOLDER.bytes().map(|byte| Some(f64::from(byte)))),
        }),
        b'{' => json_value::members(json).is_ok_and(|map| matches!(&map[..], [(key, _)] if key == PLACEHOLDER)),
        // An hstore is a JSON object inside a string.
        _ if json.starts_with("\"{") => json_value::string(json).is_ok_and(|inner| is_placeholder(&inner)),
        _ => is_text(json),
    }
}

#[derive(Clone)]
enum Encoding {
    Plain,
    Days,
    /// A time since 1970 in no zone, with this many counts to the second.
    Timestamp(i64),
    /// The same, where no schema gives the unit.
    AnyTimestamp,
    TimeOfDay(i64),
    /// A big-endian integer in base64, with this scale.
    Decimal(i32),
    /// The same, or the number as text: no schema tells which.
    AnyDecimal(i32),
    /// An object with a scale of its own and such an integer.
    ScaledDecimal,
    Array(Box<Encoding>),
}

/// The encoding of each column, from the schema that came with the last event or else from its declared type.
#[derive(Default)]
pub struct Encodings {
    schema: Option<String>,
    by_name: HashMap<String, Encoding>,
}

impl Encodings {
    pub fn use_schema(&mut self, schema: Option<&str>) {
        if self.schema.as_deref() == schema {
            return;
        }
        self.schema = schema.map(String::from);
        let schema: Value = schema.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let row = schema["fields"].as_array().into_iter().flatten().find(|part| part["field"] == "after");
        let fields = row.and_then(|row| row["fields"].as_array()).into_iter().flatten();
        self.by_name = fields.filter_map(|field| Some((field["field"].as_str()?.into(), described(field)))).collect();
    }

    /// A value that does not decode is left as it came, for typing to refuse.
    pub fn decode<'a>(&mut self, name: &str, json: &'a str, rules: &Rules) -> Result<Scalar<'a>, JsonError> {
        if !self.by_name.contains_key(name) {
            let declared = rules.heading(name).declared.map(|index| &rules.declared[index]);
            let declared = declared.filter(|column| column.formats.is_empty());
            self.by_name.insert(name.into(), declared.map_or(Encoding::Plain, |column| implied(&column.data_type)));
        }
        match self.by_name[name].decode(json) {
            Some(text) => Ok(Scalar::Exact(text.into())),
            None => json_value::scalar(json),
        }
    }
}

fn described(field: &Value) -> Encoding {
    let name = field["name"].as_str().unwrap_or_default();
    let name = name.strip_prefix("io.debezium.").or(name.strip_prefix("org.apache.kafka.connect."));
    match name.unwrap_or_default() {
        "time.Date" | "data.Date" => Encoding::Days,
        "time.Timestamp" | "data.Timestamp" => Encoding::Timestamp(1_000),
        "time.MicroTimestamp" => Encoding::Timestamp(1_000_000),
        "time.NanoTimestamp" => Encoding::Timestamp(1_000_000_000),
        "time.Time" | "data.Time" => Encoding::TimeOfDay(1_000),
        "time.MicroTime" => Encoding::TimeOfDay(1_000_000),
        "time.NanoTime" => Encoding::TimeOfDay(1_000_000_000),
        "data.VariableScaleDecimal" => Encoding::ScaledDecimal,
        "data.Decimal" => {
            let scale = field["parameters"]["scale"].as_str().and_then(|scale| scale.parse().ok());
            scale.map_or(Encoding::Plain, Encoding::Decimal)
        }
        _ if field["type"] == "array" => Encoding::array_of(described(&field["items"])),
        _ => Encoding::Plain,
    }
}

fn implied(declared: &DataType) -> Encoding {
    match declared {
        DataType::Date32 => Encoding::Days,
        DataType::Timestamp(..) => Encoding::AnyTimestamp,
        DataType::Decimal128(_, scale) => Encoding::AnyDecimal((*scale).into()),
        DataType::List(item) => Encoding::array_of(implied(item.data_type())),
        number if number.is_numeric() => Encoding::ScaledDecimal,
        _ => Encoding::Plain,
    }
}

impl Encoding {
    fn array_of(item: Self) -> Self {
        if matches!(item, Self::Plain) { item } else { Self::Array(Box::new(item)) }
    }

    fn decode(&self, json: &str) -> Option<String> {
        match self {
            Self::Plain => None,
            Self::Timestamp(_) | Self::AnyTimestamp if json == INFINITY => Some("9999-12-31".into()),
            Self::Timestamp(_) | Self::AnyTimestamp if json == MINUS_INFINITY => Some("0001-01-01".into()),
            Self::Days => Some(NaiveDate::from_epoch_days(json.parse().ok()?)?.to_string()),
            Self::Timestamp(per_second) => {
                let (seconds, nanos) = split_seconds(json.parse().ok()?, *per_second);
                Some(DateTime::from_timestamp(seconds, nanos)?.naive_utc().to_string())
            }
            Self::AnyTimestamp => Self::Timestamp(likely_unit(json.parse().ok()?)?).decode(json),
            Self::TimeOfDay(per_second) => {
                let (seconds, nanos) = split_seconds(json.parse().ok()?, *per_second);
                Some(NaiveTime::from_num_seconds_from_midnight_opt(seconds.try_into().ok()?, nanos)?.to_string())
            }
            Self::Decimal(scale) => decimal(&json_value::string(json).ok()?, *scale),
            Self::AnyDecimal(_) if json.starts_with('{') => Self::ScaledDecimal.decode(json),
            Self::AnyDecimal(scale) => {
                let text = json_value::string(json).ok()?;
                let is_number = text.bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b'-'));
                if is_number { Some(text.into_owned()) } else { decimal(&text, *scale) }
            }
            Self::ScaledDecimal => {
                let parts = json_value::members(json).ok()?;
                Self::Decimal(member(&parts, "scale")?.parse().ok()?).decode(member(&parts, "value")?)
            }
            Self::Array(encoding) => {
                let item = |json: &str| encoding.decode(json).map_or_else(|| json.to_owned(), |text| quoted(&text));
                Some(format!("[{}]", itertools::join(json_value::items(json).ok()?.into_iter().map(item), ",")))
            }
        }
    }
}

fn split_seconds(count: i64, per_second: i64) -> (i64, u32) {
    (count.div_euclid(per_second), (count.rem_euclid(per_second) * (1_000_000_000 / per_second)) as u32)
}

/// The one unit that puts the time between 1653 and 2286, and more than four months from the start of 1970.
/// The first and last day that databases allow stand for "always" and "never", and are known by their value.
fn likely_unit(count: i64) -> Option<i64> {
    const FIRST_AND_LAST_DAY: [i64; 2] = [-719_162, 2_932_896];
    let units = [1_000, 1_000_000, 1_000_000_000];
    let is_extreme = |unit: &i64| FIRST_AND_LAST_DAY.contains(&count.div_euclid(unit * 86_400));
    let is_ordinary = |unit: &i64| count == 0 || (10_000_000..10_000_000_000).contains(&(count / unit).unsigned_abs());
    units.into_iter().find(is_extreme).or_else(|| units.into_iter().find(is_ordinary))
}

fn decimal(base64: &str, scale: i32) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let mut wide = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 32];
    wide[32_usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
    let unscaled = i256::from_be_bytes(wide).to_string();
    let (sign, digits) = unscaled.split_at(usize::from(unscaled.starts_with('-')));
    let places = usize::from(u8::try_from(scale.unsigned_abs()).ok()?);
    if scale <= 0 {
        return Some(unscaled + &"0".repeat(places));
    }
    let digits = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Some(format!("{sign}{whole}.{fraction}"))
}
