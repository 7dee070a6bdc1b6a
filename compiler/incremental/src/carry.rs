//! Takes columns from inside a plan up to its output, where they can be stored beside the rows.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, Projection, SubqueryAlias};
use datafusion::prelude::Expr;
use itertools::Itertools;

/// A plan, and some of its output columns.
pub(crate) type Carried = Option<(LogicalPlan, Vec<Column>)>;

/// Widens the plan by the columns of the topmost node for which `origin` gives any. On the way up they are called
/// `prefix` and a number. `None` if there is no such node, or its columns cannot get out.
pub(crate) fn carry(
    node: &LogicalPlan,
    prefix: &str,
    origin: &dyn Fn(&LogicalPlan) -> Result<Carried>,
) -> Result<Carried> {
    if let Some(found) = origin(node)? {
        return Ok(Some(found));
    }
    match node {
        LogicalPlan::Projection(projection) => {
            let Some((input, columns)) = carry(&projection.input, prefix, origin)? else { return Ok(None) };
            let names = (0..columns.len()).map(|index| format!("{prefix}{index}")).collect_vec();
            let more = columns.into_iter().zip(&names).map(|(column, name)| Expr::Column(column).alias(name));
            let wider = Projection::try_new(projection.expr.iter().cloned().chain(more).collect(), Arc::new(input))?;
            Ok(Some((LogicalPlan::Projection(wider), names.into_iter().map(Column::new_unqualified).collect())))
        }
        LogicalPlan::SubqueryAlias(alias) => {
            let Some((input, columns)) = carry(&alias.input, prefix, origin)? else { return Ok(None) };
            let indices: Vec<usize> =
                columns.iter().map(|column| input.schema().index_of_column(column)).try_collect()?;
            let wider = SubqueryAlias::try_new(Arc::new(input), alias.alias.clone())?;
            let columns = indices.into_iter().map(|index| Column::from(wider.schema.qualified_field(index))).collect();
            Ok(Some((LogicalPlan::SubqueryAlias(wider), columns)))
        }
        LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Window(_) | LogicalPlan::Join(_) => {
            let mut carried = None;
            let wider = node.clone().map_children(|input| {
                let found = if carried.is_none() { carry(&input, prefix, origin)? } else { None };
                let Some((input, columns)) = found else { return Ok(Transformed::no(input)) };
                carried = Some(columns);
                Ok(Transformed::yes(input))
            })?;
            let wider = wider.data.recompute_schema()?;
            let gets_out = |columns: &Vec<Column>| columns.iter().all(|column| wider.schema().has_column(column));
            Ok(carried.filter(gets_out).map(|columns| (wider, columns)))
        }
        _ => Ok(None),
    }
}
