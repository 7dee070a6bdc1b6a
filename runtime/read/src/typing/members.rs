//! Structs, arrays and maps that come with a type of their own. Their members are typed like columns.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ListArray, MapArray, StructArray, UInt32Array, make_comparator, new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{SortOptions, cast, take};
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};

use super::fault::{Fault, Problem, Typed};
use super::style::Style;
use crate::error::Unreadable;
use crate::render;
use crate::rules::folded;

/// Types the members of a nested value, as a column of their own.
type Typer = fn(&ArrayRef, &DataType, &Style) -> Result<Typed, Unreadable>;
type Faults = Vec<(usize, Fault)>;

pub(super) fn structs(values: &StructArray, fields: &Fields, style: &Style, typer: Typer) -> Result<Typed, Unreadable> {
    let (mut members, mut faults) = (Vec::new(), Vec::new());
    for field in fields {
        let similar = || {
            let name = folded(field.name());
            values.fields().iter().position(|own| folded(own.name()) == name).map(|index| values.column(index))
        };
        let owner = |member| values.is_valid(member).then_some(member);
        members.push(match values.column_by_name(field.name()).or_else(similar) {
            Some(own) => {
                typed(own, field.data_type(), (style, typer), &format!(".{}", field.name()), owner, &mut faults)?
            }
            None => new_null_array(field.data_type(), values.len()),
        });
    }
    let values = StructArray::try_new_with_length(fields.clone(), members, values.nulls().cloned(), values.len())?;
    Ok(Typed { values: Arc::new(values), faults })
}

pub(super) fn lists(values: &ListArray, item: &FieldRef, style: &Style, typer: Typer) -> Result<Typed, Unreadable> {
    let (mut faults, owner) = (Vec::new(), |member| owner_of(member, values.offsets(), values));
    let items = typed(values.values(), item.data_type(), (style, typer), "[]", owner, &mut faults)?;
    let values = ListArray::try_new(Arc::clone(item), values.offsets().clone(), items, values.nulls().cloned())?;
    Ok(Typed { values: Arc::new(values), faults })
}

/// Entries are sorted by their key's text, as they are from JSON, so that their order in the file is no change.
pub(super) fn maps(values: &MapArray, entry: &FieldRef, style: &Style, typer: Typer) -> Result<Typed, Unreadable> {
    let to = DataType::Map(Arc::clone(entry), false);
    let DataType::Struct(parts) = entry.data_type() else {
        return Err(Unreadable::Setting { setting: "type", value: to.to_string() });
    };
    let (mut faults, owner) = (Vec::new(), |member| owner_of(member, values.offsets(), values));
    let keys = typed(values.keys(), parts[0].data_type(), (style, typer), "{key}", owner, &mut faults)?;
    let items = typed(values.values(), parts[1].data_type(), (style, typer), "[]", owner, &mut faults)?;
    let sortable = if keys.data_type().is_numeric() { cast(&keys, &DataType::Utf8)? } else { Arc::clone(&keys) };
    let compare = make_comparator(&sortable, &sortable, SortOptions::default())?;

    let (mut order, mut lengths, mut is_valid) = (Vec::<u32>::new(), Vec::new(), Vec::new());
    for (row, ends) in values.offsets().windows(2).enumerate() {
        let start = order.len();
        order.extend((ends[0] as u32..ends[1] as u32).filter(|_| values.is_valid(row)));
        let own = &mut order[start..];
        own.sort_unstable_by(|left, right| compare(*left as usize, *right as usize));
        let problem = if own.iter().any(|key| keys.is_null(*key as usize)) {
            Some(Problem::Malformed)
        } else {
            let is_repeated = |pair: &[u32]| compare(pair[0] as usize, pair[1] as usize).is_eq();
            own.windows(2).any(is_repeated).then_some(Problem::RepeatedKey)
        };
        if let Some(problem) = problem {
            faults.push((row, Fault::new(&render::value_text(values, row), &to, problem)));
            order.truncate(start);
        }
        lengths.push(order.len() - start);
        is_valid.push(values.is_valid(row) && problem.is_none());
    }
    let is_in_order = order.iter().copied().eq(0..keys.len() as u32);
    let order = UInt32Array::from(order);
    let pair = if is_in_order { [keys, items] } else { [take(&keys, &order, None)?, take(&items, &order, None)?] };
    let (entries, nulls) = (StructArray::try_new(parts.clone(), pair.into(), None)?, NullBuffer::from(is_valid));
    let values =
        MapArray::try_new(Arc::clone(entry), OffsetBuffer::from_lengths(lengths), entries, Some(nulls), false)?;
    Ok(Typed { values: Arc::new(values), faults })
}

/// The list or map that holds a member, if any does.
fn owner_of(member: usize, offsets: &[i32], values: &dyn Array) -> Option<usize> {
    let owner = offsets.partition_point(|start| *start as usize <= member).checked_sub(1)?;
    (owner < values.len() && values.is_valid(owner)).then_some(owner)
}

fn typed(
    members: &ArrayRef,
    to: &DataType,
    (style, typer): (&Style, Typer),
    step: &str,
    owner: impl Fn(usize) -> Option<usize>,
    faults: &mut Faults,
) -> Result<ArrayRef, Unreadable> {
    let typed = typer(members, to, &Style { habits: &Default::default, ..*style })?;
    for (member, mut fault) in typed.faults {
        fault.path.insert_str(0, step);
        faults.extend(owner(member).map(|owner| (owner, fault)));
    }
    Ok(typed.values)
}
