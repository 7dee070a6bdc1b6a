//! Maps. A key is never null, and never there twice.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, StringArray};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::error::Result as Computed;

use super::Form::{Built, Kernel};
use super::array::{self, Elements, element_type};
use super::{Call, Function, apply, pattern, structure};
use crate::cast::text::shown;
use crate::error::{Result, SqlError};
use crate::kernel::nested::{self, Lengths};
use crate::kernel::{Args, Compute, Nulls, fault};
use crate::typed::{Typed, choice, common_type, unify};
use crate::types;

type Span = Range<usize>;

pub const FUNCTIONS: &[Function] = &[
    Function("map([key], [value], ...)", Built(of)),
    Function("map_from_arrays(array, array)", Built(from_arrays)),
    Function("map_from_entries(array)", Built(from_entries)),
    Function("map_concat(map, ...)", Built(concat)),
    Function("str_to_map(string, [string = ','], [string = ':']) -> map<string,string>", Kernel(from_text)),
    Function("map_keys(map)", Built(|call| part(entry(&call.args[0]).0, call, |args| parts(args, Some(0))))),
    Function("map_values(map)", Built(|call| part(entry(&call.args[0]).1, call, |args| parts(args, Some(1))))),
    Function(
        "map_entries(map)",
        Built(|call| {
            let (key, value) = entry(&call.args[0]);
            part(types::structure([("key", key), ("value", value)]), call, |args| parts(args, None))
        }),
    ),
    Function(
        "map_contains_key(map, key) -> boolean?",
        Built(|call| {
            let [map, key] = call.take();
            apply("array_contains", [apply("map_keys", [map])?, key])
        }),
    ),
];

pub fn entry(map: &Typed) -> (DataType, DataType) {
    types::entry_of(&map.data_type).map_or((Null, Null), |(key, value)| (key.clone(), value.clone()))
}

fn map_type(key: DataType, value: DataType) -> Result<DataType> {
    if !types::is_ordered(&key) {
        return Err(SqlError::mistyped(format!("a map's key cannot be a {}", types::type_name(&key))));
    }
    Ok(types::map(key, value))
}

fn build(returns: &DataType, lengths: &Lengths, keys: ArrayRef, values: ArrayRef) -> Computed<ArrayRef> {
    let elements = Elements::new(keys.clone())?;
    let mut indices = 0..keys.len();
    for length in lengths.iter().flatten() {
        let mut seen = HashSet::new();
        for index in indices.by_ref().take(*length) {
            if elements.is_null(index) {
                return Err(fault!("a map's key cannot be null"));
            } else if !seen.insert(elements.key(index)) {
                return Err(fault!("a map cannot have the key {} twice", shown(&keys, index)));
            }
        }
    }
    let count = keys.len();
    nested::assemble(returns, lengths, nested::structs(returns, vec![keys, values], None, count)?)
}

fn of(call: Call) -> Result<Typed> {
    if call.args.len() % 2 == 1 {
        return Err(SqlError::mistyped("`map` takes a value after each key"));
    }
    let side = |first| array::of(call.args.iter().skip(first).step_by(2).cloned().collect());
    if call.args.iter().step_by(2).any(|key| key.data_type == Null) {
        return Err(SqlError::mistyped("a map's key cannot be null"));
    }
    from_arrays(Call { name: "map", args: vec![side(0)?, side(1)?] })
}

fn from_arrays(call: Call) -> Result<Typed> {
    let returns = map_type(element_type(&call.args[0]), element_type(&call.args[1]))?;
    call.kernel(returns, |args| {
        let (lengths, pairs) = args.chosen(|(keys, values): (Span, Span), pairs| match (keys.len(), values.len()) {
            (left, right) if left != right => Err(fault!("a map cannot have {left} keys and {right} values")),
            _ => {
                pairs.extend(keys.zip(values));
                Ok(())
            }
        })?;
        let keys = nested::pick(&args.elements(0), pairs.iter().map(|pair| Some(pair.0)))?;
        build(&args.returns, &lengths, keys, nested::pick(&args.elements(1), pairs.iter().map(|pair| Some(pair.1)))?)
    })
}

fn from_entries(call: Call) -> Result<Typed> {
    let returns = match element_type(&call.args[0]) {
        Struct(fields) if fields.len() == 2 => map_type(fields[0].data_type().clone(), fields[1].data_type().clone())?,
        _ => return Err(call.mistyped()),
    };
    call.kernel_with(Nulls::Maybe, returns, |args| {
        let (read, present) = (args.reader::<Span>(0)?, nested::presence(&args.elements(0)));
        let spans: Vec<_> = (0..args.rows).map(|row| read(row).filter(|span| span.clone().all(&present))).collect();
        let lengths = spans.iter().map(|span| span.as_ref().map(Span::len)).collect();
        let entries = nested::pick(&args.elements(0), spans.into_iter().flatten().flatten().map(Some))?;
        build(&args.returns, &lengths, nested::field(&entries, 0)?, nested::field(&entries, 1)?)
    })
}

