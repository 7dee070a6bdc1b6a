//! Spark's ANSI casts.

pub(crate) mod number;
pub(crate) mod text;

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use datafusion::arrow::compute::{self, CastOptions};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::Decimal256Type;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

use crate::functions::{calendar, variant};
use crate::kernel::{Args, Input, Output, fault, nested};
use crate::time::{self, SECOND, parse};
use crate::typed::Typed;
use crate::types::{self, coerce, type_name};
use number::Rounding;

/// Casts as Spark does in ANSI mode. To `Utf8`, that gives Spark's text for each value.
pub fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    convert(values, to, false)
}

/// The expression that stores a value in a column of another type, if ANSI store assignment allows it.
///
/// A value that does not fit fails when the expression runs.
pub fn store_assignment(value: Expr, from: &DataType, to: &DataType) -> Option<Expr> {
    let allowed = coerce::assignable(&types::canonical(from), &types::canonical(to));
    allowed.then(|| Typed::new(value, from.clone()).cast(to).expr)
}

pub(crate) fn kernel(args: &Args) -> Result<ArrayRef> {
    convert(&args.array(0)?, &args.returns, args.lenient)
}

pub(crate) fn convert(values: &ArrayRef, to: &DataType, lenient: bool) -> Result<ArrayRef> {
    let from = values.data_type();
    let plain =
        |values, to| compute::cast_with_options(values, to, &CastOptions { safe: lenient, ..Default::default() });
    if from == to {
        return Ok(values.clone());
    } else if *from == Null {
        return Ok(new_null_array(to, values.len()));
    } else if *from != types::canonical(from) {
        return convert(&plain(values, &types::canonical(from))?, to, lenient);
    } else if !to.is_nested() && *to != types::canonical(to) {
        return Ok(plain(&convert(values, &types::canonical(to), lenient)?, to)?);
    }
    let cast = Cast(Args::new(vec![values.clone()], values.len(), to.clone(), lenient));
    match (from, to) {
        _ if types::is_variant(from) => variant::extract(values, to, lenient),
        (_, Utf8) => text::column(&cast.0),
        _ if !coerce::castable(from, &types::canonical(to)) => {
            Err(fault!("a {} cannot be cast to {}", type_name(from), type_name(to)))
        }
        _ if types::is_variant(to) => variant::wrap(values),
        (Utf8, _) if *to == types::CALENDAR => calendar::from_text(&cast.0),
        _ if let Some(units) = types::held_units(to) => {
            let amounts = if *from == Utf8 { values.clone() } else { nested::field(values, 0)? };
            let cast = Cast(Args::new(vec![amounts], values.len(), units.data_type(), lenient));
            let amounts = match from {
                Utf8 => cast.checked(|text: &str| time::interval::parse(text, units)),
                _ => cast.0.map(|amount: i64| units.truncated(amount)),
            };
            nested::wrapped(to, amounts?)
        }
        (Utf8, _) => cast.parsed(),
        (List(_) | Map(..) | Struct(_), _) => cast.partwise(),
        (Date32, _) => cast.checked(|days: i32| time::midnight(days).ok()),
        (Timestamp(..), Date32) => cast.0.map(time::day_of),
        (Timestamp(..), Timestamp(..)) => cast.0.map(|at: i64| at),
        (Timestamp(..), _) if to.is_integer() => cast.checked(|at: i64| narrowed(at.div_euclid(SECOND).into(), to)),
        (Timestamp(..), _) => cast.exact(6),
        (Boolean, _) => convert(&plain(values, &Int8)?, to, lenient),
        (Float32 | Float64, _) => cast.floating(),
        (Decimal256(..), Decimal128(precision, _)) => {
            let wide = values.as_primitive::<Decimal256Type>();
            cast.checked(|row: usize| {
                wide.value(row).to_i128().filter(|value| number::fits(*value, (*precision).into()))
            })
        }
        _ => match coerce::digits(from) {
            Some((_, scale)) if !types::is_interval(to) => cast.exact(scale),
            _ => Ok(plain(values, to)?),
        },
    }
}

/// The value, if the integer type holds it.
#[inline]
pub(crate) fn narrowed(value: i128, to: &DataType) -> Option<i64> {
    let bits = match to {
        Int8 => 7,
        Int16 => 15,
        Int32 | Date32 | Interval(_) => 31,
        _ => 63,
    };
    (value >> bits == 0 || value >> bits == -1).then_some(value as i64)
}

struct Cast(Args);

impl Cast {
    /// Converts each value, and names the first one that `convert` cannot.
    fn checked<'a, I: Input<'a>, O: Output>(&'a self, convert: impl Fn(I) -> Option<O>) -> Result<ArrayRef> {
        let read = self.0.reader(0)?;
        self.0.each(|row| match read(row).map(&convert) {
            Some(None) if !self.0.lenient => Err(self.failure(row)),
            value => Ok(value.flatten()),
        })
    }

