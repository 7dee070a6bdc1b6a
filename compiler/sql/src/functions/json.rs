//! The functions of JSON text.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::*;
use datafusion::error::Result as Computed;
use itertools::Itertools;

use super::Form::{Built, Kernel};
use super::json_read::{self, Json, Value};
use super::json_write::{Options, Writer, compact};
use super::{Call, Function};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, List as Cells, Memo, Nulls, fault};
use crate::time::pattern::DatePattern;
use crate::typed::Typed;
use crate::types;

pub const FUNCTIONS: &[Function] =
    &[
        Function("get_json_object(string, string) -> string?", Kernel(get)),
        Function("from_json(string, schema, [options])", Built(from_json)),
        Function("to_json(value, [options]) -> string", Built(to_json)),
        Function("schema_of_json(string, [options]) -> string", Built(super::json_schema::of_json)),
        Function(
            "json_array_length(string) -> int?",
            Kernel(|args| {
                args.map(|text: &str| {
                    if let Value::Array(items) = Json::parse(text)?.value { Some(items.len() as i32) } else { None }
                })
            }),
        ),
        Function(
            "json_object_keys(string) -> array<string>?",
            Kernel(|args| {
                args.map(|text: &str| match Json::parse(text)?.value {
                    Value::Object(members) => Some(Cells(members.into_iter().map(|(name, _)| name).collect())),
                    _ => None,
                })
            }),
        ),
    ];

pub enum Step {
    Name(String),
    Index(usize),
    Each,
}

/// Reads a path such as `$.items[0]['unit price']`.
pub fn path(text: &str) -> Option<Vec<Step>> {
    let (mut steps, mut rest) = (Vec::new(), text.strip_prefix('$')?);
    while !rest.is_empty() {
        let name;
        if let Some(after) = rest.strip_prefix('.') {
            (name, rest) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            steps.push(Step::Name(Some(name).filter(|name| !name.is_empty())?.trim_start().to_owned()));
        } else if let Some(after) = rest.strip_prefix("['") {
            (name, rest) = after.split_once("']")?;
            steps.push(Step::Name(name.to_owned()));
        } else {
            (name, rest) = rest.strip_prefix('[')?.split_once(']')?;
            steps.push(if name == "*" { Step::Each } else { Step::Index(name.parse().ok()?) });
        }
    }
    Some(steps)
}

fn get(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(text, steps): (&str, &str)| {
        let steps = memo.get(steps, |text| Ok(path(text))).ok()?.as_ref()?;
        follow(&Json::parse(text)?, steps, false)
    })
}

/// What a path leads to. Inside a `[*]`, strings keep their quotes and matches stay in an array.
fn follow(json: &Json, steps: &[Step], within: bool) -> Option<String> {
    match (&json.value, steps) {
        (_, []) => Some(if within { compact(json) } else { json.unquoted() }),
        (Value::Object(members), [Step::Name(name), rest @ ..]) => {
            let mut named = members.iter().filter(|(known, member)| known == name && !member.is_null());
            named.find_map(|(_, member)| follow(member, rest, within))
        }
        (Value::Array(items), [Step::Index(index), rest @ ..]) => {
            follow(items.get(*index)?, rest, within || matches!(rest, [Step::Each, ..]))
        }
        (Value::Array(items), [Step::Each, Step::Each, rest @ ..]) => {
            let leaves = items.iter().flat_map(|item| {
                if let Value::Array(inner) = &item.value { inner } else { std::slice::from_ref(item) }
            });
            Some(format!("[{}]", leaves.filter_map(|item| follow(item, rest, true)).join(",")))
        }
        (Value::Array(items), [Step::Each, rest @ ..]) => {
            match &items.iter().filter_map(|item| follow(item, rest, true)).collect_vec()[..] {
                [] => None,
                [only] if !within => Some(only.clone()),
                found => Some(format!("[{}]", found.join(","))),
            }
        }
        _ => None,
    }
}

/// One column of `json_tuple`.
pub fn member(json: Typed, name: Typed) -> Typed {
    Typed::kernel("json_tuple", [json, name], Utf8, Nulls::Maybe, |args| {
        args.map(|(text, name): (&str, &str)| {
            Json::parse(text)?.member(name).filter(|json| !json.is_null()).map(Json::unquoted)
        })
    })
}

