//! Keeps sums and counts up to date from the changed rows alone.
//!
//! A table that ends in exact sums and counts stores them, and its groups, in hidden columns. Changed rows are added to
//! them or taken off, and the other rows are not read. A grand total is a group with no columns. Windows may follow,
//! and are then evaluated again over the stored totals.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, JoinType, LogicalPlan, LogicalPlanBuilder, when};
use datafusion::prelude::{Expr, cast, lit};
use itertools::Itertools;
use medal_plan::TableName;

use crate::affected::{Changes, affected};
use crate::bind::table_of;
use crate::carry::{Carried, carry};
use crate::normalise::Facts;
use crate::route::reach;
use crate::slice::is_plain;
use crate::unique::is_repeatable;
use crate::{Tables, bind};

const PREFIX: &str = "_medal_total_";

/// The rows of a table that look up changed rows of another: those whose `columns` make one of the keys.
pub struct LookingUp {
    /// In lower case.
    pub columns: Vec<String>,
    /// Together they give the keys. They still have to be bound to the present tables.
    pub keys: Vec<LogicalPlan>,
}

pub(crate) fn total_name(index: usize) -> String {
    format!("{PREFIX}{index}")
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
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Window(_) => {
            last_aggregate(node.inputs().first()?)
        }
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => last_aggregate(&sort.input),
        LogicalPlan::Aggregate(aggregate) => Some(aggregate),
        _ => None,
    }
}

fn aggregate_of(plan: &LogicalPlan) -> Result<&Aggregate> {
    last_aggregate(plan).ok_or_else(|| exec_datafusion_err!("the mapping keeps no totals"))
}

/// The hidden columns that tell which stored rows a change to a group can touch. With none, it can touch them all.
pub(crate) fn group_columns(node: &LogicalPlan) -> Vec<String> {
    match (node, node.inputs().first()) {
        (LogicalPlan::Aggregate(aggregate), _) => (0..aggregate.group_expr.len()).map(total_name).collect(),
        (LogicalPlan::Window(_), _) | (_, None) => Vec::new(),
        (_, Some(input)) => group_columns(input),
    }
}

/// Doubles are left out, since their sum depends on the order of its terms.
fn is_additive(aggregate: &Aggregate) -> bool {
    let (groups, totals) = aggregate.schema.fields().split_at(aggregate.group_expr.len());
    let adds = |expression| {
        call_in(expression).is_some_and(|call| !call.params.distinct && ["sum", "count"].contains(&call.func.name()))
    };
    groups.iter().all(|group| is_plain(group.data_type()))
        && totals.iter().all(|total| matches!(total.data_type(), DataType::Int64 | DataType::Decimal128(..)))
        && aggregate.aggr_expr.iter().all(adds)
}

/// The plan with all that its last aggregate gives as further columns. `None` if it has none that can be added to.
pub(crate) fn with_totals(plan: &LogicalPlan, facts: Facts) -> Result<Carried> {
    let adds_up = |aggregate: &&Aggregate| is_additive(aggregate) && is_repeatable(&aggregate.input, facts);
    let Some(aggregate) = last_aggregate(plan).filter(adds_up) else { return Ok(None) };
    // The counts tell a sum of nothing, which is null, and a group with no rows, which is gone.
    let terms = aggregate.aggr_expr.iter().filter(|call| is_sum(call)).filter_map(call_in);
    let terms = terms
        .map(|call| Expr::AggregateFunction(AggregateFunction { func: count_udaf(), params: call.params.clone() }));
    let counts =
        terms.chain([count(lit(1_i64))]).enumerate().map(|(index, call)| call.alias(format!("_medal_count_{index}")));
    let calls = aggregate.aggr_expr.iter().cloned().chain(counts).collect();
    let counted = Aggregate::try_new(Arc::clone(&aggregate.input), aggregate.group_expr.clone(), calls)?;
    let counted = (LogicalPlan::Aggregate(counted.clone()), counted.schema.columns());
    carry(plan, PREFIX, &|node| Ok(matches!(node, LogicalPlan::Aggregate(_)).then(|| counted.clone())))
}

/// The nodes from this one down to a scan of `table`, if each of the table's rows adds rows of its own to the node's,
/// whatever its other rows are.
fn linear_path<'a>(node: &'a LogicalPlan, table: &TableName) -> Option<Vec<&'a LogicalPlan>> {
    let inputs = match node {
        LogicalPlan::TableScan(scan) => return (table_of(scan)? == *table).then(|| vec![node]),
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Inner => node.inputs(),
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => vec![&*join.left],
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => vec![&*join.right],
            JoinType::Full => return None,
        },
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Unnest(_) => node.inputs(),
        _ => return None,
    };
    Some([vec![node], inputs.into_iter().find_map(|input| linear_path(input, table))?].concat())
}

