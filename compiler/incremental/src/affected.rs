//! Pushes changed rows, old and new, up to the output values that they can touch.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::{Distinct, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{Expr, lit};
use itertools::Itertools;

use crate::bind::{stand_in, table_of};
use crate::normalise::Facts;
use crate::route::{descend, guards};
use crate::time::{flips, reads_time};
use crate::unique::is_repeatable;
use crate::{Tables, bind};

/// What is known of the last refresh, besides the rows that have changed since.
#[derive(Default)]
pub struct Earlier {
    /// Its `@loaddatetime`, if that was another.
    pub time: Option<Expr>,
    /// All the mapping's tables as they then were.
    pub tables: Option<Tables>,
}

pub(crate) struct Changes<'a> {
    pub rows: &'a Tables,
    pub earlier: &'a Earlier,
    /// The tables will be bound to the versions of all times together, and not to those of one.
    pub at_any_time: bool,
    pub facts: Facts<'a>,
}

impl Changes<'_> {
    /// Whether the plan reads anything that changed.
    pub fn reach(&self, node: &LogicalPlan) -> Result<bool> {
        let search = node.apply_with_subqueries(|node| match node {
            LogicalPlan::TableScan(scan) if table_of(scan).is_some_and(|table| self.rows.contains_key(&table)) => {
                Ok(TreeNodeRecursion::Stop)
            }
            _ if self.time_read_by(node).is_some() => Ok(TreeNodeRecursion::Stop),
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
        Ok(search == TreeNodeRecursion::Stop)
    }

    /// Whether the plan makes each of its rows from one row of one table, in the same way then as now. Its changed rows
    /// are then those that it makes from the table's.
    fn pass_through(&self, plan: &LogicalPlan) -> Result<bool> {
        use LogicalPlan::{Filter, Projection, SubqueryAlias, TableScan};
        let is_row_by_row =
            |node: &LogicalPlan| matches!(node, Projection(_) | Filter(_) | SubqueryAlias(_) | TableScan(_));
        plan.exists(|node| Ok(!is_row_by_row(node) || self.time_read_by(node).is_some())).map(|found| !found)
    }

    /// The earlier time, if the node itself reads the time.
    fn time_read_by(&self, node: &LogicalPlan) -> Option<&Expr> {
        self.earlier.time.as_ref().filter(|_| node.expressions().iter().any(reads_time))
    }
}

/// Plans that together give the values of `parts` on every output row that came, went or changed, and perhaps on
/// others. `None` if a change can touch any row.
pub(crate) fn affected(node: &LogicalPlan, parts: &[Expr], changes: &Changes) -> Result<Option<Vec<LogicalPlan>>> {
    if !changes.reach(node)? {
        return Ok(Some(Vec::new()));
    }
    if let LogicalPlan::TableScan(scan) = node {
        return Ok(Some(vec![values_of(stand_in(scan, changes.rows, &[])?, parts)?]));
    }
    if guards(node, parts) && changes.pass_through(node)? {
        return Ok(Some(vec![values_of(bind(node.clone(), changes.rows)?, parts)?]));
    }
    let Some(routes) = descend(node, parts) else { return Ok(None) };
    let mut plans = Vec::new();
    if let Some(then) = changes.time_read_by(node) {
        let (Some(flips), [input], [Some(parts)]) = (flips(node, then)?, &node.inputs()[..], &routes[..]) else {
            return Ok(None);
        };
        // The changed rows do not tell what such values were at the earlier time.
        if parts.iter().any(reads_time) {
            return Ok(None);
        }
        plans.push(values_of(LogicalPlanBuilder::from((*input).clone()).filter(flips)?.build()?, parts)?);
    }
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
    if !changes.reach(lookup)? {
        return Ok(Some(Vec::new()));
    }
    let pairs: Vec<(Expr, Expr)> = join
        .on
        .iter()
        .cloned()
        .map(|(left, right)| if lookup_side == 1 { (left, right) } else { (right, left) })
        .collect();
    if let Some(condition) = join.filter.as_ref().filter(|_| !changes.at_any_time)
        && let Some(changed) = changed_rows(lookup, &pairs, join, changes)?
    {
        return values_of(matching(driver, changed, pairs, Some(condition.clone()), join)?, parts)
            .map(|plan| Some(vec![plan]));
    }
    let whole_then_each = std::iter::once(pairs.as_slice()).chain(pairs.chunks(1)).filter(|pairs| !pairs.is_empty());
    for pairs in whole_then_each {
        let (driver_keys, lookup_keys): (Vec<Expr>, Vec<Expr>) = pairs.iter().cloned().unzip();
        let wanted = [driver_keys.as_slice(), parts].concat();
        let driver = if changes.at_any_time { at_any_time(driver, wanted) } else { Some((&**driver, wanted)) };
        let Some((driver, wanted)) = driver else { continue };
        let Some(changed_keys) = affected(lookup, &lookup_keys, changes)? else { continue };
        let (driver_keys, parts) = wanted.split_at(pairs.len());
        let looking_up = |keys| values_of(among(driver, driver_keys, keys, join)?, parts);
        return changed_keys.into_iter().map(looking_up).try_collect().map(Some);
    }
    Ok(None)
}

/// The rows that have a match among `others`, with the join's rule for nulls.
fn matching(
    rows: &LogicalPlan,
    others: LogicalPlan,
    on: Vec<(Expr, Expr)>,
    condition: Option<Expr>,
    join: &Join,
) -> Result<LogicalPlan> {
    let (rows, others, kind) = (Arc::new(rows.clone()), Arc::new(others), JoinType::LeftSemi);
    Ok(LogicalPlan::Join(Join::try_new(
        rows,
        others,
        on,
        condition,
        kind,
        JoinConstraint::On,
        join.null_equality,
        false,
    )?))
}

/// The rows whose `own` keys are among `keys`.
fn among(rows: &LogicalPlan, own: &[Expr], keys: LogicalPlan, join: &Join) -> Result<LogicalPlan> {
    let on = own.iter().cloned().zip(keys.schema().columns().into_iter().map(Expr::Column)).collect();
    matching(rows, keys, on, None, join)
}

/// The old and new rows of a lookup, to which all of a join's condition can be put. So a rate touches only the rows of
/// its own interval, and not every row of its currency.
fn changed_rows(
    lookup: &LogicalPlan,
    pairs: &[(Expr, Expr)],
    join: &Join,
    changes: &Changes,
) -> Result<Option<LogicalPlan>> {
    if changes.pass_through(lookup)? {
        return bind(lookup.clone(), changes.rows).map(Some);
    }
    if lookup.exists(|node| Ok(changes.time_read_by(node).is_some()))? {
        return Ok(None);
    }
    let is_flat = lookup.schema().fields().iter().all(|field| !field.data_type().is_nested());
    let Some(before) = changes.earlier.tables.as_ref().filter(|_| is_flat && is_repeatable(lookup, changes.facts))
    else {
        return Ok(None);
    };
    let own_keys = pairs.iter().map(|(_, own)| own.clone()).collect_vec();
    let changed_keys = if pairs.is_empty() { None } else { affected(lookup, &own_keys, changes)? };
    let touched = match changed_keys.map(union_of).transpose()?.flatten() {
        Some(keys) => Some(keys),
        None if pairs.is_empty() => None,
        None => return Ok(None),
    };
    let own = lookup.schema().columns();
    let name = |index: usize| format!("_medal_column_{index}");
    let named = |name: &str| Expr::Column(datafusion::common::Column::new_unqualified(name));
    let counted = |rows: LogicalPlan, count: i64| {
        let rows = touched.clone().map_or(Ok(rows.clone()), |keys| among(&rows, &own_keys, keys, join))?;
        let values = own.iter().enumerate().map(|(index, column)| Expr::Column(column.clone()).alias(name(index)));
        LogicalPlanBuilder::from(rows).project(values.chain([lit(count).alias(COUNT)]))
    };
    let both = counted(lookup.clone(), 1)?.union(counted(bind(lookup.clone(), before)?, -1)?.build()?)?;
    let groups = (0..own.len()).map(|index| named(&name(index)));
    let differing = both.aggregate(groups, [sum(named(COUNT)).alias(NET)])?.filter(named(NET).not_eq(lit(0_i64)))?;
    let restored = own.iter().enumerate();
    let restored =
        restored.map(|(index, column)| named(&name(index)).alias_qualified(column.relation.clone(), &column.name));
    differing.project(restored)?.build().map(Some)
}

const COUNT: &str = "_medal_count";
const NET: &str = "_medal_net";

/// `None` for no plans.
fn union_of(plans: Vec<LogicalPlan>) -> Result<Option<LogicalPlan>> {
    let mut plans = plans.into_iter();
    let all =
        plans.next().map(|first| plans.try_fold(LogicalPlanBuilder::from(first), LogicalPlanBuilder::union)?.build());
    all.transpose()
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

pub(crate) fn values_of(rows: LogicalPlan, parts: &[Expr]) -> Result<LogicalPlan> {
    let named = parts.iter().enumerate().map(|(index, part)| part.clone().alias(format!("_medal_value_{index}")));
    LogicalPlanBuilder::from(rows).project(named)?.build()
}
