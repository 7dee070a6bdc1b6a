//! Structs, arrays and maps from JSON text. Their members are gathered into columns and typed like any other.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ListArray, MapArray, StructArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};

use super::fault::{Fault, Problem, Typed};
use super::style::Style;
use super::text_column::TextColumn;
use crate::columns::CellsBuilder;
use crate::error::Unreadable;
use crate::json_value::{self, Member, Scalar};
use crate::rules::folded;

pub(super) fn structs(column: &TextColumn, fields: &Fields) -> Result<Typed, Unreadable> {
    let names: Vec<String> = fields.iter().map(|field| folded(field.name())).collect();
    let (objects, mut faults) = column.each(|text, _| {
        let mut values = vec![None; names.len()];
        for (name, value) in object(text)? {
            let name = folded(&name);
            if let Some(field) = names.iter().position(|known| *known == name)
                && values[field].replace(value).is_some()
            {
                return Err(Problem::RepeatedKey);
            }
        }
        Ok(values)
    });
    let mut children = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let mut members = Members::new(column);
        for (owner, values) in objects.iter().enumerate() {
            members.push_json(owner, values.as_ref().and_then(|values| values[index]).unwrap_or("null"), &mut faults);
        }
        children.push(members.typed(field.data_type(), &format!(".{}", field.name()), &mut faults)?);
    }
    let values = StructArray::try_new_with_length(fields.clone(), children, nulls(&objects), objects.len())?;
    Ok(Typed { values: Arc::new(values), faults })
}

pub(super) fn lists(column: &TextColumn, item: &FieldRef) -> Result<Typed, Unreadable> {
    let (lists, mut faults) = column.each(|text, _| json_value::items(text).map_err(|_| Problem::Malformed));
    let mut members = Members::new(column);
    for (owner, items) in lists.iter().enumerate() {
        items.iter().flatten().for_each(|item| members.push_json(owner, item, &mut faults));
    }
    let items = members.typed(item.data_type(), "[]", &mut faults)?;
    let values = ListArray::try_new(Arc::clone(item), offsets(&lists), items, nulls(&lists))?;
    Ok(Typed { values: Arc::new(values), faults })
}

/// Entries are sorted by key, so that their order in the file is no change.
pub(super) fn maps(column: &TextColumn, entries: &FieldRef) -> Result<Typed, Unreadable> {
    let DataType::Struct(parts) = entries.data_type() else {
        return Err(Unreadable::Setting { setting: "type", value: column.to.to_string() });
    };
    let (mut maps, mut faults) = column.each(|text, _| {
        let mut members = object(text)?;
        members.sort();
        if members.windows(2).any(|pair| pair[0].0 == pair[1].0) { Err(Problem::RepeatedKey) } else { Ok(members) }
    });
    let typed_keys = |maps: &[Option<Vec<Member>>], faults: &mut Vec<(usize, Fault)>| {
        let mut keys = Members::new(column);
        for (owner, members) in maps.iter().enumerate() {
            members.iter().flatten().for_each(|(key, _)| keys.push(owner, key, false));
        }
        let owners = keys.owners.clone();
        keys.typed(parts[0].data_type(), "{key}", faults).map(|keys| (keys, owners))
    };
    let (mut keys, owners) = typed_keys(&maps, &mut faults)?;
    if keys.null_count() > 0 {
        // Arrow allows no null key, so such a map is left out whole.
        for owner in (0..keys.len()).filter(|key| keys.is_null(*key)).map(|key| owners[key]) {
            faults.push((owner, Fault::new(column.cells.text.value(owner), column.to, Problem::Malformed)));
            maps[owner] = None;
        }
        keys = typed_keys(&maps, &mut faults)?.0;
    }
    let mut values = Members::new(column);
    for (owner, members) in maps.iter().enumerate() {
        members.iter().flatten().for_each(|(_, value)| values.push_json(owner, value, &mut faults));
    }
    let pairs =
        StructArray::try_new(parts.clone(), vec![keys, values.typed(parts[1].data_type(), "[]", &mut faults)?], None)?;
    let values = MapArray::try_new(Arc::clone(entries), offsets(&maps), pairs, nulls(&maps), false)?;
    Ok(Typed { values: Arc::new(values), faults })
}

fn object(text: &str) -> Result<Vec<Member<'_>>, Problem> {
    json_value::members(text).map_err(|_| Problem::Malformed)
}

fn nulls<T>(values: &[Option<T>]) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}

fn offsets<T>(values: &[Option<Vec<T>>]) -> OffsetBuffer<i32> {
    OffsetBuffer::from_lengths(values.iter().map(|members| members.as_ref().map_or(0, Vec::len)))
}

/// The members of many nested values, as one column.
struct Members<'a> {
    parent: &'a TextColumn<'a>,
    cells: CellsBuilder,
    /// For each member, the index of the value that holds it.
    owners: Vec<usize>,
}

impl<'a> Members<'a> {
    fn new(parent: &'a TextColumn<'a>) -> Self {
        Self { parent, cells: CellsBuilder::with_capacity(0, 0), owners: Vec::new() }
    }

    fn push(&mut self, owner: usize, text: &str, is_exact: bool) {
        self.owners.push(owner);
        self.cells.push(text, is_exact || self.parent.cells.is_exact(owner));
    }

    fn push_json(&mut self, owner: usize, json: &str, faults: &mut Vec<(usize, Fault)>) {
        match json_value::scalar(json) {
            Ok(Scalar::Text(text) | Scalar::Nested(text)) => return self.push(owner, &text, false),
            Ok(Scalar::Exact(text)) => return self.push(owner, &text, true),
            Ok(Scalar::Null) => {}
            Err(_) => faults.push((owner, Fault::new(json, self.parent.to, Problem::Malformed))),
        }
        self.owners.push(owner);
        self.cells.pad_to(self.owners.len());
    }

    fn typed(self, to: &DataType, step: &str, faults: &mut Vec<(usize, Fault)>) -> Result<ArrayRef, Unreadable> {
        let style = Style { has_base64: true, habits: &Default::default, ..*self.parent.style };
        let typed = (self.parent.type_members)(&self.cells.finish(), to, &style)?;
        for (member, mut fault) in typed.faults {
            fault.path.insert_str(0, step);
            faults.push((self.owners[member], fault));
        }
        Ok(typed.values)
    }
}
