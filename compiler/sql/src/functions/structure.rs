//! Structs and their fields.

use std::ops::Range;

use datafusion::arrow::datatypes::DataType::*;

use super::Form::Built;
use super::{Call, Function, apply};
use crate::error::{ErrorKind, Result, SqlError};
use crate::kernel::{Args, Nulls, nested};
use crate::typed::Typed;
use crate::types;

pub const FUNCTIONS: &[Function] = &[
    // Where it is written in SQL, the analyser gives it the names of its columns.
    Function("struct([value], ...)", Built(|call| Ok(numbered(call.args)))),
    Function("named_struct(name, value, ...)", Built(named)),
];

pub fn of(names: Vec<String>, values: Vec<Typed>) -> Typed {
    let returns = types::structure(names.iter().zip(values.iter().map(|value| value.data_type.clone())));
    // The names are arguments too, since DataFusion tells expressions apart by their text.
    let args = names.iter().zip(values).flat_map(|(name, value)| [Typed::literal(name.as_str()), value]);
    Typed::kernel("named_struct", args, returns, Nulls::Never, |args| {
        let columns = (1..args.len()).step_by(2).map(|index| args.array(index));
        nested::structs(&args.returns, columns.collect::<Result<_, _>>()?, None, args.rows)
    })
}

pub fn numbered(values: Vec<Typed>) -> Typed {
    of((1..=values.len()).map(|number| format!("col{number}")).collect(), values)
}

fn named(call: Call) -> Result<Typed> {
    if call.args.len() % 2 == 1 {
        return Err(SqlError::mistyped("`named_struct` takes a value after each name"));
    }
    let names = call.args.iter().step_by(2).map(|name| name.constant_text("a field's name")).collect::<Result<_>>()?;
    Ok(of(names, call.args.into_iter().skip(1).step_by(2).map(Typed::held).collect()))
}

/// `value.name`: a struct's field, that field of each struct in an array, or a map's value.
pub fn field(value: Typed, name: &str) -> Result<Typed> {
    let fields = match types::element_of(&value.data_type).unwrap_or(&value.data_type) {
        Struct(fields) if !types::is_variant(&value.data_type) => fields,
        Map(..) if matches!(value.data_type, Map(..)) => return apply("element_at", [value, Typed::literal(name)]),
        _ => return Err(SqlError::mistyped(format!("a value of type {} has no field `{name}`", value.type_name()))),
    };
    let mut matches = fields.iter().enumerate().filter(|(_, field)| field.name().to_lowercase() == name.to_lowercase());
    match (matches.next(), matches.next()) {
        (Some((index, _)), None) => Ok(field_at(value, index)),
        (Some(_), Some(_)) => {
            Err(SqlError::new(ErrorKind::Ambiguous, format!("this struct has two fields called `{name}`")))
        }
        _ => Err(SqlError::new(ErrorKind::UnknownColumn, format!("{} has no field `{name}`", value.type_name()))
            .suggest(name, fields.iter().map(|field| field.name().as_str()))),
    }
}

/// Every field of a struct, with its name.
pub fn fields(value: &Typed) -> Option<Vec<(String, Typed)>> {
    let Struct(fields) = &value.data_type else { return None };
    Some(
        fields
            .iter()
            .enumerate()
            .map(|(index, field)| (field.name().clone(), field_at(value.clone(), index)))
            .collect(),
    )
}

pub fn field_at(value: Typed, index: usize) -> Typed {
    let element = types::element_of(&value.data_type);
    let field = match element.unwrap_or(&value.data_type) {
        Struct(fields) => fields[index].data_type().clone(),
        _ => Null,
    };
    let returns = if element.is_some() { types::array(field) } else { field };
    Typed::kernel("field", [value, Typed::literal(index as i32)], returns, Nulls::Maybe, |args: &Args| {
        let index = args.reader::<i32>(1)?(0).unwrap_or(0) as usize;
        match args.data_type(0) {
            List(_) => args.gather(&nested::field(&args.elements(0), index)?, |span: Range<usize>, indices| {
                indices.extend(span.map(Some));
                Ok(())
            }),
            _ => nested::field(&args.array(0)?, index),
        }
    })
}