pub(crate) fn is_linear_in(plan: &LogicalPlan, table: &TableName) -> bool {
    last_aggregate(plan).and_then(|aggregate| linear_path(&aggregate.input, table)).is_some()
}

/// The rows of `driver` whose part in the totals can differ because other tables changed. `None` if any can.
pub(crate) fn looking_up(plan: &LogicalPlan, driver: &TableName, changes: &Changes) -> Result<Option<Vec<LookingUp>>> {
    let Some(path) = linear_path(&aggregate_of(plan)?.input, driver) else { return Ok(None) };
    let mut found = Vec::new();
    for (node, own_side) in path.into_iter().tuple_windows() {
        let LogicalPlan::Join(join) = node else { continue };
        let is_left = std::ptr::eq(&*join.left, own_side);
        let lookup = if is_left { &join.right } else { &join.left };
        if !changes.reach(lookup)? {
            continue;
        }
        let in_driver = |(left, right): &(Expr, Expr)| {
            let (own, other) = if is_left { (left, right) } else { (right, left) };
            let mut scans = reach(own_side, vec![own.clone()]).into_iter();
            let reached = scans.find(|reached| table_of(reached.scan).as_ref() == Some(driver))?;
            Some((reached.parts.first()?.try_as_col()?.name.clone(), other.clone()))
        };
        let (columns, keys): (Vec<String>, Vec<Expr>) = join.on.iter().filter_map(in_driver).unzip();
        match if columns.is_empty() { None } else { affected(lookup, &keys, changes)? } {
            Some(keys) => found.push(LookingUp { columns, keys }),
            None => return Ok(None),
        }
    }
    Ok(Some(found))
}

/// For each group, the totals over the first of each pair of tables less those over the second.
pub(crate) fn difference(plan: &LogicalPlan, pairs: &[[Tables; 2]]) -> Result<LogicalPlan> {
    let aggregate = aggregate_of(plan)?;
    let term = |tables: &Tables, subtract: bool| {
        let rows = bind(LogicalPlan::Aggregate(aggregate.clone()), tables)?;
        let signed = |(index, value): (usize, Expr)| {
            if subtract && index >= aggregate.group_expr.len() { -value } else { value }.alias(total_name(index))
        };
        let values = rows.schema().columns().into_iter().map(Expr::Column).enumerate().map(signed).collect_vec();
        LogicalPlanBuilder::from(rows).project(values)?.build()
    };
    let terms = pairs.iter().flat_map(|[new, old]| [term(new, false), term(old, true)]);
    let sums = added_up(aggregate, terms.try_collect()?)?;
    let own_type = |(index, field): (usize, &datafusion::arrow::datatypes::FieldRef)| {
        cast(total(index), field.data_type().clone()).alias(total_name(index))
    };
    sums.project(aggregate.schema.fields().iter().enumerate().map(own_type))?.build()
}

fn added_up(aggregate: &Aggregate, terms: Vec<LogicalPlan>) -> Result<LogicalPlanBuilder> {
    let (groups, width) = (aggregate.group_expr.len(), aggregate.schema.fields().len());
    let mut terms = terms.into_iter();
    let first = terms.next().ok_or_else(|| exec_datafusion_err!("there are no totals to add"))?;
    let sums = (groups..width).map(|index| sum(total(index)).alias(total_name(index)));
    terms.try_fold(LogicalPlanBuilder::from(first), LogicalPlanBuilder::union)?.aggregate((0..groups).map(total), sums)
}

/// `plan`, which [`with_totals`] made, with its aggregate as `stored` plus `difference`.
pub(crate) fn adjust(plan: &LogicalPlan, stored: LogicalPlan, difference: LogicalPlan) -> Result<LogicalPlan> {
    let aggregate = aggregate_of(plan)?;
    let (groups, width) = (aggregate.group_expr.len(), aggregate.schema.fields().len());
    let stored =
        LogicalPlanBuilder::from(stored).project((0..width).map(|index| total(index).alias(total_name(index))))?;
    let mut merged = added_up(aggregate, vec![stored.build()?, difference])?;
    if groups > 0 {
        merged = merged.filter(total(width - 1).gt(lit(0_i64)))?;
    }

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
