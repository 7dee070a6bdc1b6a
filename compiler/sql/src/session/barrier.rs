//! An operator that passes rows on, and nothing that is claimed about their values or their order.
//!
//! DataFusion leaves out a sort, or groups rows as they stream by, where it believes a column to be constant or in
//! order. It believes so wrongly of the side that an outer join pads with nulls, of a running `min` or `max`, and of a
//! join's rows. It also moves sorts below limits. A barrier stands in each of those places.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, JoinType, Statistics, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    self, Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, StatisticsArgs,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use crate::syntax::with_stack;

pub(super) fn with_barriers(plan: LogicalPlan, joins_by_sorting: bool) -> Result<LogicalPlan> {
    insert_barriers(plan, true, joins_by_sorting)
}

/// The plan's result, or a limit, may need the node's rows `in_order`. A sort below a barrier would be removed.
fn insert_barriers(node: LogicalPlan, in_order: bool, joins_by_sorting: bool) -> Result<LogicalPlan> {
    use LogicalPlan::{Join, Limit, Projection, Sort, SubqueryAlias, Window};
    if let Limit(limit) = &node
        && matches!(*limit.input, Projection(_) | SubqueryAlias(_))
    {
        // A sort is removed, too, if a projection below its limit leaves out a column that it sorts by.
        let limited =
            |input| Ok(Transformed::yes(Limit(logical_expr::Limit { input: Arc::new(input), ..limit.clone() })));
        return insert_barriers(
            LogicalPlan::clone(&limit.input).map_children(limited)?.data,
            in_order,
            joins_by_sorting,
        );
    }
    let inputs_in_order = matches!(node, Limit(_)) || in_order && matches!(node, Projection(_) | SubqueryAlias(_));
    let below = |input| with_stack(|| insert_barriers(input, inputs_in_order, joins_by_sorting)).map(Transformed::yes);
    Ok(match node.map_children(below)?.data {
        Join(mut join) => {
            if matches!(join.join_type, JoinType::Right | JoinType::Full) {
                join.left = Arc::new(barrier(join.left));
            }
            if matches!(join.join_type, JoinType::Left | JoinType::Full) {
                join.right = Arc::new(barrier(join.right));
            }
            if joins_by_sorting { barrier(Arc::new(Join(join))) } else { Join(join) }
        }
        sorted @ (Limit(_) | Sort(_)) if in_order => sorted,
        Window(mut window) => {
            // Its sort would be moved below a join, and the window then refused for want of it.
            window.input = Arc::new(barrier(window.input));
            barrier(Arc::new(Window(window)))
        }
        node @ (Limit(_) | Sort(_)) => barrier(Arc::new(node)),
        other => other,
    })
}

fn barrier(input: Arc<LogicalPlan>) -> LogicalPlan {
    LogicalPlan::Extension(Extension { node: Arc::new(Barrier(input)) })
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Barrier(Arc<LogicalPlan>);

impl UserDefinedLogicalNodeCore for Barrier {
    fn name(&self) -> &str {
        "Barrier"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Barrier")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(Arc::new(only(inputs)?)))
    }
}

fn only<T>(inputs: Vec<T>) -> Result<T> {
    inputs.into_iter().next().ok_or_else(|| internal_datafusion_err!("a barrier has no input"))
}

pub(super) struct BarrierPlanner;

#[async_trait]
impl ExtensionPlanner for BarrierPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        Ok(inputs.first().filter(|_| node.as_any().is::<Barrier>()).cloned().map(BarrierExec::over))
    }
}

#[derive(Debug)]
pub struct BarrierExec {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl BarrierExec {
    pub fn over(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let nothing_known = EquivalenceProperties::new(input.schema());
        let properties = Arc::new(PlanProperties::clone(input.properties()).with_eq_properties(nothing_known));
        Arc::new(Self { input, properties })
    }
}

impl DisplayAs for BarrierExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("BarrierExec")
    }
}

impl ExecutionPlan for BarrierExec {
    fn name(&self) -> &str {
        "BarrierExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        only(inputs).map(Self::over)
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, task)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        only(inputs.to_vec())
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }
}
