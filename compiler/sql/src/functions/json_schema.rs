//! The types that Spark infers for JSON text and for variants.

use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::error::Result as Computed;
use itertools::Itertools;
use regex::{Captures, Regex};

use super::json_read::{Json, Value};
use super::{Call, options};
use crate::cast::number::Digits;
use crate::error::{Result, SqlError};
use crate::kernel::{Args, nested};
use crate::typed::Typed;
use crate::types::{self, coerce};

struct Inference {
    /// What a type with fields is called.
    object: &'static str,
    /// The type of nothing but nulls.
    void: &'static str,
    /// The type of values that have no other in common.
    mixed: &'static str,
    prefers_decimal: bool,
    only_strings: bool,
}

const VARIANT: Inference =
    Inference { object: "OBJECT", void: "VOID", mixed: "VARIANT", prefers_decimal: true, only_strings: false };

pub fn of_json(call: Call) -> Result<Typed> {
    let mut text = call.args[0].constant_text("the JSON")?;
    let mut inference =
        Inference { object: "STRUCT", void: "STRING", mixed: "STRING", prefers_decimal: false, only_strings: false };
    for (name, value) in options::pairs(call.args.get(1))? {
        match (name.as_str(), value.to_lowercase().parse()) {
            ("primitivesasstring", Ok(set)) => inference.only_strings = set,
            ("prefersdecimal", Ok(set)) => inference.prefers_decimal = set,
            ("allownumericleadingzeros", Ok(set)) => text = if set { without_leading_zeros(text) } else { text },
            _ => {
                let error = SqlError::unsupported(format!("the option {name} = '{value}'"));
                return Err(
                    error.help("the options are primitivesAsString, prefersDecimal and allowNumericLeadingZeros")
                );
            }
        }
    }
    let json = Json::parse(&text).ok_or_else(|| SqlError::mistyped("this is not JSON"))?;
    Ok(Typed::literal(inference.type_of(&[&json]).as_str()))
}

fn without_leading_zeros(json: String) -> String {
    // Strings and the ends of numbers are matched too, so that the zeros in them are passed over.
    let Ok(tokens) = Regex::new(r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|0*(?<number>[0-9][0-9.eE+-]*)"#) else {
        return json;
    };
    tokens
        .replace_all(&json, |token: &Captures| token.name("number").unwrap_or(token.get_match()).as_str().to_owned())
        .into()
}

/// The type that holds all the variants of each array.
pub fn of_variants(args: &Args) -> Computed<ArrayRef> {
    let texts = nested::field(&args.elements(0), 0)?;
    args.map(|span: Range<usize>| {
        let values = span.filter_map(|index| Json::parse(texts.as_string::<i32>().value(index))).collect_vec();
        VARIANT.type_of(&values.iter().collect_vec())
    })
}

impl Inference {
    /// The type that holds all these values.
    fn type_of(&self, values: &[&Json]) -> String {
        let values: Vec<_> = values.iter().filter(|json| !json.is_null()).collect();
        let all = |test: fn(&Value) -> bool| values.iter().all(|json| test(&json.value));
        if values.is_empty() {
            self.void.into()
        } else if all(|value| matches!(value, Value::Object(_))) {
            let members =
                values.iter().flat_map(|json| json.members()).map(|(name, member)| (name, member)).into_group_map();
            let fields = members.iter().sorted_by_key(|(name, _)| *name);
            let mut fields = fields.map(|(name, values)| format!("{}: {}", types::quoted(name), self.type_of(values)));
            format!("{}<{}>", self.object, fields.join(", "))
        } else if all(|value| matches!(value, Value::Array(_))) {
            let items =
                values.iter().flat_map(|json| if let Value::Array(items) = &json.value { &items[..] } else { &[] });
            format!("ARRAY<{}>", self.type_of(&items.collect_vec()))
        } else if self.only_strings {
            "STRING".into()
        } else if let Some(numbers) = values.iter().map(|json| self.number(json)).collect::<Option<Vec<_>>>() {
            types::type_name(&numbers.into_iter().reduce(wider).unwrap_or(Float64)).to_uppercase()
        } else if all(|value| matches!(value, Value::String(_))) {
            "STRING".into()
        } else {
            if all(|value| matches!(value, Value::Boolean)) { "BOOLEAN" } else { self.mixed }.into()
        }
    }

    fn number(&self, json: &Json) -> Option<DataType> {
        let decimal = |text: &str| Digits::parse(text)?.data_type();
        let is_variant = self.object == VARIANT.object;
        // In a variant's text, only a double ends in `.0`.
        let is_double = json.text.contains(['e', 'E']) || (is_variant && json.text.ends_with(".0"));
        match &json.value {
            Value::Integer if json.text.parse::<i64>().is_ok() => Some(Int64),
            Value::Fraction if is_double || !self.prefers_decimal => Some(Float64),
            Value::Integer | Value::Fraction => decimal(json.text).or(Some(Float64)),
            Value::String(text) if self.prefers_decimal && !is_variant => decimal(text),
            _ => None,
        }
    }
}

fn wider(left: DataType, right: DataType) -> DataType {
    match (coerce::digits(&left), coerce::digits(&right)) {
        (Some((p1, s1)), Some((p2, s2))) if (p1 - s1).max(p2 - s2) + s1.max(s2) > 38 => Float64,
        _ => coerce::common(&left, &right).unwrap_or(Float64),
    }
}
