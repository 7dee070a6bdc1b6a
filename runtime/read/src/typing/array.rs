//! Columns that come with a type of their own, from Parquet or from bronze.

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Field, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

use super::fault::{Fault, Problem, Typed};
use super::style::Style;
use super::text::from_text;
use super::{calendar, members};
use crate::columns::Cells;
use crate::error::Unreadable;
use crate::render;

pub fn from_array(values: &ArrayRef, to: &DataType, style: &Style) -> Result<Typed, Unreadable> {
    let faultless = |values| Ok(Typed { values, faults: Vec::new() });
    match (values.data_type(), to) {
        (DataType::Struct(_), DataType::Struct(fields)) => {
            members::structs(values.as_struct(), fields, style, from_array)
        }
        (DataType::List(_), DataType::List(item)) => members::lists(values.as_list(), item, style, from_array),
        (DataType::Map(..), DataType::Map(entry, _)) => members::maps(values.as_map(), entry, style, from_array),
        (DataType::Date32, DataType::Date32) => {
            let days = values.as_primitive::<Date32Type>();
            with_faults(
                values,
                Arc::new(days.unary_opt::<_, Date32Type>(|day| calendar::date(day, !style.is_declared))),
            )
        }
        (DataType::Timestamp(unit, zone), DataType::Timestamp(_, wanted))
            if zone.is_some() || wanted.is_none() || style.rules.zone == Tz::UTC =>
        {
            with_faults(values, in_micros(values, *unit, to, style)?)
        }
        (from, _) if from == to => faultless(Arc::clone(values)),
        (DataType::Null, _) => faultless(new_null_array(to, values.len())),
        (DataType::Utf8, _) => from_text(&Cells::written(values.as_string().clone()), to, style),
        (DataType::Utf8View | DataType::LargeUtf8, _) => from_array(&cast(values, &DataType::Utf8)?, to, style),
        (DataType::FixedSizeBinary(_) | DataType::BinaryView | DataType::LargeBinary, _) => {
            from_array(&cast(values, &DataType::Binary)?, to, style)
        }
        (DataType::Binary, _) => from_bytes(values.as_binary(), to, style),
        (DataType::Date32 | DataType::Timestamp(..), DataType::Date32 | DataType::Timestamp(..)) => {
            between_time_types(values, to, style)
        }
        (DataType::Float32 | DataType::Float64, _)
            if to.is_integer() || matches!(to, DataType::Utf8 | DataType::Decimal128(_, 0)) =>
        {
            from_floats(values, to, style)
        }
        (from, _) if only_overflow_loses(from, to) => with_faults(values, cast(values, to)?),
        (from, DataType::Utf8) if !from.is_nested() && storable(from) != DataType::Utf8 => {
            let typed = from_array(values, &storable(from), style)?;
            Ok(Typed { values: medal_sql::cast(&typed.values, to)?, faults: typed.faults })
        }
        _ => from_text(&Cells::exact(exact_text(values)?), to, style),
    }
}

/// The nearest type that a Delta table holds.
pub fn storable(data_type: &DataType) -> DataType {
    let field = |field: &Field| Field::new(field.name(), storable(field.data_type()), true);
    let nested = |near: DataType| medal_sql::parse_type(&medal_sql::type_name(&near)).unwrap_or(DataType::Utf8);
    match data_type {
        DataType::Boolean | DataType::Float32 | DataType::Float64 => data_type.clone(),
        signed if signed.is_signed_integer() => signed.clone(),
        DataType::UInt8 => DataType::Int16,
        DataType::UInt16 => DataType::Int32,
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => DataType::Decimal128(20, 0),
        DataType::Float16 => DataType::Float32,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale)
            if *precision <= 38 && *scale >= 0 =>
        {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::Date32 | DataType::Date64 => DataType::Date32,
        DataType::Timestamp(..) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        DataType::Binary | DataType::BinaryView | DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
            DataType::Binary
        }
        // Delta takes `a` and `A` for one field.
        DataType::Struct(fields) if !fields.iter().map(|field| field.name().to_lowercase()).all_unique() => {
            DataType::Utf8
        }
        DataType::Struct(fields) => nested(DataType::Struct(fields.iter().map(|each| field(each)).collect())),
        DataType::List(item) => nested(DataType::List(Arc::new(field(item)))),
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(parts) if !parts[0].data_type().is_nested() => {
                let parts = DataType::Struct(parts.iter().map(|each| field(each)).collect());
                nested(DataType::Map(Arc::new(Field::new("entries", parts, false)), false))
            }
            _ => DataType::Utf8,
        },
        _ => DataType::Utf8,
    }
}

