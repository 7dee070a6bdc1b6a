//! Which columns tell a plan's rows apart, and so whether evaluating it twice must give the same rows.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, NullEquality};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Distinct, ExprSchemable, JoinType, LogicalPlan, Window, WindowFrameUnits};
use datafusion::prelude::Expr;
use itertools::Itertools;
use medal_plan::system;

use crate::bind::table_of;
use crate::normalise::Facts;

/// Whether no two of the plan's rows are equal in all of these columns.
pub(crate) fn is_key(node: &LogicalPlan, columns: &[Column], facts: Facts) -> bool {
    let indices = columns.iter().filter_map(|column| node.schema().maybe_index_of_column(column)).collect_vec();
    let same_in = |input: &LogicalPlan| {
        let own = indices.iter().filter_map(|index| input.schema().iter().nth(*index)).map(Column::from);
        is_key(input, &own.collect_vec(), facts)
    };
    match node {
        LogicalPlan::TableScan(scan) => {
            let Some(table) = table_of(scan).map(|table| facts(&table)) else { return false };
            let has = |name: &str| columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
            table.key_is_unique
                && table.key.iter().all(|name| columns.iter().any(|column| column.name == *name))
                && (!table.versioned || has(system::VALID_FROM))
        }
        LogicalPlan::Filter(filter) => match filter.input.as_ref() {
            // A key has one active version, as it has one for each start.
            LogicalPlan::TableScan(scan) if split_conjunction(&filter.predicate).into_iter().any(is_active_flag) => {
                let start = Column::new(Some(scan.table_name.clone()), system::VALID_FROM.to_lowercase());
                is_key(&filter.input, &[columns, &[start]].concat(), facts)
            }
            input => same_in(input),
        },
        LogicalPlan::Projection(projection) => {
            let plain = |index: &usize| projection.expr[*index].clone().unalias_nested().data.try_as_col().cloned();
            is_key(&projection.input, &indices.iter().filter_map(plain).collect_vec(), facts)
        }
        LogicalPlan::SubqueryAlias(alias) => same_in(&alias.input),
        LogicalPlan::Sort(sort) => same_in(&sort.input),
        LogicalPlan::Window(window) => same_in(&window.input),
        LogicalPlan::Aggregate(aggregate) => (0..aggregate.group_expr.len()).all(|group| indices.contains(&group)),
        LogicalPlan::Distinct(Distinct::All(input)) => {
            (0..node.schema().fields().len()).all(|index| indices.contains(&index)) || same_in(input)
        }
        LogicalPlan::Join(join) => {
            let own = columns.iter().filter(|column| join.left.schema().has_column(column)).cloned().collect_vec();
            let looked_up = join.on.iter().filter_map(|(_, right)| right.try_as_col().cloned()).collect_vec();
            let keeps_rows_single = match join.join_type {
                JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => true,
                JoinType::Inner | JoinType::Left => {
                    join.null_equality == NullEquality::NullEqualsNothing && is_key(&join.right, &looked_up, facts)
                }
                _ => false,
            };
            keeps_rows_single && is_key(&join.left, &own, facts)
        }
        _ => false,
    }
}

fn is_active_flag(condition: &Expr) -> bool {
    condition.try_as_col().is_some_and(|column| column.name.eq_ignore_ascii_case(system::IS_ACTIVE))
}

pub(crate) fn window_calls(window: &Window) -> impl Iterator<Item = &WindowFunction> {
    fn call_in(expression: &Expr) -> Option<&WindowFunction> {
        match expression {
            Expr::Alias(alias) => call_in(&alias.expr),
            Expr::WindowFunction(call) => Some(call),
            _ => None,
        }
    }
    window.window_expr.iter().filter_map(call_in)
}

/// Whether no two rows of a partition tie in the call's order.
pub(crate) fn has_no_ties(call: &WindowFunction, window: &Window, facts: Facts) -> bool {
    let keys = call.params.partition_by.iter().chain(call.params.order_by.iter().map(|sort| &sort.expr));
    is_key(&window.input, &keys.filter_map(Expr::try_as_col).cloned().collect_vec(), facts)
}

/// Whether the plan gives the very same rows each time, whatever order its tables are read in. Only then can what it
/// gave in the last run be worked out again.
pub(crate) fn is_repeatable(plan: &LogicalPlan, facts: Facts) -> bool {
    let ignores_order = |name: &str, args: &[Expr], input: &LogicalPlan| match name {
        "sum" => args.iter().all(|term| term.get_type(input.schema()).is_ok_and(|term| !term.is_floating())),
        other => ["count", "min", "max"].contains(&other),
    };
    let may_vary = |node: &LogicalPlan| match node {
        LogicalPlan::Limit(_) => true,
        LogicalPlan::Sort(sort) => sort.fetch.is_some(),
        LogicalPlan::Aggregate(aggregate) => !aggregate.aggr_expr.iter().all(|call| match call.clone().unalias() {
            Expr::AggregateFunction(call) => ignores_order(call.func.name(), &call.params.args, &aggregate.input),
            _ => false,
        }),
        LogicalPlan::Window(window) => !window_calls(window).all(|call| {
            let frame = &call.params.window_frame;
            let takes_ties_together = frame.units != WindowFrameUnits::Rows
                || frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            ["rank", "dense_rank", "percent_rank", "cume_dist"].contains(&call.fun.name())
                || takes_ties_together && ignores_order(call.fun.name(), &call.params.args, &window.input)
                || has_no_ties(call, window, facts)
        }),
        _ => false,
    };
    plan.exists(|node| Ok(may_vary(node))).is_ok_and(|varies| !varies)
}
