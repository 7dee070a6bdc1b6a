//! Joins to a subquery that reads the row on its left.
//!
//! The subquery is evaluated once for all the distinct values that it reads from outside, which travel through it as
//! extra key columns, and its rows are then joined back on those values.

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{
    Aggregate, Case, Distinct, Expr, FetchType, Join, JoinType, Limit, LogicalPlan, LogicalPlanBuilder, Operator,
    Projection, SkipType, binary_expr, lit,
};
use itertools::Itertools;

use super::{Analyzer, nodes, sets};
use crate::error::{Result, SqlError};
use crate::syntax::with_stack;
use crate::typed::connect;

/// The kinds of column that are made up for a subquery: its result, what it reads from outside, and the left of `in`.
pub const VALUE: &str = "value";
const OUTER: &str = "outer";
pub const SOUGHT: &str = "sought";

pub fn outer_columns(plan: &LogicalPlan) -> Vec<Column> {
    let mut columns = Vec::new();
    let mut note = |part: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = part
            && !columns.contains(column)
        {
            columns.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    let _ = plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)));
    columns
}

pub fn is_correlated(plan: &LogicalPlan) -> bool {
    !outer_columns(plan).is_empty()
}

/// Turns references to the outer query into plain columns, for an expression that moves out to it.
pub fn unouter(expr: &mut Expr) -> Result<()> {
    nodes::rewrite(expr, |part| {
        Ok(if let Expr::OuterReferenceColumn(_, column) = part { Some(Expr::Column(column.clone())) } else { None })
    })
}

fn same_keys(left: &[Column], right: &[Column]) -> impl Iterator<Item = Expr> {
    left.iter()
        .zip(right)
        .map(|(left, right)| binary_expr(left.clone().into(), Operator::IsNotDistinctFrom, right.clone().into()))
}

fn exprs(columns: &[Column]) -> impl Iterator<Item = Expr> {
    columns.iter().cloned().map(Expr::Column)
}

/// The same rows and the `needed` columns, without the subqueries that have already given each row a value.
///
/// A subquery copies the plan on its left, so copying those too would multiply the plan's size with each one.
fn before_subqueries(plan: &LogicalPlan, needed: &[Column]) -> Result<LogicalPlan> {
    let is_named = |name: &str, kinds: &[&str]| kinds.iter().any(|kind| name.starts_with(&format!("__{kind}")));
    match plan {
        LogicalPlan::Join(join)
            if join.join_type == JoinType::Inner
                && join.right.schema().fields().iter().any(|field| is_named(field.name(), &[VALUE]))
                && join.right.schema().fields().iter().all(|field| is_named(field.name(), &[VALUE, OUTER]))
                && needed.iter().all(|column| join.left.schema().has_column(column)) =>
        {
            before_subqueries(&join.left, needed)
        }
        LogicalPlan::Projection(select)
            if select.schema.fields().last().is_some_and(|field| is_named(field.name(), &[SOUGHT])) =>
        {
            let kept = select.expr.iter().zip(select.schema.columns()).filter(|(_, column)| needed.contains(column));
            let kept = kept.map(|(expr, _)| expr.clone()).collect_vec();
            let read = kept.iter().flat_map(Expr::column_refs).cloned().collect_vec();
            match before_subqueries(&select.input, &read)? {
                input if input.schema() == select.input.schema() => Ok(plan.clone()),
                input => nodes::project(input, kept),
            }
        }
        _ => Ok(plan.clone()),
    }
}

/// A part of the subquery, and its columns that hold the outer values.
type Keyed = (LogicalPlan, Vec<Column>);

struct Decorrelation<'a, 'b> {
    analyzer: &'a mut Analyzer<'b>,
    left: &'a LogicalPlan,
    outer: &'a [Column],
}

