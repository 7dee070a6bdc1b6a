//! Where few rows are joined to a large table, finds them first, so that the table is read for their keys alone.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{ExprSchemable, Join, JoinType, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::Expr;
use futures::future::{BoxFuture, FutureExt, try_join_all};
use itertools::Itertools;
use medal_common::Result;
use medal_incremental::is_plain;
use medal_table::{KeySet, Snapshot, column, memory_plan};

use super::models::Gold;

/// How many rows the plan reads, besides those that a set of keys picks out.
fn rows_read(node: &LogicalPlan) -> usize {
    match node {
        LogicalPlan::Filter(filter)
            if split_conjunction(&filter.predicate).into_iter().any(|part| KeySet::in_condition(part).is_some()) =>
        {
            0
        }
        LogicalPlan::TableScan(scan) => {
            let provider = source_as_provider(&scan.source).ok();
            provider.and_then(|table| Some(table.downcast_ref::<Snapshot>()?.rows())).unwrap_or(0)
        }
        _ => node.inputs().into_iter().map(rows_read).sum(),
    }
}

/// Whether rows of that side which match none of the other's leave no trace in the join's.
fn needs_a_match(join: &Join, is_left: bool) -> bool {
    match join.join_type {
        _ if join.null_aware => false,
        JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi => true,
        JoinType::Left | JoinType::LeftAnti | JoinType::LeftMark => !is_left,
        JoinType::Right | JoinType::RightAnti | JoinType::RightMark => is_left,
        JoinType::Full => false,
    }
}

impl Gold {
    /// The plan's rows. `None` if they are not few.
    pub(super) async fn collect_narrowed(&self, plan: LogicalPlan) -> Result<Option<RecordBatch>> {
        self.engine.collect_if_few(&self.narrowed(plan).await?).await
    }

    /// The columns of all these plans' rows. `None` if they are not few, or there is no plan.
    pub(super) async fn collect_together(&self, plans: Vec<LogicalPlan>) -> Result<Option<Vec<ArrayRef>>> {
        let parts = try_join_all(plans.into_iter().map(|plan| self.collect_narrowed(plan))).await?;
        let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let values = |index| concat(&parts.iter().map(|part| part.column(index).as_ref()).collect_vec());
        Ok(parts.first().map(|first| (0..first.num_columns()).map(values).try_collect()).transpose()?)
    }

    /// A plan for the same rows.
    pub(super) async fn narrowed(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let can_narrow =
            |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::Join(join) if self.large_side(join).is_some()));
        // Only the columns that are used may be read ahead.
        if plan.exists(can_narrow)? { self.narrow_joins(medal_sql::prune_columns(plan)?).await } else { Ok(plan) }
    }

    /// Whether it is the left one, where one side reads much and the other little.
    fn large_side(&self, join: &Join) -> Option<bool> {
        let [left, right] = [&join.left, &join.right].map(|side| rows_read(side) > self.engine.file_rows);
        (left != right && needs_a_match(join, left) && !join.on.is_empty()).then_some(left)
    }

    fn narrow_joins(&self, node: LogicalPlan) -> BoxFuture<'_, Result<LogicalPlan>> {
        async move {
            if matches!(node, LogicalPlan::RecursiveQuery(_)) || rows_read(&node) <= self.engine.file_rows {
                return Ok(node);
            }
            let mut inputs = Vec::new();
            for input in node.inputs().into_iter().cloned().collect_vec() {
                inputs.push(self.narrow_joins(input).await?);
            }
            let mut inputs = inputs.into_iter();
            match node.map_children(|own| Ok(Transformed::yes(inputs.next().unwrap_or(own))))?.data {
                LogicalPlan::Join(join) => self.narrow_join(join).await.map(LogicalPlan::Join),
                other => Ok(other),
            }
        }
        .boxed()
    }

    async fn narrow_join(&self, join: Join) -> Result<Join> {
        let Some(is_left) = self.large_side(&join) else { return Ok(join) };
        let (large, small) = if is_left { (&join.left, &join.right) } else { (&join.right, &join.left) };
        let is_usable = |(own, other): &(Expr, Expr)| {
            let types = own.get_type(large.schema()).ok().zip(other.get_type(small.schema()).ok());
            own.try_as_col().is_some() && types.is_some_and(|(own, other)| own == other && is_plain(&own))
        };
        let pairs = join.on.iter().cloned().map(|(left, right)| if is_left { (left, right) } else { (right, left) });
        let (own_keys, other_keys): (Vec<Expr>, Vec<Expr>) = pairs.filter(is_usable).unzip();
        if own_keys.is_empty() {
            return Ok(join);
        }
        let (names, name) = (small.schema().columns(), |index: usize| format!("_medal_ahead_{index}"));
        let values = names.iter().cloned().map(Expr::Column).chain(other_keys);
        let ahead = LogicalPlanBuilder::from(Arc::clone(small))
            .project(values.enumerate().map(|(index, value)| value.alias(name(index))))?;
        let Some(rows) = self.engine.collect_if_few(&ahead.build()?).await? else { return Ok(join) };

        let keys = KeySet::new(rows.columns()[names.len()..].to_vec())?;
        let restored = names
            .into_iter()
            .enumerate()
            .map(|(index, own)| column(&name(index)).alias_qualified(own.relation, own.name));
        let small = Arc::new(memory_plan(rows)?.project(restored)?.build()?);
        let large = Arc::new(LogicalPlanBuilder::from(Arc::clone(large)).filter(keys.holds(own_keys))?.build()?);
        let (left, right) = if is_left { (large, small) } else { (small, large) };
        Ok(Join { left, right, ..join })
    }
}
