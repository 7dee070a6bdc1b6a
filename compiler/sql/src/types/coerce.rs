//! Which types Spark's ANSI mode converts to which, and when.

use datafusion::arrow::datatypes::DataType::{self, *};

use super::{
    CALENDAR, DAY_TIME, YEAR_MONTH, array, entry_of, held_interval, held_units, is_datetime, is_interval, is_variant,
    map, structure,
};

/// The precision and scale of the decimal that holds every value of an exact numeric type.
pub fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    match data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((20, 0)),
        Decimal128(precision, scale) => Some((i32::from(*precision), i32::from(*scale))),
        _ => None,
    }
}

pub fn bounded(precision: i32, scale: i32) -> DataType {
    Decimal128(precision.clamp(1, 38) as u8, scale.clamp(0, 38) as i8)
}

/// The type of an arithmetic result. Past 38 digits it gives up decimal places, but keeps six.
pub fn adjusted(precision: i32, scale: i32) -> DataType {
    if precision <= 38 { bounded(precision, scale) } else { bounded(38, (38 - (precision - scale)).max(scale.min(6))) }
}

/// The type that values of both types become when they meet in a comparison, a `case` or a union.
pub fn common(left: &DataType, right: &DataType) -> Option<DataType> {
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if let (Some(left), Some(right)) = (held_units(left), held_units(right)) => {
            (left.data_type() == right.data_type()).then(|| held_interval(left.merge(right)))?
        }
        (Utf8, other) | (other, Utf8) => match other {
            _ if is_variant(other) => other.clone(),
            _ if other.is_integer() => Int64,
            _ if other.is_numeric() => Float64,
            _ if other.is_nested() || is_interval(other) => return None,
            _ => other.clone(),
        },
        _ if left.is_integer() && right.is_integer() => if digits(left) > digits(right) { left } else { right }.clone(),
        _ if left.is_numeric() && right.is_numeric() => match (digits(left), digits(right)) {
            (Some((p1, s1)), Some((p2, s2))) => {
                let whole = (p1 - s1).max(p2 - s2);
                bounded(whole + s1.max(s2), s1.max(s2).min(38 - whole))
            }
            _ => Float64,
        },
        (Date32, other @ Timestamp(..)) | (other @ Timestamp(..), Date32) => other.clone(),
        (Timestamp(..), Timestamp(..)) => super::timestamp(),
        (List(left), List(right)) => array(common(left.data_type(), right.data_type())?),
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let fields = left.iter().zip(right).map(|(left, right)| {
                let both = common(left.data_type(), right.data_type())?;
                left.name().eq_ignore_ascii_case(right.name()).then_some((left.name(), both))
            });
            structure(fields.collect::<Option<Vec<_>>>()?)
        }
        _ => {
            let ((key1, value1), (key2, value2)) = (entry_of(left)?, entry_of(right)?);
            map(common(key1, key2)?, common(value1, value2)?)
        }
    })
}

/// Whether `rule` holds for the parts of two nested types of one shape.
fn partwise(from: &DataType, to: &DataType, rule: fn(&DataType, &DataType) -> bool) -> bool {
    match (from, to) {
        (List(from), List(to)) | (Map(from, _), Map(to, _)) => rule(from.data_type(), to.data_type()),
        (Struct(left), Struct(right)) if is_variant(from) == is_variant(to) => {
            left.len() == right.len() && left.iter().zip(right).all(|(from, to)| rule(from.data_type(), to.data_type()))
        }
        _ => false,
    }
}

/// Whether ANSI store assignment puts a value of one type in a column of the other.
pub fn assignable(from: &DataType, to: &DataType) -> bool {
    from == to
        || *from == Null
        || (from.is_numeric() && to.is_numeric())
        || (*to == Utf8 && !from.is_nested())
        || (is_datetime(from) && is_datetime(to))
        || partwise(from, to, assignable)
}

/// Whether a function that takes `to` accepts `from`.
pub fn implicit(from: &DataType, to: &DataType) -> bool {
    assignable(from, to) || (*from == Utf8 && !to.is_nested())
}

/// Whether `cast` accepts the pair.
pub fn castable(from: &DataType, to: &DataType) -> bool {
    let exact = |data_type: &DataType| digits(data_type).is_some();
    let counted = |data_type: &DataType| *data_type == DAY_TIME || *data_type == YEAR_MONTH;
    match (from, to) {
        (_, Utf8) => true,
        (Utf8, _) if *to == CALENDAR || held_units(to).is_some() => true,
        _ if implicit(from, to) || is_variant(from) => true,
        (Struct(_) | Map(..), _) if is_variant(to) => false,
        _ if is_variant(to) => !is_interval(from),
        (Boolean | Timestamp(_, Some(_)), other) | (other, Boolean | Timestamp(_, Some(_))) => other.is_numeric(),
        _ => (exact(from) && counted(to)) || (counted(from) && exact(to)) || partwise(from, to, castable),
    }
}

/// Whether every value of `from` is a value of `to`, so that the cast cannot fail.
pub fn lossless(from: &DataType, to: &DataType) -> bool {
    match (digits(from), digits(to)) {
        (Some((p1, s1)), Some((p2, s2))) => s2 >= s1 && p2 - s2 >= p1 - s1 && (from.is_integer() || !to.is_integer()),
        _ => {
            from == to
                || *from == Null
                || *to == Utf8
                || (from.is_numeric() && *to == Float64)
                || (is_datetime(from) && is_datetime(to))
        }
    }
}