impl Analyzer<'_> {
    pub(super) fn dependent_join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        on: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let outer = outer_columns(&right);
        if outer.is_empty() {
            return nodes::join(left, right, kind, on);
        } else if let Some(missing) = outer.iter().find(|column| !left.schema().has_column(column)) {
            let message = format!("a subquery reads `{}`, which is not in the `group by`", missing.name);
            return Err(SqlError::new(crate::ErrorKind::Grouping, message));
        } else if matches!(kind, JoinType::Right | JoinType::Full) {
            return Err(SqlError::unsupported("a right or full join to a lateral subquery"));
        }
        let (right, keys) =
            Decorrelation { analyzer: self, left: &before_subqueries(&left, &outer)?, outer: &outer }.keyed(&right)?;
        nodes::join(left, right, kind, Some(connect(Operator::And, same_keys(&outer, &keys).chain(on))))
    }
}

impl Decorrelation<'_, '_> {
    /// The distinct outer values, under new names.
    fn domain(&mut self) -> Result<Keyed> {
        let keys = self.outer.iter().map(|_| Column::new_unqualified(self.analyzer.fresh(OUTER))).collect_vec();
        let values = exprs(self.outer).zip(&keys).map(|(value, key)| value.alias(&key.name)).collect();
        Ok((nodes::distinct(nodes::project(self.left.clone(), values)?)?, keys))
    }

    fn bound(&self, expr: &Expr, keys: &[Column]) -> Result<Expr> {
        let mut expr = expr.clone();
        nodes::rewrite(&mut expr, |part| {
            let Expr::OuterReferenceColumn(_, column) = part else { return Ok(None) };
            Ok(self.outer.iter().position(|outer| outer == column).map(|position| keys[position].clone().into()))
        })?;
        Ok(expr)
    }

