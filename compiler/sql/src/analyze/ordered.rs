//! Aggregates over a sorted subquery. In Spark, `collect_list`, `first` and `last` meet its rows in that order.
//!
//! DataFusion drops such a sort, so its keys are carried up and become the aggregates' own order.

use datafusion::logical_expr::expr::{AggregateFunction, Sort};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::{Analyzer, nodes};
use crate::error::Result;
use crate::syntax::with_stack;

fn order_sensitive(aggregate: &mut Expr) -> Option<&mut AggregateFunction> {
    let Expr::Alias(alias) = aggregate else { return None };
    let Expr::AggregateFunction(call) = &mut *alias.expr else { return None };
    let is_sensitive = matches!(call.func.name(), "array_agg" | "first_value" | "last_value");
    (is_sensitive && !call.params.distinct && call.params.order_by.is_empty()).then_some(call)
}

impl Analyzer<'_> {
    pub(super) fn keep_order(&mut self, plan: LogicalPlan, aggregates: &mut [Expr]) -> Result<LogicalPlan> {
        let calls = aggregates.iter_mut().filter_map(order_sensitive).collect_vec();
        if calls.is_empty() {
            return Ok(plan);
        }
        let Some((plan, order)) = self.with_sort_keys(&plan)? else { return Ok(plan) };
        calls.into_iter().for_each(|call| call.params.order_by.clone_from(&order));
        Ok(plan)
    }

    /// If the plan's rows are sorted, the plan with a column for each sort key, and the order by those columns.
    fn with_sort_keys(&mut self, plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<Sort>)>> {
        use LogicalPlan::{Filter, Limit, Projection, SubqueryAlias};
        if let LogicalPlan::Sort(sort) = plan {
            let names = sort.expr.iter().map(|_| self.fresh("order")).collect_vec();
            let keys = sort.expr.iter().zip(&names).map(|(key, name)| key.expr.clone().alias(name));
            let order = sort.expr.iter().zip(&names).map(|(key, name)| key.with_expr(nodes::column(name)));
            return Ok(Some((nodes::extend(plan.clone(), keys)?, order.collect())));
        } else if !matches!(plan, Filter(_) | Limit(_) | Projection(_) | SubqueryAlias(_)) {
            return Ok(None);
        }
        let Some((input, mut order)) = with_stack(|| self.with_sort_keys(plan.inputs()[0]))? else { return Ok(None) };
        let plan = match plan {
            Projection(select) => {
                nodes::project(input, select.expr.iter().chain(order.iter().map(|key| &key.expr)).cloned().collect())?
            }
            SubqueryAlias(alias) => {
                for key in &mut order {
                    if let Expr::Column(column) = &mut key.expr {
                        column.relation = Some(alias.alias.clone());
                    }
                }
                nodes::aliased(input, alias.alias.table())?
            }
            _ => plan.with_new_exprs(plan.expressions(), vec![input])?,
        };
        Ok(Some((plan, order)))
    }
}
