//! Keeps sums and counts up to date from the changed rows alone.
//!
//! A table that ends in `group by` with exact sums and counts stores them, and its groups, in hidden columns. When one
//! input changes, its new rows are added to them and its old rows taken off, and the rest of that input is not read.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, JoinType, LogicalPlan, LogicalPlanBuilder, Projection, SubqueryAlias, when};
use datafusion::prelude::{Expr, cast, lit};
use itertools::Itertools;
use medal_plan::TableName;

use crate::bind::table_of;
use crate::slice::is_plain;
use crate::{Tables, bind};

pub(crate) fn total_name(index: usize) -> String {
    format!("_medal_total_{index}")
}

fn total(index: usize) -> Expr {
    Expr::Column(Column::new_unqualified(total_name(index)))
}

fn call_in(expression: &Expr) -> Option<&AggregateFunction> {
    match expression {
        Expr::Alias(alias) => call_in(&alias.expr),
        Expr::AggregateFunction(call) => Some(call),
        _ => None,
    }
}

fn is_sum(expression: &Expr) -> bool {
    call_in(expression).is_some_and(|call| call.func.name() == "sum")
}

/// The aggregate whose rows are the plan's, one for one.
fn last_aggregate(node: &LogicalPlan) -> Option<&Aggregate> {
    match node {
        LogicalPlan::Projection(Projection { input, .. }) | LogicalPlan::SubqueryAlias(SubqueryAlias { input, .. }) => {
            last_aggregate(input)
        }
        LogicalPlan::Aggregate(aggregate) => Some(aggregate),
        _ => None,
    }
}

/// Doubles are left out, since their sum depends on the order of its terms.
fn is_additive(aggregate: &Aggregate) -> bool {
    let (groups, totals) = aggregate.schema.fields().split_at(aggregate.group_expr.len());
    let adds = |expression| {
        call_in(expression).is_some_and(|call| !call.params.distinct && ["sum", "count"].contains(&call.func.name()))
    };
    !groups.is_empty()
        && groups.iter().all(|group| is_plain(group.data_type()))
        && totals.iter().all(|total| matches!(total.data_type(), DataType::Int64 | DataType::Decimal128(..)))
        && aggregate.aggr_expr.iter().all(adds)
}

/// The plan with all that its last aggregate gives as further columns, and how many those are. `None` if it has none
/// that can be added to.
pub(crate) fn carry(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, usize)>> {
    let Some(aggregate) = last_aggregate(plan).filter(|aggregate| is_additive(aggregate)) else { return Ok(None) };
    // The counts tell a sum of nothing, which is null, and a group with no rows, which is gone.
    let terms = aggregate.aggr_expr.iter().filter(|call| is_sum(call)).filter_map(call_in);
    let terms = terms
        .map(|call| Expr::AggregateFunction(AggregateFunction { func: count_udaf(), params: call.params.clone() }));
    let counts =
        terms.chain([count(lit(1_i64))]).enumerate().map(|(index, call)| call.alias(format!("_medal_count_{index}")));
    let calls = aggregate.aggr_expr.iter().cloned().chain(counts).collect();
    let counted = Aggregate::try_new(Arc::clone(&aggregate.input), aggregate.group_expr.clone(), calls)?;
    let totals = counted.schema.fields().len();
    Ok(Some((pass_up(plan, counted)?.0, totals)))
}

