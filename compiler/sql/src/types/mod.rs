//! Spark's types, as the Arrow types that stand for them.

pub(crate) mod coerce;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
use itertools::Itertools;

use crate::time::interval::Units;

pub(crate) const LOCAL_TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);
pub(crate) const YEAR_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub(crate) const CALENDAR: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// A variant is a struct of this one field, which holds its JSON.
const VARIANT_FIELD: &str = "__variant";
/// Inside an array, a map or a struct, an interval is a struct of one field, whose name is this and then its units.
const INTERVAL_FIELD: &str = "__interval ";

pub(crate) fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub(crate) fn element_field(element: DataType) -> FieldRef {
    Arc::new(Field::new("element", element, true))
}

pub(crate) fn array(element: DataType) -> DataType {
    DataType::List(element_field(element))
}

pub(crate) fn entry_fields(key: DataType, value: DataType) -> Fields {
    vec![Field::new("key", key, false), Field::new("value", value, true)].into()
}

pub(crate) fn map(key: DataType, value: DataType) -> DataType {
    DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(entry_fields(key, value)), false)), false)
}

pub(crate) fn structure<N: Into<String>>(fields: impl IntoIterator<Item = (N, DataType)>) -> DataType {
    DataType::Struct(fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect())
}

pub(crate) fn variant() -> DataType {
    structure([(VARIANT_FIELD, DataType::Utf8)])
}

pub(crate) fn is_variant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(fields) if fields.len() == 1 && fields[0].name() == VARIANT_FIELD)
}

pub(crate) fn held_interval(units: Units) -> DataType {
    structure([(format!("{INTERVAL_FIELD}{}", units.name()), units.data_type())])
}

pub(crate) fn held_units(data_type: &DataType) -> Option<Units> {
    match data_type {
        DataType::Struct(fields) if fields.len() == 1 => Units::named(fields[0].name().strip_prefix(INTERVAL_FIELD)?),
        _ => None,
    }
}

pub(crate) fn element_of(data_type: &DataType) -> Option<&DataType> {
    if let DataType::List(element) = data_type { Some(element.data_type()) } else { None }
}

pub(crate) fn entry_of(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entry, _) = data_type else { return None };
    let DataType::Struct(fields) = entry.data_type() else { return None };
    Some((fields.first()?.data_type(), fields.get(1)?.data_type()))
}

pub(crate) fn is_datetime(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

pub(crate) fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Duration(_) | DataType::Interval(_))
}

/// Whether values of the type can be compared, sorted and grouped.
pub(crate) fn is_ordered(data_type: &DataType) -> bool {
    match data_type {
        DataType::Map(..) | DataType::Interval(IntervalUnit::MonthDayNano) => false,
        DataType::List(element) => is_ordered(element.data_type()),
        DataType::Struct(fields) => !is_variant(data_type) && fields.iter().all(|field| is_ordered(field.data_type())),
        _ => true,
    }
}

/// The one Arrow type that this crate uses for the Spark type that `data_type` holds.
pub(crate) fn canonical(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Date64 => Date32,
        Timestamp(_, Some(_)) => timestamp(),
        Timestamp(_, None) => LOCAL_TIMESTAMP,
        Duration(_) => DAY_TIME,
        Dictionary(_, values) => canonical(values),
        List(element) | LargeList(element) | FixedSizeList(element, _) => array(canonical(element.data_type())),
        Struct(fields) => structure(fields.iter().map(|field| (field.name(), canonical(field.data_type())))),
        other => entry_of(other).map_or_else(|| other.clone(), |(key, value)| map(canonical(key), canonical(value))),
    }
}

/// The name of a type, as Spark's `typeof` spells it.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let data_type = canonical(data_type);
    let name = match &data_type {
        Null => "void",
        Boolean => "boolean",
        Int8 => "tinyint",
        Int16 => "smallint",
        Int32 => "int",
        Int64 => "bigint",
        Float32 => "float",
        Float64 => "double",
        Utf8 => "string",
        Binary => "binary",
        Date32 => "date",
        Timestamp(_, Some(_)) => "timestamp",
        Timestamp(_, None) => "timestamp_ntz",
        Duration(_) => "interval day to second",
        Interval(IntervalUnit::YearMonth) => "interval year to month",
        Interval(_) => "interval",
        Struct(_) if is_variant(&data_type) => "variant",
        Struct(_) if let Some(units) = held_units(&data_type) => return format!("interval {}", units.name()),
        Time64(_) => "time(6)",
        Decimal128(precision, scale) | Decimal256(precision, scale) => return format!("decimal({precision},{scale})"),
        List(element) => return format!("array<{}>", type_name(element.data_type())),
        Struct(fields) => {
            let field = |field: &FieldRef| format!("{}:{}", quoted(field.name()), type_name(field.data_type()));
            return format!("struct<{}>", fields.iter().map(field).join(","));
        }
        other => match entry_of(other) {
            Some((key, value)) => return format!("map<{},{}>", type_name(key), type_name(value)),
            None => return other.to_string().to_lowercase(),
        },
    };
    name.to_owned()
}

/// Quotes a field's name where [`crate::parse_type`] could not read it back otherwise.
pub(crate) fn quoted(name: &str) -> String {
    let plain = name.chars().all(|c| c.is_alphanumeric() || c == '_') && name.starts_with(|c: char| !c.is_numeric());
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

/// Whether a part of a nested type passes a test. A held interval is one part.
pub(crate) fn has_part(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    let holds = |part: &DataType| test(part) || has_part(part, test);
    match data_type {
        DataType::List(part) | DataType::Map(part, _) => holds(part.data_type()),
        DataType::Struct(fields) => held_units(data_type).is_none() && fields.iter().any(|own| holds(own.data_type())),
        _ => false,
    }
}
