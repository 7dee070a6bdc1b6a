//! Percentiles, the median and the mode.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::*;
use datafusion::arrow::datatypes::{Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result as Computed;

use super::Form::Aggregate;
use super::aggregate::Group;
use super::array::{self, Elements};
use super::{Call, Function, interval, structure};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Compute, Nulls, fault, nested};
use crate::typed::{Typed, choice};

type Span = Range<usize>;

pub const FUNCTIONS: &[Function] = &[
    Function(
        "median(value)",
        Aggregate(|call, group| exact_percentile(&group, &call.args[0], Typed::literal(0.5), continuous)),
    ),
    Function(
        "percentile(value, fraction, [integer])",
        Aggregate(|call, group| match &call.args[..] {
            [value, fraction, frequency] => weighted_percentile(&group, value, fraction, frequency),
            _ => exact_percentile(&group, &call.args[0], call.args[1].clone(), continuous),
        }),
    ),
    Function("percentile_cont(double)", Aggregate(|call, group| within_group(call, group, continuous))),
    Function("percentile_disc(double)", Aggregate(|call, group| within_group(call, group, discrete))),
    Function(
        "percentile_approx or approx_percentile(value, fraction, [accuracy])",
        Aggregate(|call, group| match call.data_type(0) {
            kind if kind.is_numeric() || kind.is_temporal() => {
                percentile(&group, &call.args[0], call.args[1].clone(), discrete)
            }
            _ => Err(call.mistyped()),
        }),
    ),
    Function("mode([value], [boolean])", Aggregate(mode)),
];

fn within_group(call: Call, group: Group, compute: Compute) -> Result<Typed> {
    let [(value, _)] = &group.order[..] else {
        return Err(SqlError::syntax(format!("`{}` needs `within group (order by …)`, with one key", call.name)));
    };
    exact_percentile(&group, value, call.args[0].clone(), compute)
}

/// Computes with doubles, which for intervals count months or microseconds.
fn over_doubles(value: &Typed, compute: impl FnOnce(Typed) -> Result<Typed>) -> Result<Typed> {
    match value.interval_units() {
        Some(_) => Ok(interval::from_double(compute(interval::as_double(value.clone()))?, value.data_type.clone())),
        None => compute(value.clone().implicit(&Float64)?),
    }
}

fn exact_percentile(group: &Group, value: &Typed, fractions: Typed, compute: Compute) -> Result<Typed> {
    for_each(fractions, |fraction| over_doubles(value, |value| Ok(one_percentile(group, &value, fraction, compute))))
}

fn percentile(group: &Group, value: &Typed, fractions: Typed, compute: Compute) -> Result<Typed> {
    for_each(fractions, |fraction| Ok(one_percentile(group, value, fraction, compute)))
}

/// One percentile, or an array of them for an array of fractions.
fn for_each(fractions: Typed, percentile: impl Fn(Typed) -> Result<Typed>) -> Result<Typed> {
    let at = |fraction: Option<ScalarValue>| match fraction.filter(|fraction| !fraction.is_null()) {
        Some(fraction) => percentile(Typed::literal(fraction).implicit(&Float64)?),
        None => Err(SqlError::mistyped("the fraction must be a constant")),
    };
    let Some(ScalarValue::List(list)) = fractions.constant().filter(|list| !list.is_null()) else {
        return at(fractions.constant());
    };
    let each = (0..list.value(0).len()).map(|index| at(ScalarValue::try_from_array(&list.value(0), index).ok()));
    let each = each.collect::<Result<Vec<_>>>()?;
    let has_no_rows = at(Some(0.0.into()))?.expr.is_null();
    choice(vec![has_no_rows], vec![Typed::null(&Null), array::of(each)?])
}

fn one_percentile(group: &Group, value: &Typed, fraction: Typed, compute: Compute) -> Typed {
    let ascending = Typed::literal(group.order.first().is_none_or(|(_, sort)| sort.asc));
    let name = if std::ptr::fn_addr_eq(compute, continuous as Compute) { "percentile_cont" } else { "percentile_disc" };
    let args = [group.collect(value.clone()), fraction, ascending];
    Typed::kernel(name, args, value.data_type.clone(), Nulls::Maybe, compute).with_units(value.units)
}

