//! Counts, sums, extremes and collections, made from DataFusion's aggregates with Spark's types and errors.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::{Float64Type, Int64Type};
use datafusion::error::Result as Computed;
use datafusion::functions_aggregate::{array_agg, bit_and_or_xor as bits, count, first_last, min_max, sum};
use datafusion::functions_window::nth_value;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, Sort};
use datafusion::logical_expr::{AggregateUDF, Expr, Operator};

use super::Form::Aggregate;
use super::arithmetic::{self, Operation};
use super::array::Elements;
use super::window::Over;
use super::{Call, Function, apply, interval, structure};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Compute, Nulls, nested};
use crate::time::interval::Units;
use crate::typed::{Typed, choice, connect};
use crate::types::{self, coerce};

type Span = Range<usize>;

pub const FUNCTIONS: &[Function] = &[
    Function("count(value, ...) -> bigint", Aggregate(|call, group| Ok(group.count(call.args)))),
    Function(
        "count_if(boolean) -> bigint",
        Aggregate(|call, group| Ok(group.count(vec![apply("nullif", [call.args[0].clone(), Typed::literal(false)])?]))),
    ),
    Function("sum(value)", Aggregate(|call, group| sum(call, &group))),
    Function("try_sum(value)", Aggregate(|call, group| sum(call, &group))),
    Function("avg or mean(value)", Aggregate(average)),
    Function("try_avg(value)", Aggregate(average)),
    Function("min(value)", Aggregate(|call, group| extreme(call, group, false))),
    Function("max(value)", Aggregate(|call, group| extreme(call, group, true))),
    Function("bool_and or every(boolean) -> boolean?", Aggregate(|call, group| extreme(call, group, false))),
    Function("bool_or or any or some(boolean) -> boolean?", Aggregate(|call, group| extreme(call, group, true))),
    Function("min_by(value, order, [int])", Aggregate(|call, group| extreme_by(call, group, false))),
    Function("max_by(value, order, [int])", Aggregate(|call, group| extreme_by(call, group, true))),
    Function(
        "first or first_value or any_value(value, [boolean = false])",
        Aggregate(|call, group| end(call, group, true)),
    ),
    Function("last or last_value(value, [boolean = false])", Aggregate(|call, group| end(call, group, false))),
    Function(
        "bit_and(integer)",
        Aggregate(|call, group| bitwise(call, group, bits::bit_and_udaf(), |args| folded(args, |a, b| a & b))),
    ),
    Function(
        "bit_or(integer)",
        Aggregate(|call, group| bitwise(call, group, bits::bit_or_udaf(), |args| folded(args, |a, b| a | b))),
    ),
    Function(
        "bit_xor(integer)",
        Aggregate(|call, group| bitwise(call, group, bits::bit_xor_udaf(), |args| folded(args, |a, b| a ^ b))),
    ),
    Function(
        "collect_list or array_agg(value)",
        Aggregate(|call, group| Ok(group.collect(call.args[0].clone().held()))),
    ),
    Function(
        "collect_set(value)",
        Aggregate(|call, group| Ok(Group { distinct: true, ..group }.collect(call.args[0].clone().ordered()?.held()))),
    ),
    Function(
        "collect_union(array)",
        Aggregate(|call, group| {
            let all = apply("flatten", [group.collect(call.args[0].clone())])?;
            ["array_compact", "array_distinct", "sort_array"].iter().try_fold(all, |all, step| apply(step, [all]))
        }),
    ),
    Function("listagg or string_agg(value, [separator = null])", Aggregate(super::listagg::plan)),
    Function(
        "approx_count_distinct(value, [error]) -> bigint",
        Aggregate(|call, group| Ok(Group { distinct: true, ..group }.count(vec![call.args[0].clone()]))),
    ),
    // The analyser answers these two, since they depend on the `group by`.
    Function("grouping(column) -> tinyint", Aggregate(|_, _| Err(outside_grouping_sets()))),
    Function("grouping_id([column], ...) -> bigint", Aggregate(|_, _| Err(outside_grouping_sets()))),
];

fn outside_grouping_sets() -> SqlError {
    SqlError::new(crate::ErrorKind::Grouping, "this needs `rollup`, `cube` or `grouping sets`")
}