    #[cold]
    fn failure(&self, row: usize) -> datafusion::error::DataFusionError {
        let (value, to) = (text::shown(self.0.raw(0).0, row), type_name(&self.0.returns));
        match self.0.data_type(0) {
            Utf8 => fault!("{value} cannot be cast to {to}; try_cast gives null instead"),
            _ => fault!("{value} does not fit in {to}"),
        }
    }

    fn parsed(&self) -> Result<ArrayRef> {
        match &self.0.returns {
            Boolean => self.checked(number::parse_boolean),
            Float32 => self.checked(|text: &str| number::parse_float::<f32>(text).map(f64::from)),
            Float64 => self.checked(number::parse_float::<f64>),
            Decimal128(precision, scale) => self.checked(|text: &str| {
                number::Digits::parse(text)?.at_scale(*scale).filter(|value| number::fits(*value, (*precision).into()))
            }),
            Date32 => self.checked(parse::date),
            Timestamp(_, Some(_)) => self.checked(parse::timestamp),
            Timestamp(_, None) => self.checked(parse::local_timestamp),
            Binary => self.0.map(str::as_bytes),
            to if to.is_integer() => self.checked(|text: &str| narrowed(number::trim(text).parse().ok()?, to)),
            to => self.checked(|text: &str| time::interval::parse(text, time::interval::Units::widest(to)?)),
        }
    }

    /// From an integer or a decimal with this scale.
    fn exact(&self, scale: i32) -> Result<ArrayRef> {
        let wide;
        let this = if matches!(self.0.data_type(0), Timestamp(..)) {
            let micros = compute::cast(self.0.raw(0).0, &Int64)?;
            wide = Cast(Args::new(vec![micros], self.0.rows, self.0.returns.clone(), self.0.lenient));
            &wide
        } else {
            self
        };
        match &this.0.returns {
            Boolean => this.0.map(|value: i128| value != 0),
            Float32 | Float64 => this.0.map(|value: i128| number::decimal_to_double(value, scale)),
            Decimal128(precision, places) => {
                let (precision, places) = (i32::from(*precision), i32::from(*places) - scale);
                this.checked(|value: i128| {
                    number::rescale(value, places, Rounding::HalfUp).filter(|value| number::fits(*value, precision))
                })
            }
            to => {
                let places = if to.is_integer() { -scale } else { 6 - scale };
                this.checked(|value: i128| narrowed(number::rescale(value, places, Rounding::Down)?, to))
            }
        }
    }

    fn floating(&self) -> Result<ArrayRef> {
        let whole = |value: f64, to| if value.is_finite() { narrowed(value as i128, to) } else { None };
        match &self.0.returns {
            Boolean => self.0.map(|value: f64| value != 0.0),
            Float32 | Float64 => self.0.map(|value: f64| value),
            // No decimal stands for NaN or infinity, and Spark gives null for them even in ANSI mode.
            Decimal128(precision, scale) => self.checked(|value: f64| match number::double_to_decimal(value, *scale) {
                _ if !value.is_finite() => Some(None),
                decimal => decimal.filter(|decimal| number::fits(*decimal, (*precision).into())).map(Some),
            }),
            to @ Timestamp(..) => self.checked(|seconds: f64| whole(seconds * 1e6, to)),
            // The largest bigint is no double, and Spark takes the double that is nearest to it.
            Int64 => self.checked(|value: f64| whole(value, &Int64).or((value == i64::MAX as f64).then_some(i64::MAX))),
            to => self.checked(|value: f64| whole(value, to)),
        }
    }

    fn partwise(&self) -> Result<ArrayRef> {
        let Args { returns, lenient, rows, .. } = &self.0;
        let values = self.0.raw(0).0;
        let parts = |values: &ArrayRef, to: &DataType| {
            let Struct(fields) = to else { return convert(values, to, *lenient) };
            let columns = fields
                .iter()
                .enumerate()
                .map(|(index, field)| convert(&nested::field(values, index)?, field.data_type(), *lenient));
            nested::structs(to, columns.collect::<Result<_>>()?, values.nulls().cloned(), values.len())
        };
        let (List(element) | Map(element, _)) = returns else { return parts(values, returns) };
        let (lengths, places) = self.0.chosen(|range: Range<usize>, places| {
            places.extend(range.map(Some));
            Ok(())
        })?;
        let elements = nested::pick(&self.0.elements(0), places)?;
        let elements = if matches!(returns, Map(..)) {
            parts(&elements, element.data_type())
        } else {
            convert(&elements, element.data_type(), *lenient)
        }?;
        let cast = nested::assemble(returns, &lengths[..*rows], elements)?;
        // The caller may name an array's element field in its own way.
        Ok(if cast.data_type() == returns { cast } else { compute::cast(&cast, returns)? })
    }
}