/// A percentile in which each value counts as often as its frequency says.
fn weighted_percentile(group: &Group, value: &Typed, fractions: &Typed, frequency: &Typed) -> Result<Typed> {
    for_each(fractions.clone(), |fraction| {
        over_doubles(value, |value| {
            let pairs = group.collect(structure::numbered(vec![value, frequency.clone().cast(&Int64)]));
            Ok(Typed::kernel("weighted_percentile", [pairs, fraction], Float64, Nulls::Maybe, weighted))
        })
    })
}

fn weighted(args: &Args) -> Computed<ArrayRef> {
    let (values, frequencies) = (nested::field(&args.elements(0), 0)?, nested::field(&args.elements(0), 1)?);
    let (elements, frequencies) = (Elements::new(values.clone())?, frequencies.as_primitive::<Int64Type>());
    args.map(|(span, fraction): (Span, f64)| {
        let (mut total, mut reached) = (0.0, Vec::new());
        for index in ranked(&elements, (span, fraction, true))?.into_iter().filter(|at| frequencies.is_valid(*at)) {
            if frequencies.value(index) < 0 {
                return Err(fault!("a percentile's frequency cannot be {}", frequencies.value(index)));
            }
            total += frequencies.value(index) as f64;
            reached.push((total, values.as_primitive::<Float64Type>().value(index)));
        }
        let value = |rank: f64| reached[reached.partition_point(|(count, _)| *count <= rank).min(reached.len() - 1)].1;
        Ok((total > 0.0).then(|| interpolated((total - 1.0) * fraction, value)))
    })
}

fn interpolated(position: f64, value_at: impl Fn(f64) -> f64) -> f64 {
    let (below, above) = (value_at(position.floor()), value_at(position.ceil()));
    if below == above { below } else { (position.ceil() - position) * below + position.fract() * above }
}

fn ranked(elements: &Elements, (span, fraction, ascending): (Span, f64, bool)) -> Computed<Vec<usize>> {
    if !(0.0..=1.0).contains(&fraction) {
        return Err(fault!("a percentile's fraction is from 0 to 1, not {fraction}"));
    }
    let mut indices = elements.sorted(span);
    if !ascending {
        indices.reverse();
    }
    Ok(indices)
}

fn continuous(args: &Args) -> Computed<ArrayRef> {
    let elements = Elements::new(args.elements(0))?;
    args.map(|input: (Span, f64, bool)| {
        let (fraction, indices) = (input.1, ranked(&elements, input)?);
        Computed::Ok((!indices.is_empty()).then(|| {
            let value = |rank: f64| elements.values.as_primitive::<Float64Type>().value(indices[rank as usize]);
            interpolated((indices.len() - 1) as f64 * fraction, value)
        }))
    })
}

fn discrete(args: &Args) -> Computed<ArrayRef> {
    let elements = Elements::new(args.elements(0))?;
    args.choose(&elements.values, |input: (Span, f64, bool)| {
        let (fraction, indices) = (input.1, ranked(&elements, input)?);
        Ok(indices.get(((indices.len() as f64 * fraction).ceil() as usize).saturating_sub(1)).copied())
    })
}

/// Of values that are equally frequent it gives the first in order, so that the answer is repeatable.
fn mode(call: Call, group: Group) -> Result<Typed> {
    let (value, ascending) = match (call.args.first(), &group.order[..]) {
        (Some(value), []) => (value.clone(), true),
        (None, [(value, sort)]) => (value.clone(), sort.asc),
        _ => return Err(SqlError::syntax("`mode` takes a value, or `within group (order by …)`")),
    };
    let args = [group.collect(value.clone().ordered()?), Typed::literal(0.0), Typed::literal(ascending)];
    Ok(Typed::kernel("mode", args, value.data_type, Nulls::Maybe, |args| {
        let elements = Elements::new(args.elements(0))?;
        args.choose(&elements.values, |input: (Span, f64, bool)| {
            let indices = ranked(&elements, input)?;
            let runs = indices.chunk_by(|a, b| elements.key(*a) == elements.key(*b));
            Ok(runs.rev().max_by_key(|run| run.len()).map(|run| run[0]))
        })
    })
    .with_units(value.units))
}
