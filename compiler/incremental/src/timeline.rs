//! Evaluates a mapping at every time at once: each row carries the span in which it is true, and a join intersects spans.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::max_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Aggregate, ExprFunctionExt, Join, JoinType, LogicalPlan, LogicalPlanBuilder, WindowFrame, WindowFrameBound,
    WindowFrameUnits, when,
};
use datafusion::prelude::{Expr, lit};
use itertools::Itertools;

use crate::Tables;
use crate::bind::stand_in;

/// When a row became true, in microseconds since 1970.
pub const FROM: &str = "_medal_from";
/// When it stopped being true.
pub const TO: &str = "_medal_to";

/// The latest end among a key's earlier rows.
const COVERED: &str = "_medal_covered";
/// 1 on a key's last row.
const REMAINING: &str = "_medal_remaining";
/// What one of a row's three copies stands for.
const ROLE: &str = "_medal_role";
const ITSELF: i8 = 0;
const GAP_BEFORE: i8 = 1;
const GAP_AFTER: i8 = 2;

/// Every plan that this returns has its node's columns, and then the two ends of the span.
pub(crate) struct Timeline<'a> {
    pub tables: &'a Tables,
    /// The only times at which the rows have to be right, if there are such.
    pub moments: Option<&'a LogicalPlan>,
    pub spans: usize,
}

fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

/// A timed plan's own columns, and the ends of its span.
fn parts(plan: &LogicalPlan) -> (Vec<Expr>, Expr, Expr) {
    let mut own = columns(plan.schema());
    let span = own.split_off(own.len() - 2);
    (own, span[0].clone(), span[1].clone())
}

/// `first`, unless `second` is better. A null `second` is never better.
fn unless(first: Expr, better: fn(Expr, Expr) -> Expr, second: Expr) -> Result<Expr> {
    when(better(second.clone(), first.clone()), second).otherwise(first)
}

