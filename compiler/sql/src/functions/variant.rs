//! Variants: JSON values that are typed when they are read. Each is held as its canonical text.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringArray};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::error::Result as Computed;
use itertools::Itertools;

use super::Form::{Aggregate, Built, Kernel};
use super::json::{Step, path};
use super::json_read::{self, Json, Value};
use super::json_write::{self, Options, Writer};
use super::{Call, Function, array, json_schema};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Nulls, fault, nested};
use crate::stages::reusing;
use crate::typed::{Typed, choice};
use crate::types;

pub const FUNCTIONS: &[Function] = &[
    Function("parse_json(string) -> variant", Kernel(parse)),
    Function("try_parse_json(string) -> variant?", Kernel(parse)),
    Function("variant_get(value, string, [type = 'variant'])", Built(get)),
    Function(":(value, path) -> variant?", Built(|call| super::apply("variant_get", call.args))),
    Function("try_variant_get(value, string, [type = 'variant'])", Built(get)),
    Function(
        "is_variant_null(value) -> boolean",
        Built(|call| {
            of_variant(call)?.kernel(Boolean, |args| {
                let texts = nested::field(&args.array(0)?, 0)?;
                Ok(Arc::new(
                    texts
                        .as_string::<i32>()
                        .iter()
                        .map(|text| Some(text == Some("null")))
                        .collect::<datafusion::arrow::array::BooleanArray>(),
                ))
            })
        }),
    ),
    Function(
        "is_valid_variant(value) -> boolean",
        Built(|call| of_variant(call)?.kernel(Boolean, |args| args.map(|_: usize| true))),
    ),
    Function("to_variant_object(collection) -> variant", Built(to_object)),
    Function(
        "schema_of_variant(value) -> string",
        Built(|call| {
            reusing(of_variant(call)?.args.remove(0), |variant| {
                let schema = schema_of(array::of(vec![variant.clone()])?);
                choice(vec![variant.expr.is_null()], vec![Typed::null(&Null), schema])
            })
        }),
    ),
    Function(
        "schema_of_variant_agg(value) -> string",
        Aggregate(|call, group| Ok(schema_of(group.collect(of_variant(call)?.args.remove(0))))),
    ),
];

fn schema_of(variants: Typed) -> Typed {
    Typed::kernel("schema_of_variant", [variants], Utf8, Nulls::Passed, json_schema::of_variants)
}

fn to_object(call: Call) -> Result<Typed> {
    let from = call.data_type(0);
    let is_foreign = |part: &DataType| {
        types::entry_of(part).is_some_and(|(key, _)| *key != Utf8)
            || types::held_units(part).is_some()
            || types::is_interval(part)
    };
    if !from.is_nested() || types::is_variant(&from) || is_foreign(&from) || types::has_part(&from, is_foreign) {
        return Err(call.mistyped().help("it takes a struct, an array, or a map whose keys are strings"));
    }
    call.kernel(types::variant(), |args| {
        let writer = Writer::new(Options { keep_nulls: true, ..Options::default() })?;
        let texts = args.write(|row: usize, json| writer.write(args.raw(0).0, row, json))?;
        parse(&Args::new(vec![texts], args.rows, types::variant(), false))
    })
}

/// For `variant_explode`: the position, name and value of each member of an object, or of each item of an array.
pub fn members(call: Call) -> Result<Typed> {
    let returns = types::array(types::structure([("pos", Int32), ("key", Utf8), ("value", types::variant())]));
    of_variant(call)?.kernel_with(Nulls::Maybe, returns, |args| {
        let texts = nested::field(args.raw(0).0, 0)?;
        let (lengths, members) = args.chosen(|row: usize, members| {
            let named: Vec<_> = match Json::parse(texts.as_string::<i32>().value(row)).map(|json| json.value) {
                Some(Value::Object(named)) => named.into_iter().map(|(name, json)| (Some(name), json.text)).collect(),
                Some(Value::Array(items)) => items.iter().map(|json| (None, json.text)).collect(),
                _ => Vec::new(),
            };
            members.extend((0..).zip(named));
            Ok(())
        })?;
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int32Array::from_iter_values(members.iter().map(|(position, _)| *position))),
            Arc::new(members.iter().map(|(_, (name, _))| name.as_deref()).collect::<StringArray>()),
            hold(Arc::new(StringArray::from_iter_values(members.iter().map(|(_, (_, text))| text))))?,
        ];
        nested::assemble(&args.returns, &lengths, nested::structs(&args.returns, columns, None, members.len())?)
    })
}

