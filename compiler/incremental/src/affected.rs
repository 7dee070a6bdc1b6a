//! Pushes changed rows, old and new, up to the output values that they can touch.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::logical_expr::{Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::Expr;
use itertools::Itertools;

use crate::Tables;
use crate::bind::{stand_in, table_of};
use crate::route::descend;

/// Plans that together give the values of `parts` on every output row that came, went or changed, and perhaps on
/// others. `None` if a change can touch any row.
pub(crate) fn affected(node: &LogicalPlan, parts: &[Expr], changed: &Tables) -> Result<Option<Vec<LogicalPlan>>> {
    if !reads_any(node, changed)? {
        return Ok(Some(Vec::new()));
    }
    if let LogicalPlan::TableScan(scan) = node {
        return Ok(Some(vec![values_of(stand_in(scan, changed, &[])?, parts)?]));
    }
    let Some(routes) = descend(node, parts) else { return Ok(None) };
    let mut plans = Vec::new();
    for (side, input) in node.inputs().into_iter().enumerate() {
        let found = match (&routes[side], node) {
            (Some(parts), _) => affected(input, parts, changed)?,
            (None, LogicalPlan::Join(join)) => {
                through_lookup(join, side, routes[1 - side].as_deref().unwrap_or_default(), changed)?
            }
            (None, _) => None,
        };
        let Some(found) = found else { return Ok(None) };
        plans.extend(found);
    }
    Ok(Some(plans))
}

/// A change in a table that is only looked up touches the rows that look it up. Their present state is enough, since
/// any that were different before are changes of their own.
fn through_lookup(
    join: &Join,
    lookup_side: usize,
    parts: &[Expr],
    changed: &Tables,
) -> Result<Option<Vec<LogicalPlan>>> {
    let (driver, lookup) = if lookup_side == 1 { (&join.left, &join.right) } else { (&join.right, &join.left) };
    if !reads_any(lookup, changed)? {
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
        let Some(changed_keys) = affected(lookup, &lookup_keys, changed)? else { continue };
        let looking_up = |keys: LogicalPlan| {
            let on = driver_keys.iter().cloned().zip(keys.schema().columns().into_iter().map(Expr::Column)).collect();
            let rows = Join::try_new(
                Arc::clone(driver),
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

fn values_of(rows: LogicalPlan, parts: &[Expr]) -> Result<LogicalPlan> {
    let named = parts.iter().enumerate().map(|(place, part)| part.clone().alias(format!("_medal_value_{place}")));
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
