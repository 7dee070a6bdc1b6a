//! Small steps that build DataFusion's nodes, and the limits on their size.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, NullEquality, TableReference};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, Projection,
    SubqueryAlias, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, lit,
};

use super::names::{Attribute, Named, Relation};
use crate::error::{ErrorKind, Result, SqlError};
use crate::functions::window::Over;

/// These count a plan or an expression with every view and alias written out where it is used.
const MAX_PLAN_NODES: usize = 25_000;
const MAX_PLAN_DEPTH: usize = 300;
const MAX_EXPRESSION_NODES: usize = 100_000;
const MAX_EXPRESSION_DEPTH: usize = 250;

pub fn column(name: impl Into<String>) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

pub fn one_row() -> Result<Relation> {
    Ok(Relation { plan: LogicalPlanBuilder::empty(true).build()?, columns: Vec::new() })
}

pub fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input))?))
}

/// Adds columns, and keeps all that there are.
pub fn extend(input: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let exprs = input.schema().columns().into_iter().map(Expr::Column).chain(exprs).collect();
    project(input, exprs)
}

/// Projects exactly these values, under names in lower case that are made to differ.
pub fn output(input: LogicalPlan, values: Vec<Named>) -> Result<Relation> {
    let (mut taken, mut seen) = (HashSet::new(), HashSet::new());
    let (mut exprs, mut columns) = (Vec::new(), Vec::new());
    for (name, value) in values {
        let mut unique = name.to_lowercase();
        while !taken.insert(unique.clone()) {
            unique = format!("{unique}:{}", exprs.len());
        }
        columns.push(Attribute {
            hidden: name == super::query::LEVEL,
            repeated: matches!(&value.expr, Expr::Column(column) if !seen.insert((name.to_lowercase(), column.clone()))),
            ..Attribute::holding(&name, Column::new_unqualified(&unique), &value)
        });
        exprs.push(value.expr.alias(unique));
    }
    Ok(Relation { plan: project(input, exprs)?, columns })
}

pub fn filter(input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Filter(Filter::try_new(condition, Arc::new(input))?))
}

pub fn aggregate(input: LogicalPlan, keys: Vec<Expr>, aggregates: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), keys, aggregates)?))
}

pub fn distinct(input: LogicalPlan) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::from(input).distinct()?.build()?)
}

pub fn window(input: LogicalPlan, functions: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Window(Window::try_new(functions, Arc::new(input))?))
}

/// Adds a column that numbers the rows of each partition from 1.
pub fn numbered(input: LogicalPlan, partition: Vec<Expr>, order: Vec<Sort>, name: &str) -> Result<LogicalPlan> {
    let start = WindowFrameBound::Preceding(datafusion::common::ScalarValue::UInt64(None));
    let frame = WindowFrame::new_bounds(WindowFrameUnits::Rows, start, WindowFrameBound::CurrentRow);
    let over = Over { partition, order, first_key: None, frame, ignore_nulls: false };
    window(input, vec![Expr::from(over.function(row_number_udwf(), Vec::new())).alias(name)])
}

pub fn aliased(input: LogicalPlan, alias: &str) -> Result<LogicalPlan> {
    Ok(LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(Arc::new(input), TableReference::bare(alias))?))
}

pub fn join(left: LogicalPlan, right: LogicalPlan, kind: JoinType, condition: Option<Expr>) -> Result<LogicalPlan> {
    let condition = condition.or((kind != JoinType::Inner).then(|| lit(true)));
    let nulls = NullEquality::NullEqualsNothing;
    Ok(LogicalPlan::Join(Join::try_new(
        left.into(),
        right.into(),
        Vec::new(),
        condition,
        kind,
        JoinConstraint::On,
        nulls,
        false,
    )?))
}

/// Replaces the outermost parts of an expression for which `replace` gives something.
pub fn rewrite(expr: &mut Expr, mut replace: impl FnMut(&Expr) -> Result<Option<Expr>>) -> Result<()> {
    let mut failure = None;
    let rewritten = std::mem::take(expr).transform_down(|part| {
        Ok(match replace(&part) {
            Ok(Some(new)) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            Ok(None) => Transformed::no(part),
            Err(error) => {
                failure = Some(error);
                Transformed::new(part, false, TreeNodeRecursion::Stop)
            }
        })
    });
    *expr = rewritten?.data;
    failure.map_or(Ok(()), Err)
}

pub fn contains(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(test(part))).unwrap_or(false)
}

/// Whether two expressions are the same, but for the order of operands where that does not matter.
pub fn equivalent(left: &Expr, right: &Expr) -> bool {
    let either_way = |[a, b]: [&Expr; 2], [c, d]: [&Expr; 2]| {
        (equivalent(a, c) && equivalent(b, d)) || (equivalent(a, d) && equivalent(b, c))
    };
    match (left, right) {
        (Expr::ScalarFunction(left), Expr::ScalarFunction(right)) if left.func == right.func => {
            match (left.name(), &left.args[..], &right.args[..]) {
                ("add" | "multiply" | "&" | "|" | "^" | "greatest" | "least", [a, b], [c, d]) => {
                    either_way([a, b], [c, d])
                }
                (_, left, right) => left.len() == right.len() && left.iter().zip(right).all(|(a, b)| equivalent(a, b)),
            }
        }
        (Expr::BinaryExpr(a), Expr::BinaryExpr(b)) => {
            (a.op == b.op && equivalent(&a.left, &b.left) && equivalent(&a.right, &b.right))
                || (a.op.swap() == Some(b.op) && equivalent(&a.left, &b.right) && equivalent(&a.right, &b.left))
        }
        (Expr::Cast(a), Expr::Cast(b)) => a.field == b.field && equivalent(&a.expr, &b.expr),
        _ => left == right,
    }
}

pub fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_)) || super::group::marker(expr).is_some()
}

pub fn is_window(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(_))
}

pub fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_))
}

fn check_size<T: TreeNode>(root: &T, what: &str, most: usize, deepest: usize) -> Result<()> {
    fn within<T: TreeNode>(node: &T, left: &mut usize, depth: usize) -> bool {
        *left = left.saturating_sub(1);
        let children = |child: &T| {
            Ok(if within(child, left, depth - 1) { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
        };
        depth > 0 && node.apply_children(children).is_ok_and(|end| end != TreeNodeRecursion::Stop) && *left > 0
    }
    if crate::syntax::with_stack(|| within(root, &mut { most }, deepest)) {
        return Ok(());
    }
    let message =
        format!("written out in full, this {what} has more than {most} steps, or more than {deepest} in a row");
    Err(SqlError::new(ErrorKind::TooLarge, message).help("store a part of it as a table of its own"))
}

pub fn check_plan(plan: &LogicalPlan) -> Result<()> {
    check_size(plan, "query", MAX_PLAN_NODES, MAX_PLAN_DEPTH)
}

pub fn check_expression(expr: &Expr) -> Result<()> {
    check_size(expr, "expression", MAX_EXPRESSION_NODES, MAX_EXPRESSION_DEPTH)
}