/// What is written around an aggregate's arguments.
#[derive(Clone, Default)]
pub struct Group {
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub ignore_nulls: bool,
    /// `within group (order by …)`
    pub order: Vec<(Typed, Sort)>,
    pub over: Option<Over>,
}

impl Group {
    pub fn call(&self, function: Arc<AggregateUDF>, args: Vec<Expr>, returns: DataType) -> Typed {
        self.sorted(function, args, Vec::new(), returns)
    }

    fn sorted(&self, function: Arc<AggregateUDF>, args: Vec<Expr>, order: Vec<Sort>, returns: DataType) -> Typed {
        let filter = self.filter.clone().map(Box::new);
        let expr = match &self.over {
            Some(over) => {
                let mut function = Over { ignore_nulls: false, ..over.clone() }.function(function, args);
                function.params.filter = filter;
                function.into()
            }
            None => {
                let nulls = self.ignore_nulls.then_some(NullTreatment::IgnoreNulls);
                Expr::AggregateFunction(AggregateFunction::new_udf(function, args, self.distinct, filter, order, nulls))
            }
        };
        Typed::new(expr, returns)
    }

    fn same(&self, function: Arc<AggregateUDF>, value: &Typed) -> Typed {
        value.like(self.call(function, vec![value.expr.clone()], Null).expr)
    }

    /// The rows in which no value is null.
    pub fn count(&self, mut values: Vec<Typed>) -> Typed {
        if self.distinct && (self.over.is_some() || values[0].data_type.is_floating()) && values.len() == 1 {
            let set = self.collect(values.remove(0));
            return Typed::kernel("size", [set], Int64, Nulls::Passed, |args| args.map(|span: Span| span.len() as i64));
        }
        let counted = if values.len() == 1 {
            let value = values.remove(0);
            if self.distinct { value.with_one_zero() } else { value }.expr
        } else {
            let whole = connect(Operator::And, values.iter().map(|value| value.expr.clone().is_not_null()));
            let row = structure::numbered(values).with_one_zero();
            Expr::Case(datafusion::logical_expr::Case::new(None, vec![(whole.into(), row.expr.into())], None))
        };
        self.call(count::count_udaf(), vec![counted], Int64)
    }

    /// The values that are not null, as an array that is never null. Distinct values come in ascending order.
    pub fn collect(&self, value: Typed) -> Typed {
        let returns = types::array(value.data_type.clone());
        let plain =
            Self { ignore_nulls: false, distinct: self.distinct && !value.data_type.is_nested(), ..self.clone() };
        let all = plain.call(array_agg::array_agg_udaf(), vec![value.expr], Null);
        if self.distinct {
            Typed::kernel("collect_set", [all], returns, Nulls::Never, |args| {
                let elements = Elements::new(args.elements(0))?;
                args.gather(&elements.values, |span: Option<Span>, indices| {
                    let mut sorted = elements.sorted(span.unwrap_or(0..0));
                    sorted.dedup_by_key(|index| elements.key(*index));
                    indices.extend(sorted.into_iter().map(Some));
                    Ok(())
                })
            })
        } else {
            Typed::kernel("collect_list", [all], returns, Nulls::Never, |args| {
                let present = nested::presence(&args.elements(0));
                args.gather(&args.elements(0), |span: Option<Span>, indices| {
                    indices.extend(span.unwrap_or(0..0).filter(|index| present(*index)).map(Some));
                    Ok(())
                })
            })
        }
    }

    /// Whether rows leave the frame. DataFusion then subtracts them, which doubles do not survive exactly.
    pub fn slides(&self) -> bool {
        self.over.as_ref().is_some_and(|over| !over.frame.start_bound.is_unbounded())
    }
}

