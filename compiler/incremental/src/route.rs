//! Follows expressions from an operator's output down to its inputs.
//!
//! Expressions **pass** into an input when an output row with given values in them is made only from input rows with
//! those same values. Filtering that input on them then loses no such output row, and changes none.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Filter, Join, JoinType, LogicalPlan, TableScan};
use datafusion::prelude::Expr;

/// Each projection that an expression passes is written out in it, which can double it.
const MOST_PARTS: usize = 10_000;

/// For each input, the expressions there, if they pass into it. `None` if they pass into none.
pub(crate) fn descend(node: &LogicalPlan, parts: &[Expr]) -> Option<Vec<Option<Vec<Expr>>>> {
    let output = node.schema();
    let single = |origin: &dyn Fn(usize) -> Option<Expr>| Some(vec![Some(substitute(parts, output, origin)?)]);
    let same_column =
        |input: &LogicalPlan, index: usize| Some(Expr::Column(Column::from(input.schema().iter().nth(index)?)));
    match node {
        LogicalPlan::Projection(projection) => {
            single(&|index| Some(projection.expr[index].clone().unalias_nested().data))
        }
        LogicalPlan::Filter(Filter { input, .. }) | LogicalPlan::Distinct(Distinct::All(input)) => {
            single(&|index| same_column(input, index))
        }
        LogicalPlan::SubqueryAlias(alias) => single(&|index| same_column(&alias.input, index)),
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => single(&|index| same_column(&sort.input, index)),
        LogicalPlan::Aggregate(aggregate)
            if !aggregate.group_expr.is_empty()
                && !aggregate.group_expr.iter().any(|group| matches!(group, Expr::GroupingSet(_))) =>
        {
            single(&|index| Some(aggregate.group_expr.get(index)?.clone().unalias_nested().data))
        }
        LogicalPlan::Window(window) => single(&|index| {
            let partitions = |column: &Expr| {
                window.window_expr.iter().all(|call| match call.clone().unalias() {
                    Expr::WindowFunction(call) => call.params.partition_by.contains(column),
                    _ => false,
                })
            };
            same_column(&window.input, index).filter(partitions)
        }),
        LogicalPlan::Unnest(unnest) => single(&|index| {
            let from = *unnest.dependency_indices.get(index)?;
            let exploded = unnest.list_type_columns.iter().any(|(list, _)| *list == from)
                || unnest.struct_type_columns.contains(&from);
            same_column(&unnest.input, from).filter(|_| !exploded)
        }),
        LogicalPlan::Union(union) => union
            .inputs
            .iter()
            .map(|input| substitute(parts, output, &|index| same_column(input, index)).map(Some))
            .collect(),
        LogicalPlan::Join(join) => through_join(join, parts),
        _ => None,
    }
}

fn substitute(parts: &[Expr], schema: &DFSchema, origin: &dyn Fn(usize) -> Option<Expr>) -> Option<Vec<Expr>> {
    rewrite(parts, &|part| match part {
        Expr::Column(column) => Some(schema.maybe_index_of_column(column).and_then(origin)),
        _ => None,
    })
}

