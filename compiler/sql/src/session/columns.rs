//! Leaves out the columns that nothing reads, and keeps DataFusion's rule for that from leaving out more.
//!
//! DataFusion tracks which columns decide others, and gets that wrong above joins and generators. It would then drop
//! a `distinct`, or a key of a `group by`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Distinct, Expr, LogicalPlan, Projection};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

const PIN: &str = "_medal_pin";

#[derive(Debug)]
pub(super) struct GroupDistinctRows;

impl OptimizerRule for GroupDistinctRows {
    fn name(&self) -> &str {
        "group_distinct_rows"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Distinct(Distinct::All(input)) = plan else { return Ok(Transformed::no(plan)) };
        let keys = input.schema().columns().into_iter().map(Expr::Column).collect();
        Ok(Transformed::yes(LogicalPlan::Aggregate(Aggregate::try_new(input, keys, Vec::new())?)))
    }
}

#[derive(Debug)]
pub(super) struct PruneColumns;

impl OptimizerRule for PruneColumns {
    fn name(&self) -> &str {
        "prune_columns"
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let pinned = plan.transform_up(|node| match node {
            LogicalPlan::Aggregate(aggregate) => pin_keys(aggregate, config),
            other => Ok(Transformed::no(other)),
        })?;
        pinned.transform_data(|plan| OptimizeProjections::new().rewrite(plan, config))
    }
}

/// The rule drops no key if one of them has a name that its input lacks.
fn pin_keys(aggregate: Aggregate, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    let is_pinned = |key: &Expr| matches!(key, Expr::Alias(alias) if alias.name.starts_with(PIN));
    if aggregate.group_expr.first().is_none_or(is_pinned)
        || aggregate.input.schema().functional_dependencies().is_empty()
    {
        return Ok(Transformed::no(LogicalPlan::Aggregate(aggregate)));
    }
    let Aggregate { input, mut group_expr, aggr_expr, schema, .. } = aggregate;
    group_expr[0] = group_expr[0].clone().unalias().alias(config.alias_generator().next(PIN));
    let pinned = Aggregate::try_new(input, group_expr, aggr_expr)?;
    let renamed = pinned.schema.columns().into_iter().zip(schema.columns()).map(|(now, before)| match now == before {
        true => Expr::Column(now),
        false => Expr::Column(now).alias_qualified(before.relation, before.name),
    });
    let renamed = Projection::try_new(renamed.collect(), Arc::new(LogicalPlan::Aggregate(pinned)))?;
    Ok(Transformed::yes(LogicalPlan::Projection(renamed)))
}
