//! Taking arrays, maps and structs apart and putting them together, without touching their elements one by one.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt64Array, make_array, new_empty_array,
    new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;

use super::{Args, Input, fault};

/// The length of each row's array, or nothing for a null.
pub type Lengths = Vec<Option<usize>>;
/// The place of a value in some array, or nothing for a null.
pub type MaybeIndex = Option<usize>;

/// The most elements that a function puts in one array.
pub const MAX_ELEMENTS: usize = 50_000_000;

/// The elements of all the arrays, or the entries of all the maps.
pub fn elements(array: &ArrayRef) -> ArrayRef {
    match (array.as_list_opt::<i32>(), array.as_map_opt()) {
        (Some(list), _) => list.values().clone(),
        (_, Some(map)) => Arc::new(map.entries().clone()),
        _ => new_empty_array(&DataType::Null),
    }
}

/// One field of each struct, null where the struct is.
pub fn field(structs: &ArrayRef, index: usize) -> Result<ArrayRef> {
    let column = structs.as_struct().column(index);
    match structs.nulls() {
        Some(nulls) if nulls.null_count() > 0 => {
            pick(column, nulls.iter().enumerate().map(|(row, set)| set.then_some(row)))
        }
        _ => Ok(column.clone()),
    }
}

pub fn pick(values: &ArrayRef, indices: impl IntoIterator<Item = MaybeIndex>) -> Result<ArrayRef> {
    let indices: UInt64Array = indices.into_iter().map(|index| index.map(|index| index as u64)).collect();
    if indices.null_count() == indices.len() {
        return Ok(new_null_array(values.data_type(), indices.len()));
    }
    Ok(take(values, &indices, None)?)
}

/// The arrays end to end, and where each starts.
pub fn pool(arrays: &[ArrayRef]) -> Result<(ArrayRef, Vec<usize>)> {
    let starts = arrays.iter().scan(0, |next, array| Some(std::mem::replace(next, *next + array.len()))).collect();
    Ok((concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?, starts))
}

pub fn structs(
    data_type: &DataType,
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    let fields = match data_type {
        DataType::Struct(fields) => fields.clone(),
        DataType::List(element) | DataType::Map(element, _) => {
            return structs(element.data_type(), columns, nulls, rows);
        }
        other => return Err(fault!("{other} has no fields")),
    };
    Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, rows)?))
}

/// Each value as a struct of one field, which is null where the value is.
pub fn wrapped(data_type: &DataType, values: ArrayRef) -> Result<ArrayRef> {
    let (nulls, rows) = (values.nulls().cloned(), values.len());
    structs(data_type, vec![values], nulls, rows)
}

/// Cuts elements into arrays, or entries into maps.
pub fn assemble(data_type: &DataType, lengths: &[Option<usize>], values: ArrayRef) -> Result<ArrayRef> {
    if values.len() > i32::MAX as usize {
        return Err(fault!("the arrays of one batch of rows have more than {} elements", i32::MAX));
    }
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    let nulls =
        Some(lengths.iter().map(Option::is_some).collect::<NullBuffer>()).filter(|nulls| nulls.null_count() > 0);
    Ok(match data_type {
        DataType::Map(entry, _) => {
            Arc::new(MapArray::try_new(entry.clone(), offsets, values.as_struct().clone(), nulls, false)?)
        }
        _ => Arc::new(ListArray::try_new(
            crate::types::element_field(values.data_type().clone()),
            offsets,
            values,
            nulls,
        )?),
    })
}

/// Turns -0.0 into 0.0, at any depth.
pub fn one_zero(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Float32 => Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|x| x + 0.0)),
        DataType::Float64 => Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|x| x + 0.0)),
        nested if crate::types::has_part(nested, DataType::is_floating) => {
            let data = values.to_data();
            let parts = data.child_data().iter().map(|part| Ok(one_zero(&make_array(part.clone()))?.to_data()));
            let parts = parts.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(parts).build()?)
        }
        _ => values.clone(),
    })
}

/// Bytes that compare and hash as the values do in Spark, where the two zeros of a double are equal.
pub fn keys(values: &ArrayRef) -> Result<Rows> {
    let values = one_zero(values)?;
    Ok(RowConverter::new(vec![SortField::new(values.data_type().clone())])?.convert_columns(&[values])?)
}

/// A test of whether the value at a place is there, which also holds for the type `void`.
pub fn presence(values: &ArrayRef) -> impl Fn(usize) -> bool + use<> {
    let nulls = values.logical_nulls();
    move |index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index))
}

impl Args {
    /// The elements or entries of an argument, which its ranges point into.
    pub fn elements(&self, index: usize) -> ArrayRef {
        elements(self.raw(index).0)
    }

    /// Makes each row's value by choosing one of `values`.
    pub fn choose<'a, I: Input<'a>>(
        &'a self,
        values: &ArrayRef,
        mut choose: impl FnMut(I) -> Result<MaybeIndex>,
    ) -> Result<ArrayRef> {
        let read = self.reader(0)?;
        let indices = (0..self.rows).map(|row| match read(row).map(&mut choose) {
            Some(Err(_)) if self.lenient => Ok(None),
            index => index.unwrap_or(Ok(None)),
        });
        pick(values, indices.collect::<Result<Vec<_>>>()?)
    }

    /// Makes each row's array or map by choosing some of `values`.
    pub fn gather<'a, I: Input<'a>>(
        &'a self,
        values: &ArrayRef,
        choose: impl FnMut(I, &mut Vec<MaybeIndex>) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (lengths, indices) = self.chosen(choose)?;
        assemble(&self.returns, &lengths, pick(values, indices)?)
    }

    /// What `choose` adds for all the rows, and how much for each. It starts each row with an empty vector.
    pub fn chosen<'a, I: Input<'a>, T>(
        &'a self,
        mut choose: impl FnMut(I, &mut Vec<T>) -> Result<()>,
    ) -> Result<(Lengths, Vec<T>)> {
        let read = self.reader(0)?;
        let (mut lengths, mut all, mut own) = (Lengths::new(), Vec::new(), Vec::new());
        for row in 0..self.rows {
            lengths.push(read(row).map(|input| choose(input, &mut own)).transpose()?.map(|()| own.len()));
            all.append(&mut own);
        }
        Ok((lengths, all))
    }
}