/// Replaces each outermost part that `replacement` knows. Fails where it gives `Some(None)`.
fn rewrite(parts: &[Expr], replacement: &dyn Fn(&Expr) -> Option<Option<Expr>>) -> Option<Vec<Expr>> {
    let (mut failed, mut seen) = (false, 0);
    let mut replace = |part: Expr| {
        let found = replacement(&part);
        seen += 1;
        failed |= matches!(found, Some(None)) || seen > MOST_PARTS;
        Ok(match found.flatten() {
            Some(new) => Transformed::new(new, true, datafusion::common::tree_node::TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    };
    let parts =
        parts.iter().map(|part| Some(part.clone().transform_down(&mut replace).ok()?.data)).collect::<Option<_>>()?;
    (!failed).then_some(parts)
}

fn through_join(join: &Join, parts: &[Expr]) -> Option<Vec<Option<Vec<Expr>>>> {
    let within =
        |side: &LogicalPlan| parts.iter().flat_map(Expr::column_refs).all(|column| side.schema().has_column(column));
    let moved_to = |right: bool| {
        let side = if right { &join.right } else { &join.left };
        rewrite(parts, &|part| {
            let mut pairs = join.on.iter().map(|(left, other)| if right { (left, other) } else { (other, left) });
            let foreign = matches!(part, Expr::Column(column) if !side.schema().has_column(column));
            pairs.find(|(from, _)| *from == part).map(|(_, to)| Some(to.clone())).or(foreign.then_some(None))
        })
    };
    // The side whose every output row keeps its own values must hold the expressions as they are.
    let sound = match join.join_type {
        JoinType::Inner => true,
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => within(&join.left),
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => within(&join.right),
        JoinType::Full => return through_full_join(join, parts),
    };
    let sides = vec![moved_to(false), moved_to(true)];
    (sound && !join.null_aware && sides.iter().any(Option::is_some)).then_some(sides)
}

/// Only `coalesce` of the two sides of a join key has the key's value on every row.
fn through_full_join(join: &Join, parts: &[Expr]) -> Option<Vec<Option<Vec<Expr>>>> {
    let is_coalesce = |part: &Expr, first: &Expr, second: &Expr| match part {
        Expr::Case(case) if case.expr.is_none() && case.else_expr.as_deref() == Some(second) => {
            matches!(case.when_then_expr.as_slice(), [(when, then)] if **when == first.clone().is_not_null() && **then == *first)
        }
        _ => false,
    };
    let side = |right: bool| {
        rewrite(parts, &|part| {
            let pair =
                join.on.iter().find(|(left, right)| is_coalesce(part, left, right) || is_coalesce(part, right, left));
            pair.map(|pair| Some(if right { &pair.1 } else { &pair.0 }.clone()))
                .or(matches!(part, Expr::Column(_)).then_some(None))
        })
    };
    Some(vec![Some(side(false)?), Some(side(true)?)])
}

/// A scan that the expressions pass into, and what they are there.
pub(crate) struct Reached<'a> {
    pub scan: &'a TableScan,
    pub parts: Vec<Expr>,
}

pub(crate) fn reach<'a>(node: &'a LogicalPlan, parts: Vec<Expr>) -> Vec<Reached<'a>> {
    if let LogicalPlan::TableScan(scan) = node {
        return vec![Reached { scan, parts }];
    }
    let routes = node.inputs().into_iter().zip(descend(node, &parts).unwrap_or_default());
    routes.flat_map(|(input, parts)| parts.map(|parts| reach(input, parts)).unwrap_or_default()).collect()
}

/// Whether the node may be what removes the rows on which one of these expressions fails.
pub(crate) fn guards(node: &LogicalPlan, parts: &[Expr]) -> bool {
    matches!(node, LogicalPlan::Filter(_)) && parts.iter().any(|part| part.try_as_col().is_none())
}

/// The plan's rows for which `condition` holds of the expressions, tested as far down as they pass.
pub(crate) fn restrict(
    node: &LogicalPlan,
    parts: Vec<Expr>,
    condition: &dyn Fn(Vec<Expr>) -> Expr,
) -> Result<LogicalPlan> {
    let Some(routes) = descend(node, &parts).filter(|_| !guards(node, &parts)) else {
        return Ok(LogicalPlan::Filter(Filter::try_new(condition(parts), Arc::new(node.clone()))?));
    };
    let mut routes = routes.into_iter();
    let restricted = node.clone().map_children(|input| match routes.next().flatten() {
        Some(parts) => Ok(Transformed::yes(restrict(&input, parts, condition)?)),
        None => Ok(Transformed::no(input)),
    })?;
    Ok(restricted.data)
}