/// Puts `counted` in place of the last aggregate, and gives the columns in which its own reach the output.
fn pass_up(node: &LogicalPlan, counted: Aggregate) -> Result<(LogicalPlan, Vec<Column>)> {
    match node {
        LogicalPlan::Projection(projection) => {
            let (input, totals) = pass_up(&projection.input, counted)?;
            let names = (0..totals.len()).map(total_name).collect_vec();
            let more = totals.into_iter().zip(&names).map(|(total, name)| Expr::Column(total).alias(name));
            let wider = Projection::try_new(projection.expr.iter().cloned().chain(more).collect(), Arc::new(input))?;
            Ok((LogicalPlan::Projection(wider), names.into_iter().map(Column::new_unqualified).collect()))
        }
        LogicalPlan::SubqueryAlias(alias) => {
            let (input, totals) = pass_up(&alias.input, counted)?;
            let indices: Vec<usize> = totals.iter().map(|total| input.schema().index_of_column(total)).try_collect()?;
            let wider = SubqueryAlias::try_new(Arc::new(input), alias.alias.clone())?;
            let totals = indices.into_iter().map(|index| Column::from(wider.schema.qualified_field(index))).collect();
            Ok((LogicalPlan::SubqueryAlias(wider), totals))
        }
        _ => {
            let totals = counted.schema.columns();
            Ok((LogicalPlan::Aggregate(counted), totals))
        }
    }
}

/// Whether each row of `table` adds rows of its own to the last aggregate's input, whatever its other rows are.
pub(crate) fn is_linear_in(plan: &LogicalPlan, table: &TableName) -> bool {
    fn reaches(node: &LogicalPlan, table: &TableName) -> bool {
        match node {
            LogicalPlan::TableScan(scan) => table_of(scan).is_some_and(|own| own == *table),
            LogicalPlan::Join(join) => match join.join_type {
                JoinType::Inner => reaches(&join.left, table) || reaches(&join.right, table),
                JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                    reaches(&join.left, table)
                }
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                    reaches(&join.right, table)
                }
                JoinType::Full => false,
            },
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Union(_)
            | LogicalPlan::Unnest(_) => node.inputs().into_iter().any(|input| reaches(input, table)),
            _ => false,
        }
    }
    last_aggregate(plan).is_some_and(|aggregate| reaches(&aggregate.input, table))
}

/// `plan`, which [`carry`] made, with its aggregate as `stored`, plus that over `new`, less that over `old`.
pub(crate) fn adjust(plan: &LogicalPlan, stored: LogicalPlan, old: &Tables, new: &Tables) -> Result<LogicalPlan> {
    let aggregate = last_aggregate(plan).ok_or_else(|| exec_datafusion_err!("the mapping keeps no totals"))?;
    let (groups, width) = (aggregate.group_expr.len(), aggregate.schema.fields().len());
    let part = |tables: &Tables, subtract: bool| {
        let rows = bind(LogicalPlan::Aggregate(aggregate.clone()), tables)?;
        let values = rows.schema().columns().into_iter().map(Expr::Column).enumerate();
        let values = values
            .map(|(index, value)| if subtract && index >= groups { -value } else { value }.alias(total_name(index)));
        LogicalPlanBuilder::from(rows).project(values.collect_vec())?.build()
    };
    let terms = LogicalPlanBuilder::from(stored)
        .project((0..width).map(|index| total(index).alias(total_name(index))))?
        .union(part(new, false)?)?
        .union(part(old, true)?)?;
    let sums = (groups..width).map(|index| sum(total(index)).alias(total_name(index)));
    let merged = terms.aggregate((0..groups).map(total), sums)?.filter(total(width - 1).gt(lit(0_i64)))?;

    let mut next_count = width - 1 - aggregate.aggr_expr.iter().filter(|call| is_sum(call)).count();
    let mut values = Vec::new();
    for (index, (table, field)) in aggregate.schema.iter().enumerate() {
        let mut value = cast(total(index), field.data_type().clone());
        if index >= groups && is_sum(&aggregate.aggr_expr[index - groups]) {
            value = when(total(next_count).gt(lit(0_i64)), value).end()?;
            next_count += 1;
        }
        values.push(value.alias_qualified(table.cloned(), field.name()));
    }
    replace_last_aggregate(plan.clone(), merged.project(values)?.build()?)
}

fn replace_last_aggregate(node: LogicalPlan, replacement: LogicalPlan) -> Result<LogicalPlan> {
    if let LogicalPlan::Aggregate(_) = node {
        return Ok(replacement);
    }
    let replace = |input| replace_last_aggregate(input, replacement.clone()).map(Transformed::yes);
    node.map_children(replace)?.data.recompute_schema()
}