/// The sum in a type that cannot overflow.
fn total(value: Typed, group: &Group) -> Typed {
    let (wide, returns) = match value.data_type {
        Int8 | Int16 | Int32 => (Int64, Int64),
        Int64 => (Decimal128(20, 0), Decimal128(30, 0)),
        Decimal128(precision @ ..=28, scale) => (value.data_type.clone(), Decimal128(precision + 10, scale)),
        Decimal128(precision, scale) => (Decimal256(precision, scale), Decimal256(precision + 10, scale)),
        _ => (Float64, Float64),
    };
    if wide == Float64 && group.slides() {
        return Typed::kernel("sum", [group.collect(value.cast(&wide))], wide, Nulls::Maybe, |args| {
            let elements = args.elements(0);
            args.map(|span: Span| {
                elements.as_primitive::<Float64Type>().values()[span].iter().copied().reduce(|a, b| a + b)
            })
        });
    }
    let value = if let Decimal256(..) = wide {
        datafusion::logical_expr::cast(value.expr, wide)
    } else {
        value.cast(&wide).expr
    };
    group.call(sum::sum_udaf(), vec![value], returns)
}

fn summand(call: &Call) -> Result<Typed> {
    match &call.args[0] {
        value if value.data_type.is_numeric() => Ok(value.clone()),
        value if matches!(value.data_type, Null | Utf8 | Timestamp(_, Some(_))) => Ok(value.clone().cast(&Float64)),
        value if value.data_type == Boolean => Err(call.mistyped().help("write count_if(…), or cast it to int")),
        _ => Err(call.mistyped()),
    }
}

fn sum(call: Call, group: &Group) -> Result<Typed> {
    if let Some((units, widest)) = call.args[0].interval_units().zip(Units::widest(&call.data_type(0))) {
        // Intervals are summed as a number of months or seconds.
        let counted = call.args[0].clone().with_units(None).cast(&Decimal128(20, 6));
        let total = sum(Call { name: call.name, args: vec![counted] }, group)?;
        return Ok(interval::cast_to(total, widest, call.name == "try_sum")?.with_units(Some(units)));
    }
    let value = summand(&call)?;
    let returns = match value.data_type {
        Decimal128(precision, scale) => coerce::bounded(i32::from(precision) + 10, scale.into()),
        Float32 | Float64 => Float64,
        _ => Int64,
    };
    Ok(total(value, group).convert(&returns, call.name == "try_sum"))
}

pub fn average(call: Call, group: Group) -> Result<Typed> {
    if call.args[0].interval_units().is_some() {
        let name = if call.name == "try_avg" { "try_sum" } else { "sum" };
        return apply("/", [sum(Call { name, args: call.args.clone() }, &group)?, group.count(call.args)]);
    }
    let (value, lenient) = (summand(&call)?, call.name == "try_avg");
    let (value, sum, count, returns) = match value.data_type {
        Decimal128(precision, scale) => {
            let (precision, scale) = (i32::from(precision), i32::from(scale));
            (
                value,
                coerce::bounded(precision + 10, scale),
                Decimal128(20, 0),
                coerce::bounded(precision + 4, scale + 4),
            )
        }
        _ => (value, Float64, Float64, Float64),
    };
    let args = [total(value.clone(), &group).convert(&sum, lenient), group.count(vec![value]).cast(&count)];
    let name = if lenient { "try_divide" } else { "divide" };
    Ok(Typed::kernel(name, args, returns, Nulls::Passed, arithmetic::kernel(Operation::Divide)))
}

fn extreme(call: Call, group: Group, greatest: bool) -> Result<Typed> {
    let (value, group) = (call.args[0].clone().ordered()?, Group { distinct: false, ..group });
    let function = if greatest { min_max::max_udaf() } else { min_max::min_udaf() };
    if value.data_type.is_nested() {
        apply(if greatest { "array_max" } else { "array_min" }, [group.collect(value)])
    } else if value.data_type.is_floating() {
        // DataFusion does not rank NaN and the infinities as Spark does, so it is given integers that sort the same way.
        let rank: Compute =
            |args| args.map(|value: f64| flip(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64));
        let best = group.same(function, &Typed::kernel("float_rank", [value.clone()], Int64, Nulls::Passed, rank));
        Ok(Typed::kernel("ranked_float", [best], value.data_type, Nulls::Passed, |args| {
            args.map(|rank: i64| f64::from_bits(flip(rank) as u64))
        }))
    } else {
        Ok(group.same(function, &value))
    }
}

fn bitwise(call: Call, group: Group, function: Arc<AggregateUDF>, of_array: Compute) -> Result<Typed> {
    let [value] = call.take();
    // DataFusion can neither take rows out of these, nor merge their distinct values across threads.
    if group.slides() || group.distinct {
        let (returns, all) = (value.data_type.clone(), group.collect(value.cast(&Int64)));
        return Ok(Typed::kernel("fold_bits", [all, Typed::literal(function.name())], returns, Nulls::Maybe, of_array));
    }
    Ok(group.same(function, &value))
}

