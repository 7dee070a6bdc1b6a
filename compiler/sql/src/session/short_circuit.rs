//! Makes `b <> 0 and a / b > 1` safe, as it is in Spark. DataFusion would evaluate both sides for every row.
//!
//! This comes after the optimiser, which both merges conditions and needs to see them as they are.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Join, LogicalPlan, Operator, binary_expr, lit};

use super::terms;
use crate::stages::is_large;
use crate::typed::connect;

pub(super) fn guard(plan: LogicalPlan) -> Result<LogicalPlan> {
    let guarded = plan.transform_up(|node| match node {
        LogicalPlan::TableScan(_) => Ok(Transformed::no(node)),
        LogicalPlan::Filter(mut filter) => {
            filter.predicate = selection(filter.predicate)?;
            Ok(Transformed::yes(LogicalPlan::Filter(filter)))
        }
        LogicalPlan::Join(mut join) => {
            let filter = join.filter.take().map(selection).transpose()?;
            Ok(Transformed::yes(match guard_values(LogicalPlan::Join(join))?.data {
                LogicalPlan::Join(join) => LogicalPlan::Join(Join { filter, ..join }),
                other => other,
            }))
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

/// The same value.
pub(crate) fn short_circuit(expr: Expr) -> Result<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op, .. }) if needs_guard(&expr) => truth_value(expr, op),
        Expr::Case(Case { expr: None, when_then_expr, else_expr }) => {
            let branches =
                when_then_expr.into_iter().map(|(when, then)| Ok((selection(*when)?, short_circuit(*then)?)));
            let otherwise = else_expr.map(|value| short_circuit(*value)).transpose()?;
            Ok(case(branches.collect::<Result<_>>()?, otherwise))
        }
        other => Ok(other.map_children(|child| short_circuit(child).map(Transformed::yes))?.data),
    }
}

/// True, false or null. To tell the last two apart, parts are written more than once. The largest is not, since
/// conditions that are nested as values would double with each level.
fn truth_value(condition: Expr, operator: Operator) -> Result<Expr> {
    let mut before = parts_in_turn(condition.clone(), operator);
    let risky = before.iter().enumerate().filter(|(_, part)| may_fail(part) && is_large(part));
    let Some((index, _)) = risky.max_by_key(|(_, part)| terms(part)) else {
        return Ok(case(vec![(is(condition.clone(), true)?, lit(true)), (is(condition, false)?, lit(false))], None));
    };
    let (after, decisive) = (before.split_off(index + 1), operator == Operator::Or);
    let mut value = short_circuit(before.remove(index))?;
    if !after.is_empty() {
        let rest = short_circuit(connect(operator, after))?;
        let unknown = binary_expr(lit(ScalarValue::Boolean(None)), operator, rest.clone());
        let branches =
            [(decisive, lit(decisive)), (!decisive, rest)].map(|(when, then)| (lit(when).into(), then.into()));
        value = Expr::Case(Case::new(Some(value.into()), branches.into(), Some(unknown.into())));
    }
    if !before.is_empty() {
        let first = connect(operator, before);
        let undecided = binary_expr(short_circuit(first.clone())?, operator, value);
        value = case(vec![(is(first, decisive)?, lit(decisive))], Some(undecided));
    }
    Ok(value)
}

/// The operands of a run of `and` or of `or`, in the order in which they are evaluated.
fn parts_in_turn(condition: Expr, operator: Operator) -> Vec<Expr> {
    let parts = split_binary_owned(condition, operator);
    if operator == Operator::Or {
        return parts;
    }
    // The optimiser may have put a view's own filter after the conditions that rely on it.
    let (risky, safe): (Vec<_>, Vec<_>) = parts.into_iter().partition(may_fail);
    (!safe.is_empty()).then(|| connect(Operator::And, safe)).into_iter().chain(risky).collect()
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
    let parts = parts_in_turn(condition, operator).into_iter().map(|part| is(part, wanted));
    let mut parts = parts.collect::<Result<Vec<_>>>()?;
    let (last, needs_all) = (parts.pop(), (operator == Operator::And) == wanted);
    let decided = |part: Expr| if needs_all { (part.is_not_true(), lit(false)) } else { (part, lit(true)) };
    Ok(case(parts.into_iter().map(decided).collect(), last))
}

fn case(branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(None, branches.collect(), otherwise.map(Box::new)))
}
