//! The DataFusion session on which plans give Spark's answers.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use crate::typed::connect;

/// A session that runs the plans of [`crate::plan_query`], and plans built by hand around them.
pub fn session_state(mut config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionState {
    let options = config.options_mut();
    options.execution.parquet.schema_force_view_types = false;
    // A `case` is often known not to be null before it is compiled, and not after.
    options.execution.skip_physical_aggregate_schema_check = true;
    // DataFusion fails on a limit over groups whose input happens to be sorted.
    options.optimizer.enable_distinct_aggregation_soft_limit = false;
    let mut rules = Optimizer::new().rules;
    let extraction = rules.iter().position(|rule| rule.name() == ExtractEquijoinPredicate.name());
    rules.insert(extraction.map_or(0, |position| position + 1), Arc::new(HoldNullSafeKeys));
    SessionStateBuilder::new()
        .with_optimizer_rules(rules)
        .with_config(config)
        .with_runtime_env(runtime)
        .with_file_formats(SessionStateDefaults::default_file_formats())
        .with_query_planner(Arc::new(ShortCircuit))
        .build()
}

/// Keeps the `<=>` keys of an inner join in its condition until the optimiser is done.
///
/// A DataFusion join has one rule for nulls in all its keys, and its optimiser merges inner joins, and adds keys to
/// them, without looking at that rule. Rows would be lost or made up.
#[derive(Debug)]
struct HoldNullSafeKeys;

impl OptimizerRule for HoldNullSafeKeys {
    fn name(&self) -> &str {
        "hold_null_safe_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Join(mut join) = plan else { return Ok(Transformed::no(plan)) };
        let held = join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNull;
        if held {
            let keys = join.on.drain(..).map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
            join.filter = keys.chain(join.filter.take()).reduce(Expr::and);
            join.null_equality = NullEquality::NullEqualsNothing;
        }
        Ok(Transformed::new_transformed(LogicalPlan::Join(join), held))
    }
}

/// Makes `b <> 0 and a / b > 1` safe, as it is in Spark. DataFusion would evaluate both sides for every row.
///
/// This comes after the optimiser, which both merges conditions and needs to see them as they are.
#[derive(Debug)]
struct ShortCircuit;

#[async_trait]
impl QueryPlanner for ShortCircuit {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let context = OptimizerContext::new();
        let guarded = plan.clone().transform_up(|node| {
            if let LogicalPlan::TableScan(_) = node {
                return Ok(Transformed::no(node));
            }
            // The keys that were held back can now be hashed.
            let node = ExtractEquijoinPredicate.rewrite(node, &context)?.data;
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                if !expr.exists(|part| Ok(needs_guard(part)))? {
                    return Ok(Transformed::no(expr));
                }
                let name = names.save(&expr);
                Ok(Transformed::yes(name.restore(short_circuit(expr)?)))
            })
        })?;
        DefaultPhysicalPlanner::default().create_physical_plan(&guarded.data, session).await
    }
}

pub(crate) fn may_fail(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::ScalarFunction(_)))).unwrap_or(true)
}

fn needs_guard(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. })) && may_fail(expr)
}

pub(crate) fn short_circuit(expr: Expr) -> Result<Expr> {
    let guard = needs_guard(&expr);
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) if guard => {
            // The optimiser may have put a view's own filter after the conditions that rely on it.
            let (risky, safe): (Vec<_>, Vec<_>) = split_conjunction_owned(expr).into_iter().partition(may_fail);
            let safe = (!safe.is_empty()).then(|| Ok(connect(Operator::And, safe)));
            let conditions =
                safe.into_iter().chain(risky.into_iter().map(short_circuit)).collect::<Result<Vec<_>>>()?;
            Ok(in_turn(Operator::And, conditions))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) if guard => {
            let conditions = datafusion::logical_expr::utils::split_binary_owned(left.or(*right), Operator::Or);
            Ok(in_turn(Operator::Or, conditions.into_iter().map(short_circuit).collect::<Result<_>>()?))
        }
        other => Ok(other.map_children(|child| short_circuit(child).map(Transformed::yes))?.data),
    }
}

/// Each condition sees only the rows that those before it left undecided. The rest then tell null from the other answer.
fn in_turn(operator: Operator, conditions: Vec<Expr>) -> Expr {
    let decisive = operator == Operator::Or;
    let decides = |condition: &Expr| {
        (Box::new(binary_expr(condition.clone(), Operator::Eq, lit(decisive))), Box::new(lit(decisive)))
    };
    let branches = conditions[..conditions.len() - 1].iter().map(decides).collect();
    Expr::Case(Case::new(None, branches, Some(Box::new(connect(operator, conditions)))))
}
