//! Names what makes a mapping be evaluated in full, and how to avoid it.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{JoinType, LogicalPlan};

use crate::unique::window_calls;

/// For a mapping whose key cannot be traced to its tables.
pub(crate) fn why_untraced(plan: &LogicalPlan) -> String {
    let mut cause = None;
    let search = plan.exists(|node| {
        cause = construct(node);
        Ok(cause.is_some())
    });
    let cause = search.ok().and(cause).unwrap_or("make the key from columns of one of them");
    format!("no column of its key can be traced to a table that it reads: {cause}")
}

fn construct(node: &LogicalPlan) -> Option<&'static str> {
    let has_limit = "a `limit` picks among all the rows; number them within a `partition by` instead";
    match node {
        LogicalPlan::Limit(_) => Some(has_limit),
        LogicalPlan::Sort(sort) if sort.fetch.is_some() => Some(has_limit),
        LogicalPlan::RecursiveQuery(_) => Some("a recursive `with` can lead from any row to any other"),
        LogicalPlan::Window(window) if window_calls(window).any(|call| call.params.partition_by.is_empty()) => {
            Some("a window has no `partition by`; add one, or move what it reads to a table of its own")
        }
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
            Some("a grand total reads every row; one of only exact sums and counts, in a table of its own, need not")
        }
        LogicalPlan::Join(join) if join.join_type == JoinType::Full => {
            Some("a full join may lack either side; make the key from `coalesce` of both sides' join keys")
        }
        _ => None,
    }
}
