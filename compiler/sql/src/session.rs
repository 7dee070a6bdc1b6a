//! The DataFusion session on which plans give Spark's answers.

mod barrier;
mod columns;
mod constants;
mod filters;
mod join_keys;
mod projections;
mod rules;
mod short_circuit;
mod subtotals;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use crate::operators::{self, InMemoryOperators, OperatorPlanner};

pub use barrier::BarrierExec;
pub use rules::{Rules, place_conditions, prune_columns};
pub(crate) use short_circuit::{may_fail, short_circuit};

/// A session that runs the plans of [`crate::plan_query`], and plans built by hand around them.
pub fn session_state(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionState {
    Rules::All.session_state(config, runtime)
}

impl Rules {
    /// As [`session_state`], with only these rules.
    pub fn session_state(self, mut config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionState {
        let options = config.options_mut();
        options.execution.parquet.schema_force_view_types = false;
        options.execution.parquet.pruning = self == Self::All;
        // A `case` is often known not to be null before it is compiled, and not after.
        options.execution.skip_physical_aggregate_schema_check = true;
        // These find a column by its name alone, and wait for partitions that nothing may be reading.
        let optimizer = &mut options.optimizer;
        optimizer.enable_dynamic_filter_pushdown = false;
        optimizer.enable_join_dynamic_filter_pushdown = false;
        optimizer.enable_topk_dynamic_filter_pushdown = false;
        optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        SessionStateBuilder::new()
            .with_optimizer_rules(self.logical())
            .with_physical_optimizer_rules(self.physical(optimizer))
            .with_config(config)
            .with_runtime_env(runtime)
            .with_file_formats(SessionStateDefaults::default_file_formats())
            .with_query_planner(Arc::new(Planner))
            .build()
    }
}

/// Makes the rewrites that have to follow the optimiser, which would undo them or be misled by them.
#[derive(Debug)]
struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let mut plan = join_keys::with_null_safe_keys(plan.clone())?;
        if session.config().get_extension::<InMemoryOperators>().is_some() {
            plan = operators::mark(plan)?;
        }
        let plan = short_circuit::guard(plan)?;
        let plan = barrier::with_barriers(plan, !session.config_options().optimizer.prefer_hash_join)?;
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![
            Arc::new(barrier::BarrierPlanner),
            Arc::new(OperatorPlanner),
        ]);
        planner.create_physical_plan(&plan, session).await
    }
}

fn terms(expr: &Expr) -> usize {
    let mut terms = 0;
    let _ = expr.apply(|_| {
        terms += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    terms
}
