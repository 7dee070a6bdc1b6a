//! Lets a join or a filter hand on only the columns that are read above it.
//!
//! DataFusion's own rule also moves what a projection or a join's condition computes below the condition that guards it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::{ProjectionExec, remove_unnecessary_projections};

#[derive(Debug)]
pub(super) struct NarrowOutputs;

impl PhysicalOptimizerRule for NarrowOutputs {
    fn name(&self) -> &str {
        "narrow_outputs"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        // A hash join takes on the choice of columns, and leaves what is computed above it.
        let may_move = |projection: &ProjectionExec| {
            projection.input().is::<HashJoinExec>() || projection.expr().iter().all(|value| value.expr.is::<Column>())
        };
        let narrowed = plan.transform_down(|node| match node.downcast_ref::<ProjectionExec>().is_some_and(may_move) {
            true => remove_unnecessary_projections(node),
            false => Ok(Transformed::no(node)),
        });
        Ok(narrowed?.data)
    }
}
