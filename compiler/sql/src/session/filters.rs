//! DataFusion's logical filter pushdown, kept from the conditions that it gets wrong.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use itertools::Itertools;

use super::terms;
use crate::typed::connect;

/// Each projection that a condition passes is written out in it, which can double it.
const MOST_TERMS: usize = 20_000;

#[derive(Debug)]
pub(super) struct PushDownFilters;

impl OptimizerRule for PushDownFilters {
    fn name(&self) -> &str {
        "push_down_filters"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Filter(mut filter) = plan else { return PushDownFilter::new().rewrite(plan, config) };
        // The rule would merge these itself, and go on with the result unseen.
        let mut conditions = split_conjunction_owned(filter.predicate);
        let is_merged = matches!(*filter.input, LogicalPlan::Filter(_));
        while let LogicalPlan::Filter(below) = &*filter.input {
            conditions.splice(..0, split_conjunction_owned(below.predicate.clone()));
            filter.input = Arc::clone(&below.input);
        }
        filter.predicate = connect(Operator::And, conditions.into_iter().map(column_first).unique());
        let stays = match &*filter.input {
            // A total has its one row even when a condition that reads no column has removed all of its input.
            LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
            LogicalPlan::Projection(_) => terms(&filter.predicate) > MOST_TERMS,
            _ => false,
        };
        let merged = Transformed::new_transformed(LogicalPlan::Filter(filter), is_merged);
        if stays { Ok(merged) } else { merged.transform_data(|filter| PushDownFilter::new().rewrite(filter, config)) }
    }
}

/// The rule keeps only the strictest of a column's comparisons with constants. It takes `1 = x` to contradict `x = 1`,
/// `1 <= x` to be as strict as `1 < x`, null to be the least value, and -0.0 to be less than 0.0.
fn column_first(condition: Expr) -> Expr {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let is_null = |value: &Expr| value.as_literal().is_some_and(ScalarValue::is_null);
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | Lt | LtEq | Gt | GtEq), right }) => match op.swap() {
            _ if is_null(&left) || is_null(&right) => lit(ScalarValue::Boolean(None)),
            Some(swapped) if left.as_literal().is_some() && right.as_literal().is_none() => {
                binary_expr(*right, swapped, unsigned_zero(*left))
            }
            _ => binary_expr(*left, op, unsigned_zero(*right)),
        },
        other => other,
    }
}

fn unsigned_zero(value: Expr) -> Expr {
    match value.as_literal() {
        Some(ScalarValue::Float32(Some(number))) => lit(number + 0.0),
        Some(ScalarValue::Float64(Some(number))) => lit(number + 0.0),
        _ => value,
    }
}
