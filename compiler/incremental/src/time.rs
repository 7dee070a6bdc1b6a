//! Time as one more input: where `@loaddatetime` is only compared, few rows change with it.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{BinaryExpr, ExprSchemable, LogicalPlan, Operator, binary_expr};
use datafusion::prelude::Expr;
use itertools::Itertools;

pub(crate) fn reads_time(expression: &Expr) -> bool {
    expression.exists(|part| Ok(matches!(part, Expr::Placeholder(_)))).unwrap_or(true)
}

/// The condition under which the node treats a row of its one input differently now than it did `then`. `None` if
/// that may be so of every row.
pub(crate) fn flips(node: &LogicalPlan, then: &Expr) -> Result<Option<Expr>> {
    let (Some(values), [input]) = (row_values(node), &node.inputs()[..]) else { return Ok(None) };
    let (schema, values) = (input.schema(), values.into_iter().filter(reads_time).collect_vec());
    let mut tests = Vec::new();
    for value in &values {
        if value.get_type(schema)?.is_nested() || !gather_tests(value, schema, &mut tests)? {
            return Ok(None);
        }
    }
    let differences: Vec<Expr> = values.iter().map(|value| differs(value, then)).try_collect()?;
    let exact = disjunction(differences).ok_or_else(|| internal_datafusion_err!("the time is not read here"))?;
    let rough: Vec<Option<Expr>> = tests.iter().map(|test| may_flip(test, then, schema)).try_collect()?;
    Ok(Some(match rough.into_iter().collect::<Option<Vec<_>>>().and_then(disjunction) {
        Some(rough) => rough.and(exact),
        None => exact,
    }))
}

/// All that the node works out from each row of its input.
fn row_values(node: &LogicalPlan) -> Option<Vec<Expr>> {
    match node {
        LogicalPlan::Filter(filter) => Some(vec![filter.predicate.clone().is_true()]),
        LogicalPlan::Projection(projection) => Some(projection.expr.iter().cloned().map(Expr::unalias).collect()),
        LogicalPlan::Aggregate(aggregate) => {
            let mut values = aggregate.group_expr.iter().cloned().map(Expr::unalias).collect_vec();
            for call in &aggregate.aggr_expr {
                let Expr::AggregateFunction(call) = call.clone().unalias() else { return None };
                let (params, filter) = (call.params.clone(), call.params.filter.map(|filter| *filter));
                // A row that the call leaves out may be one on which its arguments fail.
                let guarded = |value: Expr| match filter.clone() {
                    Some(filter) => datafusion::logical_expr::when(filter, value).end().ok(),
                    None => Some(value),
                };
                let own = params.args.into_iter().chain(params.order_by.into_iter().map(|sort| sort.expr));
                values.extend(own.map(guarded).collect::<Option<Vec<_>>>()?);
                values.extend(filter);
            }
            Some(values)
        }
        _ => None,
    }
}

/// Adds the innermost conditions that read the time. False if the time also reaches the value by another way.
fn gather_tests(value: &Expr, schema: &DFSchema, tests: &mut Vec<Expr>) -> Result<bool> {
    let (known, mut are_all_tests) = (tests.len(), !matches!(value, Expr::Placeholder(_)));
    value.apply_children(|part| {
        are_all_tests &= gather_tests(part, schema, tests)?;
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    })?;
    if are_all_tests || value.get_type(schema)? != DataType::Boolean {
        return Ok(are_all_tests);
    }
    tests.truncate(known);
    tests.push(value.clone());
    Ok(true)
}

fn at(value: &Expr, time: &Expr) -> Result<Expr> {
    let fill =
        |part| Ok(if let Expr::Placeholder(_) = part { Transformed::yes(time.clone()) } else { Transformed::no(part) });
    Ok(value.clone().transform_up(fill)?.data)
}

fn differs(value: &Expr, then: &Expr) -> Result<Expr> {
    Ok(binary_expr(at(value, then)?, Operator::IsDistinctFrom, value.clone()))
}

/// A condition that is true wherever the test flips, in a form by which a scan can skip files.
fn may_flip(test: &Expr, then: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let is_date = |column: &&datafusion::common::Column| {
        schema.qualified_field_from_column(column).is_ok_and(|(_, field)| *field.data_type() == DataType::Date32)
    };
    if test.column_refs().iter().at_most_one().is_ok_and(|column| column.is_none_or(is_date)) {
        return differs(test, then).map(Some);
    }
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq, right }) =
        test
    else {
        return Ok(None);
    };
    let (value, now) = if reads_time(left) { (&**right, &**left) } else { (&**left, &**right) };
    if value.try_as_col().is_none() || now.any_column_refs() {
        return Ok(None);
    }
    let earlier = at(now, then)?;
    let between = |low: &Expr, high: &Expr| value.clone().gt_eq(low.clone()).and(value.clone().lt_eq(high.clone()));
    Ok(disjunction([between(&earlier, now), between(now, &earlier), earlier.is_null(), now.clone().is_null()]))
}