    fn all_bound(&self, exprs: &[Expr], keys: &[Column]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.bound(expr, keys)).collect()
    }

    fn keyed(&mut self, plan: &LogicalPlan) -> Result<Keyed> {
        if !is_correlated(plan) {
            let (domain, keys) = self.domain()?;
            return Ok((nodes::join(plan.clone(), domain, JoinType::Inner, None)?, keys));
        }
        with_stack(|| match plan {
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Limit(limit) => self.limit(limit, &limit.input),
            LogicalPlan::Sort(sort) => self.keyed(&sort.input),
            LogicalPlan::Projection(select) => self.keyed(&select.input).and_then(|input| self.project(select, input)),
            LogicalPlan::Union(union) => {
                let keys = self.domain()?.1;
                let inputs = union.inputs.iter().map(|input| {
                    let (keyed, own) = self.keyed(input)?;
                    let renamed = exprs(&own).zip(&keys).map(|(own, key)| own.alias(&key.name));
                    nodes::project(keyed, exprs(&input.schema().columns()).chain(renamed).collect())
                });
                Ok((sets::union(inputs.collect::<Result<_>>()?)?, keys))
            }
            _ => self.row_by_row(plan),
        })
    }

    fn project(&self, select: &Projection, (input, keys): Keyed) -> Result<Keyed> {
        Ok((
            nodes::project(input, self.all_bound(&select.expr, &keys)?.into_iter().chain(exprs(&keys)).collect())?,
            keys,
        ))
    }

    /// The nodes that pass their input's columns on.
    fn row_by_row(&mut self, plan: &LogicalPlan) -> Result<Keyed> {
        let refused = || {
            SqlError::unsupported("a reference to the outer query in this part of a subquery")
                .help("write it as a join")
        };
        let (input, mut keys) = self.keyed(plan.inputs().first().ok_or_else(refused)?)?;
        let plan = match plan {
            LogicalPlan::Filter(filter) => nodes::filter(input, self.bound(&filter.predicate, &keys)?)?,
            LogicalPlan::Distinct(Distinct::All(_)) => nodes::distinct(input)?,
            LogicalPlan::SubqueryAlias(alias) => {
                keys = keys.iter().map(|key| key.with_relation(alias.alias.clone())).collect();
                nodes::aliased(input, alias.alias.table())?
            }
            LogicalPlan::Unnest(unnest) => LogicalPlanBuilder::from(input)
                .unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?
                .build()?,
            LogicalPlan::Window(window) => {
                let mut functions = self.all_bound(&window.window_expr, &keys)?;
                for function in &mut functions {
                    if let Expr::Alias(alias) = function
                        && let Expr::WindowFunction(function) = &mut *alias.expr
                    {
                        function.params.partition_by.extend(exprs(&keys));
                    }
                }
                nodes::window(input, functions)?
            }
            _ => return Err(refused()),
        };
        Ok((plan, keys))
    }

    fn aggregate(&mut self, aggregate: &Aggregate) -> Result<Keyed> {
        let (input, keys) = self.keyed(&aggregate.input)?;
        let groups = self.all_bound(&aggregate.group_expr, &keys)?.into_iter().chain(exprs(&keys)).collect();
        let grouped = nodes::aggregate(input, groups, self.all_bound(&aggregate.aggr_expr, &keys)?)?;
        if !aggregate.group_expr.is_empty() {
            return Ok((grouped, keys));
        }
        // With no `group by`, outer values that have no rows still get one, in which a count is 0.
        let (domain, all_keys) = self.domain()?;
        let joined =
            nodes::join(domain, grouped, JoinType::Left, Some(connect(Operator::And, same_keys(&all_keys, &keys))))?;
        let values = aggregate.aggr_expr.iter().map(|function| {
            let name = function.qualified_name().1;
            let value = nodes::column(&name);
            match function.clone().unalias() {
                Expr::AggregateFunction(function) if function.func.name() == "count" => Expr::Case(Case::new(
                    None,
                    vec![(value.clone().is_not_null().into(), value.into())],
                    Some(lit(0_i64).into()),
                ))
                .alias(name),
                _ => value,
            }
        });
        Ok((nodes::project(joined, values.chain(exprs(&all_keys)).collect())?, all_keys))
    }

    fn join(&mut self, join: &Join) -> Result<Keyed> {
        if matches!(join.join_type, JoinType::Right | JoinType::Full) {
            return Err(SqlError::unsupported("a reference to the outer query under a right or full join"));
        }
        let (left, keys) = self.keyed(&join.left)?;
        let (right, right_keys) =
            if is_correlated(&join.right) { self.keyed(&join.right)? } else { ((*join.right).clone(), Vec::new()) };
        let on = join.filter.as_ref().map(|on| self.bound(on, &keys)).transpose()?;
        let on = connect(Operator::And, same_keys(&keys, &right_keys).chain(on));
        Ok((nodes::join(left, right, join.join_type, Some(on))?, keys))
    }

    /// A limit for each outer value, which must be applied where the sort keys are still at hand.
    fn limit(&mut self, limit: &Limit, input: &LogicalPlan) -> Result<Keyed> {
        let (order, input): (&[Sort], _) = match input {
            LogicalPlan::Projection(select) => {
                return self.limit(limit, &select.input).and_then(|input| self.project(select, input));
            }
            LogicalPlan::Sort(sort) => (&sort.expr, &*sort.input),
            other => (&[], other),
        };
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(SqlError::unsupported("this `limit`"));
        };
        let (input, keys) = self.keyed(input)?;
        let order =
            order.iter().map(|sort| Ok(sort.with_expr(self.bound(&sort.expr, &keys)?))).collect::<Result<_>>()?;
        let number = self.analyzer.fresh("number");
        let last = fetch.map_or(u64::MAX, |fetch| skip.saturating_add(fetch) as u64);
        let kept = nodes::column(&number).between(lit(skip as u64 + 1), lit(last));
        Ok((nodes::filter(nodes::numbered(input, exprs(&keys).collect(), order, &number)?, kept)?, keys))
    }
}
