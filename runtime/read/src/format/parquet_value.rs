//! Parquet's UUIDs and intervals, which Delta has no type for, as text.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, ListArray, MapArray, StringArray, StructArray,
};
use datafusion::arrow::datatypes::{DataType, FieldRef, IntervalMonthDayNano};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::schema::types::ColumnDescPtr;

use crate::error::Unreadable;

pub fn needs_text(leaf: &ColumnDescPtr) -> bool {
    leaf.logical_type_ref() == Some(&LogicalType::Uuid) || leaf.converted_type() == ConvertedType::INTERVAL
}

/// `leaves` describe the column's leaves, in order.
pub fn with_text(values: &ArrayRef, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> Result<ArrayRef, Unreadable> {
    let retyped = |field: &FieldRef, values: &ArrayRef| {
        Arc::new(field.as_ref().clone().with_data_type(values.data_type().clone()))
    };
    let nulls = values.nulls().cloned();
    Ok(match values.data_type() {
        DataType::Struct(fields) => {
            let members = values.as_struct().columns().iter().map(|member| with_text(member, leaves));
            let members = members.collect::<Result<Vec<_>, _>>()?;
            let fields = fields.iter().zip(&members).map(|(field, member)| retyped(field, member)).collect();
            Arc::new(StructArray::try_new(fields, members, nulls)?)
        }
        DataType::List(item) => {
            let lists = values.as_list::<i32>();
            let items = with_text(lists.values(), leaves)?;
            Arc::new(ListArray::try_new(retyped(item, &items), lists.offsets().clone(), items, nulls)?)
        }
        DataType::Map(entry, _) => {
            let maps = values.as_map();
            let entries = with_text(&(Arc::new(maps.entries().clone()) as ArrayRef), leaves)?;
            let (entry, entries) = (retyped(entry, &entries), entries.as_struct().clone());
            Arc::new(MapArray::try_new(entry, maps.offsets().clone(), entries, nulls, false)?)
        }
        _ => match (leaves.next().filter(|leaf| needs_text(leaf)), values.as_fixed_size_binary_opt()) {
            (Some(leaf), Some(bytes)) if leaf.converted_type() == ConvertedType::INTERVAL => {
                let intervals: IntervalMonthDayNanoArray = bytes.iter().map(|bytes| interval(bytes?)).collect();
                medal_sql::cast(&(Arc::new(intervals) as ArrayRef), &DataType::Utf8)?
            }
            (Some(_), Some(bytes)) => {
                let text = |bytes: Option<&[u8]>| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string());
                Arc::new(bytes.iter().map(text).collect::<StringArray>())
            }
            _ => Arc::clone(values),
        },
    })
}

/// Months, days and milliseconds, in four bytes each.
fn interval(bytes: &[u8]) -> Option<IntervalMonthDayNano> {
    let [months, days, millis] = *bytes.as_chunks::<4>().0 else { return None };
    let nanos = i64::from(u32::from_le_bytes(millis)) * 1_000_000;
    Some(IntervalMonthDayNano::new(i32::from_le_bytes(months), i32::from_le_bytes(days), nanos))
}
