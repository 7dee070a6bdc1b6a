//! Counts, sums, extremes and collections, made from DataFusion's aggregates with Spark's types and errors.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::error::Result as Computed;
use datafusion::functions_aggregate::{array_agg, bit_and_or_xor as bits, count, first_last, min_max, sum};
use datafusion::functions_window::nth_value;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, Sort};
use datafusion::logical_expr::{AggregateUDF, Expr, Operator, lit};

use super::Form::Aggregate;
use super::arithmetic::{self, Operation};
use super::array::Elements;
use super::window::Over;
use super::{Call, Function, apply, interval, structure};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Compute, Nulls, nested};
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
    Function("min_by(value, order)", Aggregate(|call, group| extreme_by(call, group, false))),
    Function("max_by(value, order)", Aggregate(|call, group| extreme_by(call, group, true))),
    Function(
        "first or first_value or any_value(value, [boolean = false])",
        Aggregate(|call, group| end(call, group, true)),
    ),
    Function("last or last_value(value, [boolean = false])", Aggregate(|call, group| end(call, group, false))),
    Function("bit_and(integer)", Aggregate(|call, group| bitwise(call, group, bits::bit_and_udaf()))),
    Function("bit_or(integer)", Aggregate(|call, group| bitwise(call, group, bits::bit_or_udaf()))),
    Function("bit_xor(integer)", Aggregate(|call, group| bitwise(call, group, bits::bit_xor_udaf()))),
    Function("collect_list or array_agg(value)", Aggregate(|call, group| Ok(group.collect(call.args[0].clone())))),
    Function(
        "collect_set(value)",
        Aggregate(|call, group| Ok(Group { distinct: true, ..group }.collect(call.args[0].clone().ordered()?))),
    ),
    Function("listagg or string_agg(string, [string = '']) -> string?", Aggregate(listagg)),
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
            values.remove(0).expr
        } else {
            let whole = connect(Operator::And, values.iter().map(|value| value.expr.clone().is_not_null()));
            let row = structure::numbered(values);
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
                args.gather(&elements.values, |span: Option<Span>, places| {
                    let mut sorted = elements.sorted(span.unwrap_or(0..0));
                    sorted.dedup_by_key(|place| elements.key(*place));
                    places.extend(sorted.into_iter().map(Some));
                    Ok(())
                })
            })
        } else {
            Typed::kernel("collect_list", [all], returns, Nulls::Never, |args| {
                let present = nested::presence(&args.elements(0));
                args.gather(&args.elements(0), |span: Option<Span>, places| {
                    places.extend(span.unwrap_or(0..0).filter(|place| present(*place)).map(Some));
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
        value if matches!(value.data_type, Null | Utf8) => Ok(value.clone().cast(&Float64)),
        value if value.data_type == Boolean => Err(call.mistyped().help("write count_if(…), or cast it to int")),
        _ => Err(call.mistyped()),
    }
}

/// Aggregates intervals as a number of months or seconds.
fn of_intervals(call: &Call, aggregate: impl FnOnce(Call) -> Result<Typed>) -> Option<Result<Typed>> {
    let (units, widest) = (call.args[0].interval_units()?, crate::time::interval::Units::widest(&call.data_type(0))?);
    let counted = Call { name: call.name, args: vec![call.args[0].clone().with_units(None).cast(&Decimal128(20, 6))] };
    let units = if call.name.ends_with("sum") { units } else { widest };
    Some(aggregate(counted).and_then(|count| Ok(interval::cast_to(count, widest, false)?.with_units(Some(units)))))
}

fn sum(call: Call, group: &Group) -> Result<Typed> {
    if let Some(total) = of_intervals(&call, |call| sum(call, group)) {
        return total;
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
    if let Some(mean) = of_intervals(&call, |call| average(call, group.clone())) {
        return mean;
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

fn bitwise(call: Call, group: Group, function: Arc<AggregateUDF>) -> Result<Typed> {
    if group.slides() {
        return Err(SqlError::unsupported(format!("`{}` over a frame whose start moves", call.name)));
    }
    Ok(group.same(function, &call.args[0]))
}

fn flip(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn extreme_by(call: Call, group: Group, greatest: bool) -> Result<Typed> {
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
                span.max_by_key(|place| order.key(*place))
            } else {
                span.rev().min_by_key(|place| order.key(*place))
            })
        })
    }))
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

fn listagg(call: Call, group: Group) -> Result<Typed> {
    let [text, separator] = call.take();
    let separator = apply("coalesce", [separator, Typed::literal("")])?;
    separator.constant_text("the separator")?;
    let mut args =
        vec![structure::numbered([text].into_iter().chain(group.order.iter().map(|(key, _)| key.clone())).collect())];
    args[0] = group.collect(args[0].clone());
    args.push(separator);
    args.extend(
        group.order.iter().flat_map(|(_, sort)| [sort.asc, sort.nulls_first]).map(|flag| Typed::boolean(lit(flag))),
    );
    Ok(Typed::kernel("listagg", args, Utf8, Nulls::Maybe, join_in_order))
}

/// The arguments are structs of a text and its sort keys, the separator, and two flags for each key.
fn join_in_order(args: &Args) -> Computed<ArrayRef> {
    use datafusion::arrow::array::Array;
    let (rows, texts) = (args.elements(0), nested::field(&args.elements(0), 0)?);
    let keys = (1..args.len() / 2).map(|key| {
        Ok((
            Elements::new(nested::field(&rows, key)?)?,
            args.reader::<(bool, bool)>(2 * key)?(0).unwrap_or((true, true)),
        ))
    });
    let keys = keys.collect::<Computed<Vec<_>>>()?;
    args.map(|(span, separator): (Span, &str)| {
        let mut places: Vec<_> = span.filter(|place| texts.is_valid(*place)).collect();
        for (key, (ascending, nulls_first)) in keys.iter().rev() {
            places.sort_by(|a, b| if *ascending { key.key(*a).cmp(key.key(*b)) } else { key.key(*b).cmp(key.key(*a)) });
            places.sort_by_key(|place| key.is_null(*place) != *nulls_first);
        }
        let parts: Vec<_> = places.iter().map(|place| texts.as_string::<i32>().value(*place)).collect();
        (!parts.is_empty()).then(|| parts.join(separator))
    })
}