fn concat(call: Call) -> Result<Typed> {
    let returns = common_type(&call.args)?;
    Call { name: call.name, args: unify(call.args)? }.kernel(returns, |args| {
        let (lengths, entries) = array::joined(args)?;
        build(&args.returns, &lengths, nested::field(&entries, 0)?, nested::field(&entries, 1)?)
    })
}

fn from_text(args: &Args) -> Computed<ArrayRef> {
    let (lengths, pairs) = args.chosen(|(text, between, within): (&str, &str, &str), pairs| {
        let (between, within) = (pattern::cached(between)?, pattern::cached(within)?);
        for pair in pattern::split(&between, text, -1)? {
            pairs.push(pattern::split(&within, pair, 2)?);
        }
        Ok(())
    })?;
    let side =
        |index: usize| std::sync::Arc::new(pairs.iter().map(|pair| pair.get(index).copied()).collect::<StringArray>());
    build(&args.returns, &lengths, side(0), side(1))
}

fn part(element: DataType, call: Call, compute: Compute) -> Result<Typed> {
    call.kernel(types::array(element), compute)
}

/// One field of every entry, or the entries whole.
fn parts(args: &Args, field: Option<usize>) -> Computed<ArrayRef> {
    let entries = args.elements(0);
    let values = match field {
        Some(index) => nested::field(&entries, index)?,
        None => nested::structs(
            &args.returns,
            vec![nested::field(&entries, 0)?, nested::field(&entries, 1)?],
            None,
            entries.len(),
        )?,
    };
    args.gather(&values, |span: Span, indices| {
        indices.extend(span.map(Some));
        Ok(())
    })
}

pub fn lookup(call: Call) -> Result<Typed> {
    let (key, value) = entry(&call.args[0]);
    if key == Null {
        return Ok(Typed::null(&value));
    }
    call.cast(1, &key)?.kernel_with(Nulls::Maybe, value, |args| {
        let entries = args.elements(0);
        let (keys, wanted) = (Elements::new(nested::field(&entries, 0)?)?, Elements::new(args.raw(1).0.clone())?);
        args.choose(&nested::field(&entries, 1)?, |(mut span, key): (Span, usize)| {
            Ok(span.find(|index| keys.key(*index) == wanted.key(key)))
        })
    })
}

/// For each key of either map, a struct of the key and its value in each.
pub fn zip(call: Call) -> Result<Typed> {
    let ((left_key, left), (right_key, right)) = (entry(&call.args[0]), entry(&call.args[1]));
    let key = common_type([&Typed::null(&left_key), &Typed::null(&right_key)])?;
    let call =
        call.cast(0, &types::map(key.clone(), left.clone()))?.cast(1, &types::map(key.clone(), right.clone()))?;
    let returns = types::array(types::structure([("key", key), ("left", left), ("right", right)]));
    call.kernel(returns, |args| {
        let (left, right) = (args.elements(0), args.elements(1));
        let keys = Elements::new(nested::pool(&[nested::field(&left, 0)?, nested::field(&right, 0)?])?.0)?;
        let (lengths, indices) = args.chosen(|(own, other): (Span, Span), indices: &mut Vec<[Option<usize>; 3]>| {
            let mut unmatched: HashMap<_, _> =
                other.clone().map(|index| (keys.key(left.len() + index), index)).collect();
            indices.extend(own.map(|index| [Some(index), Some(index), unmatched.remove(keys.key(index))]));
            let rest = other.filter(|index| unmatched.contains_key(keys.key(left.len() + index)));
            indices.extend(rest.map(|index| [Some(left.len() + index), None, Some(index)]));
            Ok(())
        })?;
        let sources = [keys.values.clone(), nested::field(&left, 1)?, nested::field(&right, 1)?];
        let columns =
            sources.iter().enumerate().map(|(side, all)| nested::pick(all, indices.iter().map(|at| at[side])));
        let entries = nested::structs(&args.returns, columns.collect::<Computed<_>>()?, None, indices.len())?;
        nested::assemble(&args.returns, &lengths, entries)
    })
}

/// A value by which rows can be grouped: a map, also as a struct's field, becomes its entries in order.
pub fn as_entries(value: &Typed) -> Result<Typed> {
    with_maps_as(value.clone(), &value.data_type, |map| apply("sort_array", [apply("map_entries", [map])?]))
}

/// The opposite of [`as_entries`], for a value that had this type.
pub fn from_entries_like(value: &Typed, original: &DataType) -> Result<Typed> {
    with_maps_as(value.clone(), original, |entries| apply("map_from_entries", [entries]))
}

/// Converts the parts of a value that are maps in `shape`.
fn with_maps_as(value: Typed, shape: &DataType, convert: fn(Typed) -> Result<Typed>) -> Result<Typed> {
    match shape {
        Map(..) => convert(value),
        Struct(fields) if !types::is_ordered(shape) && !types::is_variant(shape) => {
            let parts = fields.iter().enumerate().map(|(index, field)| {
                with_maps_as(structure::field_at(value.clone(), index), field.data_type(), convert)
            });
            let names = fields.iter().map(|field| field.name().clone()).collect();
            let converted = structure::of(names, parts.collect::<Result<_>>()?);
            choice(vec![value.expr.is_null()], vec![Typed::null(&Null), converted])
        }
        _ => Ok(value),
    }
}
