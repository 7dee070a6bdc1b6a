//! Functions that give several rows. Each is planned as arrays, which the analyser unnests.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::*;

use super::Form::Generator;
use super::array::{self, element_type};
use super::{Call, Function, apply, json, structure, variant};
use crate::error::{Result, SqlError};
use crate::kernel::{List as Cells, Nulls};
use crate::typed::Typed;

pub const FUNCTIONS: &[Function] = &[
    Function("explode(collection)", Generator(explode)),
    Function("explode_outer(collection)", Generator(explode)),
    Function("posexplode(collection)", Generator(explode)),
    Function("posexplode_outer(collection)", Generator(explode)),
    Function("inline(array)", Generator(inline)),
    Function("inline_outer(array)", Generator(inline)),
    Function("variant_explode(value)", Generator(variant_explode)),
    Function("variant_explode_outer(value)", Generator(variant_explode)),
    Function("stack(int, value, ...)", Generator(stack)),
    Function("json_tuple(string, string, ...)", Generator(json_tuple)),
    Function("range(bigint, [bigint], [bigint], [partitions])", Generator(range)),
];

/// Arrays that are unnested side by side, each with the name of its column.
pub struct Rows {
    pub columns: Vec<(String, Typed)>,
}

fn explode(call: Call) -> Result<Rows> {
    let collection = call.args[0].clone();
    let mut columns = match collection.data_type {
        List(_) => vec![("col".to_owned(), collection.clone())],
        Map(..) => vec![
            ("key".to_owned(), apply("map_keys", [collection.clone()])?),
            ("value".to_owned(), apply("map_values", [collection.clone()])?),
        ],
        _ => return Err(call.mistyped().help("it takes an array or a map; split(text, ',') makes an array")),
    };
    if call.name.starts_with("pos") {
        let positions = Typed::kernel("positions", [collection], crate::types::array(Int32), Nulls::Passed, |args| {
            args.map(|span: Range<usize>| Cells((0..span.len() as i32).collect()))
        });
        columns.insert(0, ("pos".to_owned(), positions));
    }
    Ok(Rows { columns })
}

fn inline(call: Call) -> Result<Rows> {
    let Struct(fields) = element_type(&call.args[0]) else { return Err(call.mistyped()) };
    let column = |(index, field): (usize, &Arc<datafusion::arrow::datatypes::Field>)| {
        (field.name().clone(), structure::field_at(call.args[0].clone(), index))
    };
    Ok(Rows { columns: fields.iter().enumerate().map(column).collect() })
}

fn variant_explode(call: Call) -> Result<Rows> {
    inline(Call { name: call.name, args: vec![variant::members(call)?] })
}

fn stack(call: Call) -> Result<Rows> {
    let values = &call.args[1..];
    let rows = usize::try_from(call.args[0].constant_int("the number of rows")?)
        .ok()
        .filter(|rows| (1..=10_000).contains(rows));
    let rows = rows.ok_or_else(|| SqlError::mistyped("`stack` makes from 1 to 10000 rows"))?;
    let width = values.len().div_ceil(rows);
    let columns = (0..width).map(|column| {
        let cell = |row| values.get(row * width + column).cloned().unwrap_or_else(|| Typed::null(&Null));
        let cells: Vec<_> = (0..rows).map(cell).collect();
        if !itertools::Itertools::all_equal(&mut cells.iter().map(|cell| &cell.data_type).filter(|kind| **kind != Null))
        {
            return Err(SqlError::mistyped(format!("column {} of `stack` has several types", column + 1))
                .help("cast them to one"));
        }
        Ok((format!("col{column}"), array::of(cells)?))
    });
    Ok(Rows { columns: columns.collect::<Result<_>>()? })
}

fn json_tuple(call: Call) -> Result<Rows> {
    let columns = call.args[1..].iter().enumerate().map(|(index, name)| {
        Ok((format!("c{index}"), array::of(vec![json::member(call.args[0].clone(), name.clone())])?))
    });
    Ok(Rows { columns: columns.collect::<Result<_>>()? })
}

fn range(call: Call) -> Result<Rows> {
    let bounds = call.args.iter().map(|arg| arg.constant_int("an argument of `range`")).collect::<Result<Vec<_>>>()?;
    let (start, end, step) = match bounds[..] {
        [end] => (0, end, 1),
        [start, end] => (start, end, 1),
        [start, end, step, ..] if step != 0 => (start, end, step),
        _ => return Err(SqlError::mistyped("the step of `range` cannot be 0")),
    };
    let ids = apply("sequence", [start, end.saturating_sub(step.signum()), step].map(Typed::literal))?;
    let empty = if step > 0 { start >= end } else { start <= end };
    Ok(Rows { columns: vec![("id".to_owned(), if empty { Typed::null(&ids.data_type) } else { ids })] })
}
