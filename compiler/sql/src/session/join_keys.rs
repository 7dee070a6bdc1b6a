//! Finds a join's keys in its condition.
//!
//! A DataFusion join has one rule for nulls in all its keys. Its optimiser merges joins, and adds keys to them, without
//! looking at that rule, and rows would be lost or made up. So `<=>` stays in the condition until the optimiser is done.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerContext, OptimizerRule};
use itertools::Itertools;

use super::may_fail;

/// Takes only the keys that are compared with `=`.
#[derive(Debug)]
pub(super) struct ExtractJoinKeys;

impl OptimizerRule for ExtractJoinKeys {
    fn name(&self) -> &str {
        "extract_join_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let stated = hold_back(plan).transform_data(|plan| Ok(with_implied_keys(plan)))?;
        let extracted = stated.transform_data(|plan| ExtractEquijoinPredicate.rewrite(plan, config))?;
        extracted.transform_data(|plan| Ok(hold_back(plan)))
    }
}

/// A join with no key compares every pair of rows. `(a.k = b.k and …) or (a.k = b.k and …)` implies one.
fn with_implied_keys(plan: LogicalPlan) -> Transformed<LogicalPlan> {
    let LogicalPlan::Join(mut join) = plan else { return Transformed::no(plan) };
    let conditions = join.filter.iter().filter(|_| join.on.is_empty()).flat_map(split_conjunction).collect_vec();
    let in_every_branch = |condition: &&Expr| {
        let branches = split_binary(condition, Operator::Or).into_iter().map(split_conjunction).collect_vec();
        let shared = branches[0].iter().copied().filter(|part| branches.iter().all(|other| other.contains(part)));
        keys_among(shared.collect()).into_iter().filter(|part| !conditions.contains(part)).cloned().collect_vec()
    };
    let implied = conditions.iter().flat_map(in_every_branch).reduce(Expr::and);
    let is_new = implied.is_some();
    join.filter = implied.into_iter().chain(join.filter.take()).reduce(Expr::and);
    Transformed::new_transformed(LogicalPlan::Join(join), is_new)
}

/// A key that can fail is taken only if there is no other, and then with the conditions before it, which may guard it.
fn keys_among(mut parts: Vec<&Expr>) -> Vec<&Expr> {
    let is_key = |part: &&Expr| match part {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            left.any_column_refs() && right.any_column_refs()
        }
        _ => false,
    };
    let safe = parts.iter().copied().filter(|part| is_key(part) && !may_fail(part)).collect_vec();
    parts.truncate(parts.iter().position(is_key).map_or(0, |first| first + 1));
    if safe.is_empty() { parts } else { safe }
}

/// Orders inner joins so that each has a key, which makes `from a, b, c where …` feasible.
#[derive(Debug)]
pub(super) struct JoinOnKeys;

impl OptimizerRule for JoinOnKeys {
    fn name(&self) -> &str {
        "join_on_keys"
    }

    /// A key such as `a.n + b.n = c.n` may fit no join of the new order, and DataFusion's rule would then drop it.
    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let is_wide = |(left, right): &mut (Expr, Expr)| left.column_refs().len() > 1 || right.column_refs().len() > 1;
        let held = plan.transform_up(|node| match node {
            LogicalPlan::Join(mut join) if join.join_type == JoinType::Inner => {
                let wide = join.on.extract_if(.., is_wide).map(|(left, right)| left.eq(right)).reduce(Expr::and);
                let is_held = wide.is_some();
                join.filter = wide.into_iter().chain(join.filter.take()).reduce(Expr::and);
                Ok(Transformed::new_transformed(LogicalPlan::Join(join), is_held))
            }
            other => Ok(Transformed::no(other)),
        })?;
        held.transform_data(|plan| EliminateCrossJoin::new().rewrite(plan, config))
    }
}

fn hold_back(plan: LogicalPlan) -> Transformed<LogicalPlan> {
    match plan {
        LogicalPlan::Join(mut join) if join.null_equality == NullEquality::NullEqualsNull => {
            let keys = join.on.drain(..).map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
            join.filter = keys.chain(join.filter.take()).reduce(Expr::and);
            join.null_equality = NullEquality::NullEqualsNothing;
            Transformed::yes(LogicalPlan::Join(join))
        }
        other => Transformed::no(other),
    }
}

/// Lets a join hash the keys that were held back: those with `<=>` only if it has no others.
pub(super) fn with_null_safe_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let context = OptimizerContext::new();
    let extract = |node| hold_back(node).transform_data(|node| ExtractEquijoinPredicate.rewrite(node, &context));
    Ok(plan.transform_up(extract)?.data)
}
