//! Makes `b <> 0 and a / b > 1` safe, as it is in Spark. DataFusion would evaluate both sides for every row.
//!
//! This comes after the optimiser, which both merges conditions and needs to see them as they are.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan, Operator, lit};

use crate::typed::connect;

pub(super) fn guard(plan: LogicalPlan) -> Result<LogicalPlan> {
    let guarded = plan.transform_up(|node| match node {
        LogicalPlan::TableScan(_) => Ok(Transformed::no(node)),
        LogicalPlan::Filter(mut filter) => {
            filter.predicate = selection(filter.predicate)?;
            Ok(Transformed::yes(LogicalPlan::Filter(filter)))
        }
        LogicalPlan::Join(mut join) => {
            join.filter = join.filter.map(selection).transpose()?;
            guard_values(LogicalPlan::Join(join)).map(|join| Transformed::yes(join.data))
        }
        other => guard_values(other),
    });
    Ok(guarded?.data)
}

fn guard_values(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    node.map_expressions(|expr| {
        if !expr.exists(|part| Ok(needs_guard(part)))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(short_circuit(expr)?)))
    })
}

pub(crate) fn may_fail(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::ScalarFunction(_)))).unwrap_or(true)
}

fn needs_guard(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. })) && may_fail(expr)
}

/// The same value. A condition whose null can be told from its false is written twice, and its own parts once in each.
pub(crate) fn short_circuit(expr: Expr) -> Result<Expr> {
    match expr {
        _ if needs_guard(&expr) => {
            Ok(case(vec![(is(expr.clone(), true)?, lit(true)), (is(expr, false)?, lit(false))], None))
        }
        Expr::Case(Case { expr: None, when_then_expr, else_expr }) => {
            let branches =
                when_then_expr.into_iter().map(|(when, then)| Ok((selection(*when)?, short_circuit(*then)?)));
            let otherwise = else_expr.map(|value| short_circuit(*value)).transpose()?;
            Ok(case(branches.collect::<Result<_>>()?, otherwise))
        }
        other => Ok(other.map_children(|child| short_circuit(child).map(Transformed::yes))?.data),
    }
}

/// True for the same rows. For the others it is false or null.
fn selection(condition: Expr) -> Result<Expr> {
    is(condition, true)
}

/// True exactly where the condition has the value `wanted`. Each part sees only the rows that are still undecided.
fn is(condition: Expr, wanted: bool) -> Result<Expr> {
    let operator = match condition {
        Expr::Not(negated) => return is(*negated, !wanted),
        Expr::BinaryExpr(BinaryExpr { op, .. }) if needs_guard(&condition) => op,
        other => return short_circuit(other).map(|value| if wanted { value } else { !value }),
    };
    let mut parts = split_binary_owned(condition, operator);
    if operator == Operator::And {
        // The optimiser may have put a view's own filter after the conditions that rely on it.
        let (risky, safe): (Vec<_>, Vec<_>) = parts.into_iter().partition(may_fail);
        parts = (!safe.is_empty()).then(|| connect(Operator::And, safe)).into_iter().chain(risky).collect();
    }
    let mut parts = parts.into_iter().map(|part| is(part, wanted)).collect::<Result<Vec<_>>>()?;
    let (last, needs_all) = (parts.pop(), (operator == Operator::And) == wanted);
    let decided = |part: Expr| if needs_all { (part.is_not_true(), lit(false)) } else { (part, lit(true)) };
    Ok(case(parts.into_iter().map(decided).collect(), last))
}

fn case(branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(None, branches.collect(), otherwise.map(Box::new)))
}
