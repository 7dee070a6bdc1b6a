//! Fills in a query's tables and times.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableScan};
use datafusion::prelude::Expr;
use medal_plan::{Layer, TableName, system};

/// The rows of each table, with its columns in any letter case.
pub type Tables = BTreeMap<TableName, LogicalPlan>;

/// `None` where a recursive CTE scans its own rows, which have a bare name.
pub(crate) fn table_of(scan: &TableScan) -> Option<TableName> {
    Some(TableName::new(Layer::named(scan.table_name.schema()?)?, scan.table_name.table()))
}

/// `@loaddatetime` and `@period`, as placeholders that [`set_time`] fills.
pub fn time_parameters() -> BTreeMap<String, Expr> {
    let timestamp = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    let placeholder = |name: &str| {
        let field = Arc::new(Field::new(name, timestamp.clone(), false));
        (name.to_owned(), Expr::Placeholder(Placeholder::new_with_field(format!("@{name}"), Some(field))))
    };
    [system::LOAD_TIME_PARAMETER, system::PERIOD_PARAMETER].map(placeholder).into()
}

pub(crate) fn is_load_time(expression: &Expr) -> bool {
    matches!(expression, Expr::Placeholder(placeholder) if placeholder.id.ends_with(system::LOAD_TIME_PARAMETER))
}

pub fn set_time(plan: LogicalPlan, load_time: &Expr, period: &Expr) -> Result<LogicalPlan> {
    let filled = plan.transform_up_with_subqueries(|node| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expression| {
            let name = names.save(&expression);
            let filled = expression.transform_up(|part| match part {
                Expr::Placeholder(_) => {
                    Ok(Transformed::yes(if is_load_time(&part) { load_time } else { period }.clone()))
                }
                other => Ok(Transformed::no(other)),
            })?;
            Ok(filled.update_data(|expression| name.restore(expression)))
        })
    })?;
    Ok(filled.data)
}

/// Puts each table's rows in place of its scans.
pub fn bind(plan: LogicalPlan, tables: &Tables) -> Result<LogicalPlan> {
    let bound = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::TableScan(scan) if table_of(scan).is_some() => Ok(Transformed::yes(stand_in(scan, tables, &[])?)),
        _ => Ok(Transformed::yes(node.recompute_schema()?)),
    })?;
    Ok(bound.data)
}

/// A table's rows with the scan's own column names, and then the columns `more`.
pub(crate) fn stand_in(scan: &TableScan, tables: &Tables, more: &[&str]) -> Result<LogicalPlan> {
    let table = table_of(scan).ok_or_else(|| exec_datafusion_err!("{} is not a table", scan.table_name))?;
    let rows = tables.get(&table).ok_or_else(|| exec_datafusion_err!("the lake has no table {table}"))?;
    let columns: BTreeMap<String, Column> =
        rows.schema().columns().into_iter().map(|column| (column.name.to_lowercase(), column)).collect();
    let names = scan.projected_schema.fields().iter().map(|field| field.name().as_str()).chain(more.iter().copied());
    let renamed = names.map(|name| match columns.get(name) {
        Some(column) => Ok(Expr::Column(column.clone()).alias(name)),
        None => Err(exec_datafusion_err!("{table} has no column {name}")),
    });
    LogicalPlanBuilder::from(rows.clone())
        .project(renamed.collect::<Result<Vec<_>>>()?)?
        .alias(scan.table_name.clone())?
        .build()
}
