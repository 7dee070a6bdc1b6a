//! Works subtotals out from the finest groups, where each row would otherwise be counted once for every grouping set.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::logical_expr::{Aggregate, Case, Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use itertools::Itertools;

#[derive(Debug)]
pub(super) struct GroupBeforeSubtotals;

impl OptimizerRule for GroupBeforeSubtotals {
    fn name(&self) -> &str {
        "group_before_subtotals"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        Ok(in_two_steps(aggregate, config)?.map_or(Transformed::no(plan), Transformed::yes))
    }
}

/// The analyser joins the rows to the numbers of the sets, and groups by `case when <the set has it> then <key> end`.
fn in_two_steps(aggregate: &Aggregate, config: &dyn OptimizerConfig) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Join(Join { left: rows, right: sets, on, filter: None, join_type: JoinType::Inner, .. }) =
        &*aggregate.input
    else {
        return Ok(None);
    };
    let are_sets =
        matches!(&**sets, LogicalPlan::Projection(numbers) if matches!(*numbers.input, LogicalPlan::Values(_)));
    if !are_sets || !on.is_empty() || is_grouped_already(rows) {
        return Ok(None);
    }
    let is_of = |side: &LogicalPlan, value: &Expr| {
        !value.is_volatile() && value.column_refs().iter().all(|column| side.schema().has_column(column))
    };
    let fresh = || config.alias_generator().next(FINEST);
    let named = |name: &str| Expr::Column(Column::new_unqualified(name));
    let (mut keys, mut groups) = (Vec::new(), Vec::new());
    for group in aggregate.group_expr.iter().cloned().map(Expr::unalias) {
        groups.push(match group {
            of_set if is_of(sets, &of_set) => of_set,
            Expr::Case(Case { expr: None, when_then_expr, else_expr: None }) => match &when_then_expr[..] {
                [(is_held, key)] if is_held.any_column_refs() && is_of(sets, is_held) && is_of(rows, key) => {
                    let name = fresh();
                    keys.push(key.clone().alias(&name));
                    Expr::Case(Case::new(None, vec![(is_held.clone(), named(&name).into())], None))
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        });
    }
    let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
    for (call, field) in aggregate.aggr_expr.iter().zip(&aggregate.schema.fields()[groups.len()..]) {
        let (call, name) = (call.clone().unalias(), fresh());
        let Expr::AggregateFunction(own) = &call else { return Ok(None) };
        let is_exact = matches!(field.data_type(), DataType::Int64 | DataType::Decimal128(..));
        seconds.push(match own.func.name() {
            _ if own.params.distinct || !is_of(rows, &call) => return Ok(None),
            "sum" | "count" if is_exact => sum(named(&name)),
            "min" if !field.data_type().is_nested() => min(named(&name)),
            "max" if !field.data_type().is_nested() => max(named(&name)),
            _ => return Ok(None),
        });
        firsts.push(call.alias(name));
    }
    // With no key, the first step would give a row where there is none.
    if keys.is_empty() {
        return Ok(None);
    }
    let finest = LogicalPlan::Aggregate(Aggregate::try_new(Arc::clone(rows), keys, firsts)?);
    let repeated = LogicalPlanBuilder::from(finest).cross_join(LogicalPlan::clone(sets))?.build()?;
    let aliased = |values: Vec<Expr>| values.into_iter().map(|value| value.alias(fresh())).collect_vec();
    let totals = Aggregate::try_new(Arc::new(repeated), aliased(groups), aliased(seconds))?;
    let restored = totals.schema.columns().into_iter().zip(aggregate.schema.iter()).map(|(value, (table, field))| {
        cast(Expr::Column(value), field.data_type().clone()).alias_qualified(table.cloned(), field.name())
    });
    let restored = restored.collect_vec();
    LogicalPlanBuilder::from(LogicalPlan::Aggregate(totals)).project(restored)?.build().map(Some)
}

const FINEST: &str = "_medal_finest";

fn is_grouped_already(rows: &LogicalPlan) -> bool {
    rows.schema().fields().iter().any(|field| field.name().starts_with(FINEST))
}
