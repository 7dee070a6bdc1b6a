//! Works out what reads no column, so that statistics can answer a condition and no row repeats the work.
//!
//! This stands in for DataFusion's simplifier, whose algebra forgets nulls and takes the members of a list for constants.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::typed::{compile, evaluate};

#[derive(Debug)]
pub(super) struct FoldConstants;

impl OptimizerRule for FoldConstants {
    fn name(&self) -> &str {
        "fold_constants"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            if !expr.exists(|part| Ok(has_constant_operands(part) || truth_value_in(part).is_some()))? {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            Ok(expr.transform_up(|part| Ok(fold(part)))?.update_data(|folded| name.restore(folded)))
        })
    }
}

/// One that fails is left to fail when it runs, since no row may ever reach it.
fn fold(expr: Expr) -> Transformed<Expr> {
    if let Some(value) = has_constant_operands(&expr).then(|| value_of(&expr)).flatten() {
        return Transformed::yes(lit(value));
    }
    match truth_value_in(&expr) {
        Some((value, operator, _)) if value == (operator == Operator::Or) => Transformed::yes(lit(value)),
        Some((.., other)) => Transformed::yes(other.clone()),
        None => Transformed::no(expr),
    }
}

fn value_of(expr: &Expr) -> Option<ScalarValue> {
    let compiled = compile(expr, &Schema::empty()).ok().filter(|_| !expr.is_volatile())?;
    ScalarValue::try_from_array(&evaluate(&*compiled, Arc::new(Schema::empty()), Vec::new(), 1).ok()?, 0).ok()
}

fn has_constant_operands(expr: &Expr) -> bool {
    use Expr::*;
    let computes = matches!(expr, ScalarFunction(_) | BinaryExpr(_) | Cast(_) | TryCast(_) | Case(_) | Negative(_))
        || matches!(expr, Not(_) | IsNull(_) | IsNotNull(_) | IsTrue(_) | IsFalse(_) | InList(_) | Between(_));
    let stop_at_variable = |operand: &Expr| {
        Ok(if matches!(operand, Literal(..)) { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    };
    computes && expr.apply_children(stop_at_variable).is_ok_and(|end| end == TreeNodeRecursion::Continue)
}

/// Of `true and x`, `x or false` and their like: the constant, the operator and `x`.
fn truth_value_in(expr: &Expr) -> Option<(bool, Operator, &Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) = expr else {
        return None;
    };
    [(left, right), (right, left)].into_iter().find_map(|(constant, other)| match constant.as_literal()? {
        ScalarValue::Boolean(Some(value)) => Some((*value, *op, &**other)),
        _ => None,
    })
}
