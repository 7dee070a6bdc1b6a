//! Spread and correlation.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::*;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::error::Result as Computed;
use datafusion::functions_aggregate::{covariance, variance};
use datafusion::logical_expr::{AggregateUDF, Operator};

use super::Form::Aggregate;
use super::aggregate::Group;
use super::{Call, Function, apply};
use crate::error::Result;
use crate::kernel::{Args, Compute, Nulls};
use crate::typed::{Typed, choice, connect};

type Span = Range<usize>;

pub const FUNCTIONS: &[Function] = &[
    Function(
        "var_samp or variance(double) -> double?",
        Aggregate(|call, group| Ok(spread(&call.args[0], &group, true))),
    ),
    Function("var_pop(double) -> double?", Aggregate(|call, group| Ok(spread(&call.args[0], &group, false)))),
    Function(
        "stddev_samp or stddev or std(double) -> double?",
        Aggregate(|call, group| apply("sqrt", [spread(&call.args[0], &group, true)])),
    ),
    Function(
        "stddev_pop(double) -> double?",
        Aggregate(|call, group| apply("sqrt", [spread(&call.args[0], &group, false)])),
    ),
    Function(
        "skewness(double) -> double?",
        Aggregate(|call, group| Ok(of_all(call, &group, |args| moments(args, skewness)))),
    ),
    Function(
        "kurtosis(double) -> double?",
        Aggregate(|call, group| Ok(of_all(call, &group, |args| moments(args, kurtosis)))),
    ),
    Function(
        "covar_samp(double, double) -> double?",
        Aggregate(|call, group| Ok(Pairs::new(call, group)?.covariance(covariance::covar_samp_udaf()))),
    ),
    Function("covar_pop(double, double) -> double?", Aggregate(|call, group| Ok(Pairs::new(call, group)?.xy()))),
    Function("corr(double, double) -> double?", Aggregate(|call, group| Pairs::new(call, group)?.correlation())),
    Function("regr_count(double, double) -> bigint", Aggregate(|call, group| Ok(group.count(call.args)))),
    Function("regr_avgx(double, double) -> double?", Aggregate(|call, group| Pairs::new(call, group)?.mean(1))),
    Function("regr_avgy(double, double) -> double?", Aggregate(|call, group| Pairs::new(call, group)?.mean(0))),
    Function(
        "regr_sxx(double, double) -> double?",
        Aggregate(|call, group| Pairs::new(call, group)?.summed(|pairs| pairs.variance(1))),
    ),
    Function(
        "regr_syy(double, double) -> double?",
        Aggregate(|call, group| Pairs::new(call, group)?.summed(|pairs| pairs.variance(0))),
    ),
    Function(
        "regr_sxy(double, double) -> double?",
        Aggregate(|call, group| Pairs::new(call, group)?.summed(Pairs::xy)),
    ),
    Function("regr_slope(double, double) -> double?", Aggregate(|call, group| Pairs::new(call, group)?.slope())),
    Function(
        "regr_intercept(double, double) -> double?",
        Aggregate(|call, group| Pairs::new(call, group)?.intercept()),
    ),
    Function("regr_r2(double, double) -> double?", Aggregate(|call, group| Pairs::new(call, group)?.fit())),
];

fn spread(value: &Typed, group: &Group, sample: bool) -> Typed {
    if group.slides() || group.distinct {
        let call = Call { name: if sample { "var_samp" } else { "var_pop" }, args: vec![value.clone()] };
        let of_sample: Compute = |args| moments(args, |[n, m2, ..]| (n > 1.0).then(|| m2 / (n - 1.0)));
        return of_all(call, group, if sample { of_sample } else { |args| moments(args, |[n, m2, ..]| Some(m2 / n)) });
    }
    group.call(
        if sample { variance::var_samp_udaf() } else { variance::var_pop_udaf() },
        vec![value.expr.clone()],
        Float64,
    )
}

fn of_all(call: Call, group: &Group, compute: Compute) -> Typed {
    Typed::kernel(call.name, [group.collect(call.args[0].clone())], Float64, Nulls::Maybe, compute)
}

/// Gives `finish` the count, and the sums of the second, third and fourth powers of the distances from the mean.
fn moments(args: &Args, finish: fn([f64; 4]) -> Option<f64>) -> Computed<ArrayRef> {
    let elements = args.elements(0);
    args.map(|span: Span| {
        let values = &elements.as_primitive::<Float64Type>().values()[span];
        let (count, origin) = (values.len() as f64, *values.first()?);
        let mean = origin + values.iter().map(|value| value - origin).sum::<f64>() / count;
        let moment = |power| values.iter().map(|value| (value - mean).powi(power)).sum();
        finish([count, moment(2), moment(3), moment(4)])
    })
}

fn skewness([count, m2, m3, _]: [f64; 4]) -> Option<f64> {
    (m2 != 0.0).then(|| count.sqrt() * m3 / (m2 * m2 * m2).sqrt())
}

fn kurtosis([count, m2, _, m4]: [f64; 4]) -> Option<f64> {
    (m2 != 0.0).then(|| count * m4 / (m2 * m2) - 3.0)
}

/// A dependent value `y` and an independent `x`, each null wherever the other is.
struct Pairs {
    sides: [Typed; 2],
    group: Group,
}

impl Pairs {
    fn new(call: Call, group: Group) -> Result<Self> {
        let both = connect(Operator::And, call.args.iter().map(|arg| arg.expr.clone().is_not_null()));
        let [y, x] = call.take().map(|side| choice(vec![both.clone()], vec![side, Typed::null(&Null)]));
        Ok(Self { sides: [y?, x?], group })
    }

    fn covariance(&self, function: Arc<AggregateUDF>) -> Typed {
        self.group.call(function, self.sides.iter().map(|side| side.expr.clone()).collect(), Float64)
    }

    fn xy(&self) -> Typed {
        self.covariance(covariance::covar_pop_udaf())
    }

    fn variance(&self, side: usize) -> Typed {
        spread(&self.sides[side], &self.group, false)
    }

    fn mean(&self, side: usize) -> Result<Typed> {
        super::aggregate::average(Call { name: "avg", args: vec![self.sides[side].clone()] }, self.group.clone())
    }

    fn summed(&self, mean: fn(&Self) -> Typed) -> Result<Typed> {
        apply("*", [mean(self), self.group.count(vec![self.sides[0].clone()])])
    }

    fn correlation(&self) -> Result<Typed> {
        let single = apply("<", [self.group.count(vec![self.sides[0].clone()]), Typed::literal(2)])?;
        let scale = apply("sqrt", [apply("*", [self.variance(0), self.variance(1)])?])?;
        choice(vec![single.expr], vec![Typed::null(&Null), apply("try_divide", [self.xy(), scale])?])
    }

    fn slope(&self) -> Result<Typed> {
        apply("try_divide", [self.xy(), self.variance(1)])
    }

    fn intercept(&self) -> Result<Typed> {
        apply("-", [self.mean(0)?, apply("*", [self.slope()?, self.mean(1)?])?])
    }

    fn fit(&self) -> Result<Typed> {
        let flat = |side| apply("=", [self.variance(side), Typed::literal(0.0)]).map(|flat| flat.expr);
        let squared = apply("power", [self.correlation()?, Typed::literal(2.0)])?;
        choice(vec![flat(1)?, flat(0)?], vec![Typed::null(&Null), Typed::literal(1.0), squared])
    }
}