/// The options as four literals: whether to keep nulls, whether to fail, and the two patterns.
fn options(map: Option<&Typed>) -> Result<[Typed; 4]> {
    let mut literals = [Typed::literal(false), Typed::literal(false), Typed::null(&Utf8), Typed::null(&Utf8)];
    for (name, value) in &super::options::pairs(map)? {
        let value = value.as_str();
        match (name.as_str(), value.to_lowercase().as_str()) {
            ("ignorenullfields", flag @ ("true" | "false")) => literals[0] = Typed::literal(flag == "false"),
            ("mode", mode @ ("permissive" | "failfast")) => literals[1] = Typed::literal(mode == "failfast"),
            ("timezone", "utc") | ("multiline", _) => {}
            (option @ ("dateformat" | "timestampformat"), _) => {
                DatePattern::for_writing(value)?;
                literals[if option == "dateformat" { 2 } else { 3 }] = Typed::literal(value);
            }
            _ => {
                let error = SqlError::unsupported(format!("the option {name} = '{value}'"));
                return Err(error.help("the options are ignoreNullFields, mode, dateFormat and timestampFormat"));
            }
        }
    }
    Ok(literals)
}

fn read_options(args: &Args) -> Computed<(Options, bool)> {
    let (keep_nulls, strict, date, timestamp) =
        args.reader::<(bool, bool, Option<&str>, Option<&str>)>(1)?(0).unwrap_or_default();
    let pattern = |pattern: Option<&str>| DatePattern::for_writing(pattern?).ok();
    Ok((Options { keep_nulls, date: pattern(date), timestamp: pattern(timestamp) }, strict))
}

fn to_json(call: Call) -> Result<Typed> {
    if !call.data_type(0).is_nested() {
        return Err(call.mistyped().help("it takes a struct, an array or a map"));
    }
    let args = [call.args[0].clone()].into_iter().chain(options(call.args.get(1))?);
    Ok(Typed::kernel(call.name, args, Utf8, Nulls::First, |args| {
        let writer = Writer::new(read_options(args)?.0)?;
        args.write(|row: usize, json| writer.write(args.raw(0).0, row, json))
    }))
}

fn from_json(call: Call) -> Result<Typed> {
    let schema = call.args[1].constant_text("the schema")?;
    let returns = crate::syntax::parse_schema(&schema).map_err(|error| SqlError { span: None, ..error })?;
    if !returns.is_nested() || !has_string_keys(&returns) {
        return Err(SqlError::mistyped("the schema must be a struct, an array, or a map whose keys are strings"));
    }
    let args = [call.args[0].clone()].into_iter().chain(options(call.args.get(2))?).chain([call.args[1].clone()]);
    Ok(Typed::kernel(call.name, args, returns, Nulls::Maybe, |args| {
        let (options, strict) = read_options(args)?;
        let texts: Vec<_> = (0..args.rows)
            .map(args.reader::<&str>(0)?)
            .map(|text| text.filter(|text| !text.trim().is_empty()))
            .collect();
        let parsed: Vec<_> = texts.iter().map(|text| text.map(|text| document(text, &args.returns))).collect();
        let typed = json_read::typed(&parsed.iter().map(Option::as_ref).collect_vec(), &args.returns, &options)?;
        let spoiled =
            |row: &usize| parsed[*row].as_ref().is_some_and(|json| json.text.is_empty() || lost(json, &typed, *row));
        match (0..args.rows).filter(|_| strict).find(spoiled) {
            Some(row) => Err(fault!("the JSON {} does not fit its schema", texts[row].unwrap_or(""))),
            None => Ok(typed),
        }
    }))
}

fn has_string_keys(data_type: &datafusion::arrow::datatypes::DataType) -> bool {
    match data_type {
        List(element) => has_string_keys(element.data_type()),
        Struct(fields) => fields.iter().all(|field| has_string_keys(field.data_type())),
        other => types::entry_of(other).is_none_or(|(key, value)| *key == Utf8 && has_string_keys(value)),
    }
}

/// A broken document is a struct of nulls, and one object is an array of one struct.
fn document<'a>(text: &'a str, to: &datafusion::arrow::datatypes::DataType) -> Json<'a> {
    match (Json::parse(text), to) {
        (Some(json @ Json { value: Value::Object(_), .. }), _) if matches!(types::element_of(to), Some(Struct(_))) => {
            Json { value: Value::Array(vec![json]), text }
        }
        (Some(json @ Json { value: Value::Object(_), .. }), _) | (Some(json), List(_) | Map(..)) => json,
        (Some(json), _) if types::is_variant(to) => json,
        (_, Struct(_)) if !types::is_variant(to) => Json { value: Value::Object(Vec::new()), text: "" },
        _ => Json { value: Value::Null, text: "" },
    }
}

/// Whether some value of the document became null.
fn lost(json: &Json, typed: &dyn Array, row: usize) -> bool {
    match (&json.value, typed.data_type()) {
        (Value::Null, _) => false,
        _ if typed.is_null(row) => true,
        (_, Struct(fields)) => fields
            .iter()
            .zip(typed.as_struct().columns())
            .any(|(field, column)| json.member(field.name()).is_some_and(|member| lost(member, column, row))),
        (Value::Array(items), List(_)) => {
            items.iter().enumerate().any(|(index, item)| lost(item, &typed.as_list::<i32>().value(row), index))
        }
        _ => false,
    }
}