fn of_variant(call: Call) -> Result<Call> {
    if types::is_variant(&call.data_type(0)) || call.data_type(0) == Null {
        call.cast(0, &types::variant())
    } else {
        Err(call.mistyped().help("parse_json(text) makes a variant; get_json_object(text, '$.field') reads text"))
    }
}

fn hold(texts: ArrayRef) -> Computed<ArrayRef> {
    nested::wrapped(&types::variant(), texts)
}

fn canonical(json: &Json) -> String {
    let mut text = String::new();
    let Ok(()) = json_write::rewrite(json, true, &mut text);
    text
}

pub fn of(values: Vec<Option<&Json>>) -> Computed<ArrayRef> {
    hold(Arc::new(values.into_iter().map(|json| json.map(canonical)).collect::<StringArray>()))
}

fn has_repeated_name(json: &Json) -> bool {
    match &json.value {
        Value::Array(items) => items.iter().any(has_repeated_name),
        _ => {
            !json.members().iter().map(|(name, _)| name).all_unique()
                || json.members().iter().any(|(_, json)| has_repeated_name(json))
        }
    }
}

fn parse(args: &Args) -> Computed<ArrayRef> {
    hold(args.map(|text: &str| {
        // Here Spark takes only strict JSON.
        let strict = serde_json::Deserializer::from_str(text).into_iter::<&serde_json::value::RawValue>().next();
        let json = Json::parse(text).filter(|json| matches!(strict, Some(Ok(_))) && !has_repeated_name(json));
        json.map(|json| canonical(&json))
            .ok_or_else(|| fault!("'{text}' is not JSON; try_parse_json gives null instead"))
    })?)
}

fn get(call: Call) -> Result<Typed> {
    let lenient = call.name.starts_with("try_");
    let [variant, steps, to] = of_variant(call)?.take();
    let to = crate::parse_type(&to.constant_text("the type")?).map_err(|error| SqlError { span: None, ..error })?;
    let part = Typed::kernel("variant_get", [variant, steps], types::variant(), Nulls::Maybe, |args| {
        let texts = nested::field(args.raw(0).0, 0)?;
        hold(args.map(|(row, text): (usize, &str)| {
            let steps = path(text).ok_or_else(|| fault!("'{text}' is not a path, such as $.items[0].name"))?;
            let Some(json) = Json::parse(texts.as_string::<i32>().value(row)) else { return Computed::Ok(None) };
            let found = steps.iter().try_fold(&json, |json, step| match (step, &json.value) {
                (Step::Name(name), _) => json.member(name),
                (Step::Index(index), Value::Array(items)) => items.get(*index),
                _ => None,
            });
            Ok(found.map(|json| json.text))
        })?)
    });
    part.explicit(&to, lenient)
}

/// Casts values to variants.
pub fn wrap(values: &ArrayRef) -> Computed<ArrayRef> {
    let writer = Writer::new(Options::default())?;
    hold(
        Args::new(vec![values.clone()], values.len(), Utf8, false)
            .write(|row: usize, json| writer.write(values, row, json))?,
    )
}

/// Casts variants to a type.
pub fn extract(variants: &ArrayRef, to: &DataType, lenient: bool) -> Computed<ArrayRef> {
    let texts = nested::field(variants, 0)?;
    let parsed: Vec<_> =
        texts.as_string::<i32>().iter().map(|text| Json::parse(text?).filter(|json| !json.is_null())).collect();
    let typed = if to.is_nested() {
        json_read::typed(&parsed.iter().map(Option::as_ref).collect_vec(), to, &Options::default())?
    } else {
        let plain = parsed.iter().map(|json| {
            let json = json.as_ref()?;
            Some(match (&json.value, to) {
                (Value::String(text), _) => text,
                (_, Utf8) => json.text,
                (Value::Fraction, _) if to.is_integer() && !json.text.contains('E') => json.text.split('.').next()?,
                (Value::Boolean, _) if to.is_numeric() => ["0", "1"][usize::from(json.text == "true")],
                (Value::Integer | Value::Fraction, Boolean) => ["1", "0"][usize::from(json.text == "0")],
                _ if to.is_temporal() => return None,
                _ => json.text,
            })
        });
        crate::cast::convert(&(Arc::new(plain.collect::<StringArray>()) as ArrayRef), to, true)?
    };
    match parsed.iter().enumerate().find_map(|(row, json)| json.as_ref().filter(|_| !lenient && typed.is_null(row))) {
        Some(json) => Err(fault!("the variant {} cannot be cast to {}", json.text, types::type_name(to))),
        None => Ok(typed),
    }
}
