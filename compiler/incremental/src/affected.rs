//! Pushes changed rows, old and new, up to the output values that they can touch.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::Expr;
use itertools::Itertools;

use crate::Tables;
use crate::bind::{stand_in, table_of};
use crate::route::descend;

pub(crate) struct Changes<'a> {
    pub rows: &'a Tables,
    /// The tables will be bound to the versions of all times together, and not to those of one.
    pub at_any_time: bool,
}

/// Plans that together give the values of `parts` on every output row that came, went or changed, and perhaps on
/// others. `None` if a change can touch any row.
pub(crate) fn affected(node: &LogicalPlan, parts: &[Expr], changes: &Changes) -> Result<Option<Vec<LogicalPlan>>> {
    if !reads_any(node, changes.rows)? {
        return Ok(Some(Vec::new()));
    }
    if let LogicalPlan::TableScan(scan) = node {
        return Ok(Some(vec![values_of(stand_in(scan, changes.rows, &[])?, parts)?]));
    }
    let Some(routes) = descend(node, parts) else { return Ok(None) };
    let mut plans = Vec::new();
    for (side, input) in node.inputs().into_iter().enumerate() {
        let found = match (&routes[side], node) {
            (Some(parts), _) => affected(input, parts, changes)?,
            (None, LogicalPlan::Join(join)) => {
                through_lookup(join, side, routes[1 - side].as_deref().unwrap_or_default(), changes)?
            }
            (None, _) => None,
        };
        let Some(found) = found else { return Ok(None) };
        plans.extend(found);
    }
    Ok(Some(plans))
}

/// A change in a table that is only looked up touches the rows that look it up. Their present state is enough, since
/// any that were different before are changes of their own. Only a repair reaches the rows of earlier times.
fn through_lookup(
    join: &Join,
    lookup_side: usize,
    parts: &[Expr],
    changes: &Changes,
) -> Result<Option<Vec<LogicalPlan>>> {
    let (driver, lookup) = if lookup_side == 1 { (&join.left, &join.right) } else { (&join.right, &join.left) };
    if !reads_any(lookup, changes.rows)? {
        return Ok(Some(Vec::new()));
    }
    let pairs: Vec<(Expr, Expr)> = join
        .on
        .iter()
        .cloned()
        .map(|(left, right)| if lookup_side == 1 { (left, right) } else { (right, left) })
        .collect();
    let whole_then_each = std::iter::once(pairs.as_slice()).chain(pairs.chunks(1)).filter(|pairs| !pairs.is_empty());
    for pairs in whole_then_each {
        let (driver_keys, lookup_keys): (Vec<Expr>, Vec<Expr>) = pairs.iter().cloned().unzip();
        let wanted = [driver_keys.as_slice(), parts].concat();
        let driver = if changes.at_any_time { at_any_time(driver, wanted) } else { Some((&**driver, wanted)) };
        let Some((driver, wanted)) = driver else { continue };
        let Some(changed_keys) = affected(lookup, &lookup_keys, changes)? else { continue };
        let (driver_keys, parts) = wanted.split_at(pairs.len());
        let looking_up = |keys: LogicalPlan| {
            let on = driver_keys.iter().cloned().zip(keys.schema().columns().into_iter().map(Expr::Column)).collect();
            let rows = Join::try_new(
                Arc::new(driver.clone()),
                Arc::new(keys),
                on,
                None,
                JoinType::LeftSemi,
                JoinConstraint::On,
                join.null_equality,
                false,
            )?;
            values_of(LogicalPlan::Join(rows), parts)
        };
        return changed_keys.into_iter().map(looking_up).try_collect().map(Some);
    }
    Ok(None)
}

/// A part of the plan that, over the versions of all times together, gives every value that the expressions had at any
/// one time. A maximum or an anti join over all of them would not.
fn at_any_time(node: &LogicalPlan, values: Vec<Expr>) -> Option<(&LogicalPlan, Vec<Expr>)> {
    if only_gains_rows(node) {
        return Some((node, values));
    }
    let mut routes = node.inputs().into_iter().zip(descend(node, &values)?);
    let follow = |(input, values): (_, Option<_>)| at_any_time(input, values?);
    match node {
        LogicalPlan::Union(_) => None,
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Inner => routes.find_map(follow),
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => follow(routes.next()?),
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => follow(routes.nth(1)?),
            JoinType::Full => None,
        },
        _ => follow(routes.next()?),
    }
}

/// Whether more rows in its tables can never take a row from the plan, or change one.
fn only_gains_rows(node: &LogicalPlan) -> bool {
    let itself = match node {
        LogicalPlan::Join(join) => matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi),
        LogicalPlan::Sort(sort) => sort.fetch.is_none(),
        LogicalPlan::TableScan(_)
        | LogicalPlan::Values(_)
        | LogicalPlan::EmptyRelation(_)
        | LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Distinct(Distinct::All(_))
        | LogicalPlan::Union(_)
        | LogicalPlan::Unnest(_) => true,
        _ => false,
    };
    itself && node.inputs().into_iter().all(only_gains_rows)
}

fn values_of(rows: LogicalPlan, parts: &[Expr]) -> Result<LogicalPlan> {
    let named = parts.iter().enumerate().map(|(index, part)| part.clone().alias(format!("_medal_value_{index}")));
    LogicalPlanBuilder::from(rows).project(named)?.build()
}

fn reads_any(node: &LogicalPlan, tables: &Tables) -> Result<bool> {
    let search = node.apply_with_subqueries(|node| match node {
        LogicalPlan::TableScan(scan) if table_of(scan).is_some_and(|table| tables.contains_key(&table)) => {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(search == TreeNodeRecursion::Stop)
}