impl Timeline<'_> {
    /// `None` where the mapping has an operator whose rows depend on each other, such as a window.
    pub fn of(&mut self, node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        if matches!(node, LogicalPlan::RecursiveQuery(_)) {
            return Ok(None);
        }
        let mut inputs = Vec::new();
        for input in node.inputs() {
            let Some(input) = self.of(input)? else { return Ok(None) };
            inputs.push(input);
        }
        let timed = match (node, inputs.as_slice()) {
            (LogicalPlan::TableScan(scan), _) => stand_in(scan, self.tables, &[FROM, TO])?,
            (LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_), _) => {
                return self
                    .finish(node.clone(), columns(node.schema()), node.schema(), lit(i64::MIN), lit(i64::MAX))
                    .map(Some);
            }
            (LogicalPlan::Filter(filter), [input]) => {
                LogicalPlanBuilder::from(input.clone()).filter(filter.predicate.clone())?.build()?
            }
            (LogicalPlan::SubqueryAlias(_), [input]) => input.clone(),
            (LogicalPlan::Sort(sort), [input]) if sort.fetch.is_none() => input.clone(),
            (LogicalPlan::Projection(projection), [input]) => {
                let (_, from, to) = parts(input);
                return self.finish(input.clone(), projection.expr.clone(), node.schema(), from, to).map(Some);
            }
            (LogicalPlan::Union(_), _) => union(inputs)?,
            (LogicalPlan::Aggregate(aggregate), [input]) => return self.aggregate(aggregate, input.clone()),
            (LogicalPlan::Join(join), [left, right]) => return self.join(join, left.clone(), right.clone()),
            _ => return Ok(None),
        };
        let (own, from, to) = parts(&timed);
        self.finish(timed, own, node.schema(), from, to).map(Some)
    }

    fn finish(
        &mut self,
        plan: LogicalPlan,
        own: Vec<Expr>,
        names: &DFSchema,
        from: Expr,
        to: Expr,
    ) -> Result<LogicalPlan> {
        self.spans += 1;
        let own = own
            .into_iter()
            .zip(names.iter())
            .map(|(value, (table, field))| value.unalias().alias_qualified(table.cloned(), field.name()));
        let span = [from.alias(format!("{FROM}_{}", self.spans)), to.alias(format!("{TO}_{}", self.spans))];
        LogicalPlanBuilder::from(plan).project(own.chain(span))?.build()
    }

    /// Groups the rows of each moment apart. A grand total would lack its row at a moment that has none.
    fn aggregate(&mut self, aggregate: &Aggregate, input: LogicalPlan) -> Result<Option<LogicalPlan>> {
        let Some(moments) = self.moments.filter(|_| !aggregate.group_expr.is_empty()) else { return Ok(None) };
        let name = format!("_medal_moment_{}", self.spans);
        let moments = LogicalPlanBuilder::from(moments.clone())
            .project(columns(moments.schema()).into_iter().map(|moment| moment.alias(&name)))?;
        let (moment, (_, from, to)) = (Expr::Column(Column::new_unqualified(name)), parts(&input));
        let rows = moments.join_on(input, JoinType::Inner, [from.lt_eq(moment.clone()), moment.clone().lt(to)])?;
        let groups = aggregate.group_expr.iter().cloned().chain([moment.clone()]).collect();
        let grouped = Aggregate::try_new(Arc::new(rows.build()?), groups, aggregate.aggr_expr.clone())?;
        let own = columns(&grouped.schema).into_iter().filter(|column| *column != moment).collect();
        self.finish(LogicalPlan::Aggregate(grouped), own, &aggregate.schema, moment.clone(), moment + lit(1_i64))
            .map(Some)
    }

    fn join(&mut self, join: &Join, left: LogicalPlan, right: LogicalPlan) -> Result<Option<LogicalPlan>> {
        let (left_keys, right_keys): (Vec<Expr>, Vec<Expr>) = join.on.iter().cloned().unzip();
        let (right, right_keys) = match join.join_type {
            JoinType::Inner => (right, right_keys),
            JoinType::Left if join.filter.is_none() && !join.on.is_empty() => self.with_gaps(right, right_keys)?,
            _ => return Ok(None),
        };
        let ((mut own, left_from, left_to), (right_own, right_from, right_to)) = (parts(&left), parts(&right));
        own.extend(right_own.into_iter().take(join.right.schema().fields().len()));
        let overlap = left_from.clone().lt(right_to.clone()).and(right_from.clone().lt(left_to.clone()));
        let filter = join.filter.iter().cloned().fold(overlap, Expr::and);
        let on = left_keys.into_iter().zip(right_keys).collect();
        let joined = Join::try_new(
            Arc::new(left),
            Arc::new(right),
            on,
            Some(filter),
            join.join_type,
            join.join_constraint,
            join.null_equality,
            false,
        )?;
        let (from, to) = (unless(left_from, Expr::gt, right_from)?, unless(left_to, Expr::lt, right_to)?);
        self.finish(LogicalPlan::Join(joined), own, &join.schema, from, to).map(Some)
    }

    /// Adds a row of nulls for each span in which a join key has no row, so that a left join finds exactly one kind of
    /// match at every time. The keys become columns of their own, which those rows keep.
    fn with_gaps(&mut self, rows: LogicalPlan, keys: Vec<Expr>) -> Result<(LogicalPlan, Vec<Expr>)> {
        let (own, from, to) = parts(&rows);
        let key_names: Vec<String> =
            (0..keys.len()).map(|index| format!("_medal_key_{}_{index}", self.spans)).collect();
        let named = |name: &str| Expr::Column(Column::new_unqualified(name));
        let key_columns: Vec<Expr> = key_names.iter().map(|name| named(name)).collect();
        let keyed = own.iter().cloned().chain(keys.into_iter().zip(&key_names).map(|(key, name)| key.alias(name)));
        let present = LogicalPlanBuilder::from(rows).project(keyed.chain([from.clone(), to.clone()]))?;
        let names = Arc::clone(present.schema());

        // Each row gives itself, the gap before it and, if it is its key's last, the gap after it. To read the rows
        // three times for that would triple the plan at every nested join.
        let over = |call: WindowFunction, rows: (WindowFrameBound, WindowFrameBound)| {
            Expr::from(call)
                .partition_by(key_columns.clone())
                .order_by(vec![from.clone().sort(true, true)])
                .window_frame(WindowFrame::new_bounds(WindowFrameUnits::Rows, rows.0, rows.1))
                .build()
        };
        let (one, all) = (ScalarValue::UInt64(Some(1)), ScalarValue::UInt64(None));
        let earlier = (WindowFrameBound::Preceding(all), WindowFrameBound::Preceding(one.clone()));
        let covered = over(WindowFunction::new(max_udaf(), vec![to.clone()]), earlier)?.alias(COVERED);
        let with_next = (WindowFrameBound::CurrentRow, WindowFrameBound::Following(one));
        let remaining = over(WindowFunction::new(count_udaf(), vec![lit(1_i64)]), with_next)?.alias(REMAINING);
        let roles = ScalarValue::new_list_nullable(&[ITSELF, GAP_BEFORE, GAP_AFTER].map(Into::into), &DataType::Int8);
        let windowed = present.window([covered, remaining])?;
        let with_roles = columns(windowed.schema()).into_iter().chain([lit(ScalarValue::List(roles)).alias(ROLE)]);
        let copies = windowed.project(with_roles)?.unnest_column(Column::new_unqualified(ROLE))?;

        let is = |role: i8| named(ROLE).eq(lit(role));
        let (uncovered, end) =
            (unless(lit(i64::MIN), Expr::gt, named(COVERED))?, unless(to.clone(), Expr::gt, named(COVERED))?);
        let has_gap_before = is(GAP_BEFORE).and(uncovered.clone().lt(from.clone()));
        let has_gap_after = is(GAP_AFTER).and(named(REMAINING).eq(lit(1_i64))).and(end.clone().lt(lit(i64::MAX)));
        let copies = copies.filter(is(ITSELF).or(has_gap_before).or(has_gap_after))?.build()?;
        let by_role = |itself, before, after| when(is(ITSELF), itself).when(is(GAP_BEFORE), before).otherwise(after);
        let (start, stop) = (by_role(from.clone(), uncovered, end)?, by_role(to, from, lit(i64::MAX))?);
        let values = own.into_iter().map(|value| when(is(ITSELF), value).end());
        let values = values.chain(key_columns.iter().cloned().map(Ok)).try_collect()?;
        Ok((self.finish(copies, values, &names, start, stop)?, key_columns))
    }
}

/// By position, whatever the inputs call their columns.
fn union(inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    let numbered = |input: LogicalPlan| {
        let values =
            columns(input.schema()).into_iter().enumerate().map(|(index, value)| value.alias(format!("u{index}")));
        LogicalPlanBuilder::from(input).project(values)?.build().map(Arc::new)
    };
    Ok(LogicalPlan::Union(datafusion::logical_expr::Union::try_new_with_loose_types(
        inputs.into_iter().map(numbered).try_collect()?,
    )?))
}

/// Gives the span its public names.
pub(crate) fn with_public_span(timed: LogicalPlan) -> Result<LogicalPlan> {
    let (own, from, to) = parts(&timed);
    LogicalPlanBuilder::from(timed).project(own.into_iter().chain([from.alias(FROM), to.alias(TO)]))?.build()
}