/// Whether Arrow's cast keeps every value that it does not turn into null.
fn only_overflow_loses(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Decimal128(_, narrow), DataType::Decimal128(_, wide)) => narrow <= wide,
        (DataType::Float16, DataType::Float32) | (DataType::Float32, DataType::Float64) => true,
        _ => from.is_integer() && (to.is_integer() || matches!(to, DataType::Decimal128(..))),
    }
}

fn in_micros(values: &ArrayRef, unit: TimeUnit, to: &DataType, style: &Style) -> Result<ArrayRef, Unreadable> {
    let counts = cast(values, &DataType::Int64)?;
    let micros = counts.as_primitive::<Int64Type>().unary_opt::<_, TimestampMicrosecondType>(|count| {
        let micros = match unit {
            TimeUnit::Second => count.checked_mul(1_000_000),
            TimeUnit::Millisecond => count.checked_mul(1_000),
            TimeUnit::Microsecond => Some(count),
            TimeUnit::Nanosecond => Some(count.div_euclid(1_000)),
        };
        calendar::timestamp(count, micros, !style.is_declared)
    });
    Ok(Arc::new(micros.with_data_type(to.clone())))
}

/// By way of text, so that the source's zone applies and a time of day is not cut off.
fn between_time_types(values: &ArrayRef, to: &DataType, style: &Style) -> Result<Typed, Unreadable> {
    let own = match values.data_type() {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        other => other.clone(),
    };
    let mut in_range = from_array(values, &own, style)?;
    let mut typed = from_text(&Cells::exact(exact_text(&in_range.values)?), to, style)?;
    typed.faults.append(&mut in_range.faults);
    Ok(typed)
}

/// pandas turns a column of integers into floats as soon as one is missing. `1001.0` is then still the key `1001`, and
/// an id that is too long for a float has become another.
fn from_floats(values: &ArrayRef, to: &DataType, style: &Style) -> Result<Typed, Unreadable> {
    let exact_below = 2_f64.powi(if *values.data_type() == DataType::Float32 { 24 } else { 53 });
    let (numbers, spelled) = (cast(values, &DataType::Float64)?, medal_sql::cast(values, &DataType::Utf8)?);
    let (mut texts, mut faults) = (Vec::new(), Vec::new());
    for (index, pair) in numbers.as_primitive::<Float64Type>().iter().zip(spelled.as_string::<i32>()).enumerate() {
        texts.push(match pair {
            (Some(number), _) if number.abs() < exact_below && number.fract() == 0.0 => {
                Some((number as i64).to_string())
            }
            (Some(number), Some(text)) if (exact_below..=u64::MAX as f64).contains(&number.abs()) => {
                faults.push((index, Fault::new(text, to, Problem::RoundedFloat)));
                None
            }
            (_, text) => text.map(String::from),
        });
    }
    let mut typed = from_text(&Cells::exact(texts.into()), to, style)?;
    typed.faults.append(&mut faults);
    Ok(typed)
}

/// Takes each null that a conversion added for an overflow.
fn with_faults(before: &ArrayRef, values: ArrayRef) -> Result<Typed, Unreadable> {
    let checked = if values.null_count() == before.null_count() { 0 } else { values.len() };
    let fault =
        |index| (index, Fault::new(&render::value_text(before, index), values.data_type(), Problem::OutOfRange));
    let faults = (0..checked).filter(|index| values.is_null(*index) && before.is_valid(*index)).map(fault).collect();
    Ok(Typed { values, faults })
}

/// Older writers store text as bytes, with no mark.
fn from_bytes(bytes: &BinaryArray, to: &DataType, style: &Style) -> Result<Typed, Unreadable> {
    let text = cast(bytes, &DataType::Utf8)?;
    let mut typed = from_array(&text, to, style)?;
    for index in (0..bytes.len()).filter(|index| text.is_null(*index) && bytes.is_valid(*index)) {
        typed.faults.push((index, Fault::new(&String::from_utf8_lossy(bytes.value(index)), to, Problem::Malformed)));
    }
    Ok(typed)
}

/// Each value as text that loses nothing: JSON for nested values.
fn exact_text(values: &ArrayRef) -> Result<StringArray, Unreadable> {
    let options = FormatOptions::new();
    let formatter = ArrayFormatter::try_new(values, &options)?;
    let text = |index| match values.data_type().is_nested() {
        true => render::value_text(values, index),
        false => formatter.value(index).to_string(),
    };
    Ok((0..values.len()).map(|index| values.is_valid(index).then(|| text(index))).collect())
}
