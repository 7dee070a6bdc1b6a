//! Checks a document against its manifest's JSON Schema.
//!
//! Serde stops at the first mistake. This reports them all, and hands serde what is left, so that the rest of the
//! file and of the project can still be checked.

use serde_json::{Map, Value as Json, json};

use super::constant;
use super::document::{At, Raw};
use crate::diagnostic::{Code, Diagnostic, nearest, quoted};

/// The part of the value that fits the schema, if any does.
pub fn fit(at: At, name: &str, schema: &Json, found: &mut Vec<Diagnostic>) -> Option<Json> {
    if let Some(title @ (constant::CONSTANT | constant::CELL)) = schema["title"].as_str() {
        return match constant::read(at.value()) {
            Some(value) => Some(json!(value)),
            None if title == constant::CELL && matches!(at.value(), Raw::Table(keys) if keys.is_empty()) => {
                Some(Json::Null)
            }
            None => refuse(at, name, "text, a number, true, false, a date, or a date with a time", found),
        };
    }
    let choices = choices(schema);
    if !choices.is_empty() {
        return match at.value() {
            Raw::Text(text) if choices.contains(&text.as_str()) => Some(json!(text)),
            Raw::Text(text) => {
                found.push(at.error(Code::InvalidValue, format!("`{name}` cannot be `{text}`")).suggest(text, choices));
                None
            }
            _ => refuse(at, name, &format!("one of {}, in quotes", quoted(choices)), found),
        };
    }
    let forms = schema["anyOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice);
    let Some(form) = forms.iter().find(|form| is_of_type(at.value(), form)) else {
        return refuse(at, name, &forms.iter().map(describe).collect::<Vec<_>>().join(", or "), found);
    };
    match at.value() {
        Raw::Text(text) => Some(json!(text)),
        Raw::Integer(number) => Some(json!(number)),
        Raw::Float(text) => text.parse::<f64>().ok().map(|number| json!(number.clamp(f64::MIN, f64::MAX))),
        Raw::Boolean(value) => Some(json!(value)),
        Raw::Time(_) => None,
        Raw::List(items) => {
            let fitted: Vec<_> =
                (0..items.len()).map(|index| fit(at.item(index), name, &form["items"], found)).collect();
            fitted.into_iter().collect()
        }
        Raw::Table(entries) => Some(fit_table(at, name, entries.keys(), form, found)),
    }
}

fn fit_table<'a>(
    at: At,
    name: &str,
    keys: impl Iterator<Item = &'a String>,
    schema: &Json,
    found: &mut Vec<Diagnostic>,
) -> Json {
    let known = || schema["properties"].as_object().into_iter().flat_map(Map::keys);
    let others = Some(&schema["additionalProperties"]).filter(|others| others.is_object());
    let (mut fitted, mut misspelled) = (Map::new(), Vec::new());
    for key in keys {
        if let Some(schema) = schema["properties"].get(key).or(others) {
            fitted.extend(fit(at.get(key), key, schema, found).map(|value| (key.clone(), value)));
            continue;
        }
        misspelled.extend(nearest(key, known()));
        let unknown = at.get(key).key_error(Code::UnknownKey, format!("{} has no key `{key}`", table_name(name)));
        found.push(unknown.suggest(key, known()));
    }
    for key in schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str) {
        if !at.get(key).written && !misspelled.iter().any(|meant| *meant == key) {
            let wanted = &schema["properties"][key];
            let help = match choices(wanted).as_slice() {
                [] if wanted["type"] == "object" => format!("add `[{key}]`"),
                [] => format!("add `{key} = …`"),
                choices => format!("add `{key}`, as one of {}", quoted(choices)),
            };
            found.push(at.error(Code::MissingKey, format!("{} needs `{key}`", table_name(name))).help(help));
        }
    }
    Json::Object(fitted)
}

fn table_name(name: &str) -> String {
    if name.is_empty() { "this manifest".to_owned() } else { format!("`{name}`") }
}

fn refuse(at: At, name: &str, wanted: &str, found: &mut Vec<Diagnostic>) -> Option<Json> {
    found.push(at.invalid(format!("`{name}` has the wrong kind of value"), format!("write {wanted}")));
    None
}

/// The words that an enum allows. Schemars lists documented variants apart from bare ones.
fn choices(schema: &Json) -> Vec<&str> {
    let bare = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const")).filter_map(Json::as_str);
    bare.chain(schema["oneOf"].as_array().into_iter().flatten().flat_map(choices)).collect()
}

fn is_of_type(value: &Raw, schema: &Json) -> bool {
    match (value, schema["type"].as_str().unwrap_or_default()) {
        (Raw::Integer(number), "integer") => *number >= 0,
        (Raw::Float(text), "number") => text.parse::<f64>().is_ok_and(f64::is_finite),
        (Raw::Text(_), "string") | (Raw::Integer(_), "number") | (Raw::Boolean(_), "boolean") => true,
        (Raw::List(_), "array") | (Raw::Table(_), "object") => true,
        _ => false,
    }
}

fn describe(schema: &Json) -> &'static str {
    match schema["type"].as_str().unwrap_or_default() {
        "string" => "text in quotes",
        "integer" => "a whole number from 0",
        "number" => "a number",
        "boolean" => "true or false, without quotes",
        "array" if schema["items"]["type"] == "object" => {
            "a list of tables, each under a header in [[double brackets]]"
        }
        "array" => "a list, as in [\"a\", \"b\"]",
        _ => "a table of keys",
    }
}