fn folded(args: &Args, merge: fn(i64, i64) -> i64) -> Computed<ArrayRef> {
    let elements = args.elements(0);
    args.map(|span: Span| elements.as_primitive::<Int64Type>().values()[span].iter().copied().reduce(merge))
}

fn flip(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn extreme_by(call: Call, group: Group, greatest: bool) -> Result<Typed> {
    if call.args.len() == 3 {
        return extremes_by(call, group, greatest);
    }
    let [value, order] = call.take();
    let ranked = order.clone().ordered()?.expr.is_not_null();
    if group.over.is_none() {
        let filter = Some(connect(Operator::And, group.filter.into_iter().chain([ranked])));
        let order = vec![Sort::new(order.expr, greatest, greatest)];
        let last = Group { filter, ..Group::default() }.sorted(
            first_last::last_value_udaf(),
            vec![value.expr.clone()],
            order,
            Null,
        );
        return Ok(value.like(last.expr));
    }
    let pairs =
        group.collect(choice(vec![ranked], vec![structure::numbered(vec![order, value.clone()]), Typed::null(&Null)])?);
    Ok(Typed::kernel("best_by", [pairs, Typed::literal(greatest)], value.data_type, Nulls::Maybe, |args| {
        let order = Elements::new(nested::field(&args.elements(0), 0)?)?;
        args.choose(&nested::field(&args.elements(0), 1)?, |(span, greatest): (Span, bool)| {
            Ok(if greatest {
                span.max_by_key(|index| order.key(*index))
            } else {
                span.rev().min_by_key(|index| order.key(*index))
            })
        })
    })
    .with_units(value.units))
}

fn end(call: Call, group: Group, first: bool) -> Result<Typed> {
    let [value, ignore_nulls] = call.take();
    let Some(datafusion::common::ScalarValue::Boolean(Some(ignore_nulls))) = ignore_nulls.constant() else {
        return Err(SqlError::mistyped("whether to ignore nulls must be `true` or `false`"));
    };
    let ignore_nulls = ignore_nulls || group.ignore_nulls;
    match &group.over {
        Some(_) if group.filter.is_some() => Err(SqlError::unsupported("`filter` on this window function")),
        Some(over) => {
            let function = if first { nth_value::first_value_udwf() } else { nth_value::last_value_udwf() };
            Ok(Over { ignore_nulls, ..over.clone() }.picking(function, &value, None))
        }
        None => {
            let function = if first { first_last::first_value_udaf() } else { first_last::last_value_udaf() };
            Ok(Group { ignore_nulls, distinct: false, ..group }.same(function, &value))
        }
    }
}

/// The values of the `count` greatest or least rows, from the extreme inward.
fn extremes_by(call: Call, group: Group, greatest: bool) -> Result<Typed> {
    let [value, order, count] = call.take();
    let count = Some(count.constant_int("the number of values")?).filter(|count| (1..=100_000).contains(count));
    let count = count.ok_or_else(|| SqlError::mistyped("the number of values is from 1 to 100000"))?;
    let value = value.held();
    let returns = types::array(value.data_type.clone());
    let pairs = group.collect(structure::numbered(vec![order.ordered()?, value]));
    let best = Typed::kernel(
        "best_by",
        [pairs, Typed::literal(greatest), Typed::literal(count)],
        returns,
        Nulls::Maybe,
        |args| {
            let order = Elements::new(nested::field(&args.elements(0), 0)?)?;
            let (lengths, indices) = args.chosen(|(span, greatest, count): (Span, bool, i64), indices| {
                indices.extend(order.sorted(span).into_iter().map(Some));
                if greatest {
                    indices.reverse();
                }
                indices.truncate(count as usize);
                Ok(())
            })?;
            let lengths: Vec<_> = lengths.into_iter().map(|length| length.filter(|length| *length > 0)).collect();
            nested::assemble(&args.returns, &lengths, nested::pick(&nested::field(&args.elements(0), 1)?, indices)?)
        },
    );
    Ok(best)
}
