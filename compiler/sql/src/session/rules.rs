//! The optimiser's rules, each named here. A rule that a new DataFusion brings stays off until it is added.
//!
//! A rule belongs here only if the differential test exercises it, and plans are slower without it.

use std::sync::Arc;

use datafusion::config::OptimizerOptions;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::optimize_unions::OptimizeUnions;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::{Optimizer, OptimizerContext, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;

use super::columns::{GroupDistinctRows, PruneColumns};
use super::constants::FoldConstants;
use super::filters::PushDownFilters;
use super::join_keys::{ExtractJoinKeys, JoinOnKeys, with_null_safe_keys};
use super::projections::NarrowOutputs;
use super::subtotals::GroupBeforeSubtotals;

type Logical = Arc<dyn OptimizerRule + Send + Sync>;
type Physical = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    All,
    /// Only those without which a plan cannot run, or a join compares every pair of rows. No file is skipped either.
    /// It is slower, and a second opinion on the others.
    Essential,
}

impl Rules {
    pub(super) fn logical(self) -> Vec<Logical> {
        let (optional, essential) = (|rule: Logical| (self == Self::All).then_some(rule), Some::<Logical>);
        let rules = [
            optional(Arc::new(GroupBeforeSubtotals)),
            optional(Arc::new(OptimizeUnions::new())),
            essential(Arc::new(FoldConstants)),
            essential(Arc::new(GroupDistinctRows)),
            essential(Arc::new(ExtractJoinKeys)),
            optional(Arc::new(EliminateFilter::new())),
            essential(Arc::new(JoinOnKeys)),
            optional(Arc::new(EliminateOuterJoin::new())),
            essential(Arc::new(EliminateLimit::new())),
            optional(Arc::new(PushDownLimit::new())),
            essential(Arc::new(PushDownFilters)),
            optional(Arc::new(CommonSubexprEliminate::new())),
            essential(Arc::new(PruneColumns)),
        ];
        rules.into_iter().flatten().collect()
    }

    /// DataFusion's physical filter pushdown is not among them: it takes one table's `id` for another's. A scan is
    /// given its own conditions in the logical plan, where every column has its table's name.
    pub(super) fn physical(self, options: &OptimizerOptions) -> Vec<Physical> {
        let (optional, essential) = (|rule: Physical| (self == Self::All).then_some(rule), Some::<Physical>);
        let rules = [
            essential(Arc::new(OutputRequirements::new_add_mode())),
            essential(Arc::new(JoinSelection::new())),
            essential(Arc::new(EnsureRequirements::new())),
            optional(Arc::new(CombinePartialFinalAggregate::new())),
            essential(Arc::new(OutputRequirements::new_remove_mode())),
            // Under a sort-merge join it leaves the join's condition reading the wrong columns.
            optional(Arc::new(NarrowOutputs)).filter(|_| options.prefer_hash_join),
            essential(Arc::new(EnsureCooperative::new())),
            essential(Arc::new(SanityCheckPlan::new())),
        ];
        rules.into_iter().flatten().collect()
    }
}

/// The same rows, with each join's keys named, and each other condition as near to its tables as it can be.
pub fn place_conditions(plan: LogicalPlan) -> Result<LogicalPlan> {
    with_null_safe_keys(rewrite(
        plan,
        vec![Arc::new(ExtractJoinKeys), Arc::new(JoinOnKeys), Arc::new(PushDownFilters)],
    )?)
}

/// The same rows, with each scan reading only the columns that they depend on.
pub fn prune_columns(plan: LogicalPlan) -> Result<LogicalPlan> {
    rewrite(plan, vec![Arc::new(PruneColumns)])
}

fn rewrite(plan: LogicalPlan, rules: Vec<Logical>) -> Result<LogicalPlan> {
    Optimizer::with_rules(rules).optimize(plan, &OptimizerContext::new().with_max_passes(2), |_, _| {})
}
