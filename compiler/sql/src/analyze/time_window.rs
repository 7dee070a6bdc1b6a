//! `window(…)` and `session_window(…)`. Each becomes a column that is added to the rows before they are grouped.

use datafusion::common::{Column, ScalarValue};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits};

use super::names::{Attribute, Names};
use super::select::Unnesting;
use super::{Analyzer, nodes};
use crate::error::{ErrorKind, Result, SqlError};
use crate::functions::array::element_type;
use crate::functions::window::Over;
use crate::functions::{Entry, structure};
use crate::syntax::ast::{self, GroupBy, Kind};
use crate::typed::{Typed, choice};

pub fn is_time_window(name: &str) -> bool {
    matches!(name, "window" | "session_window")
}

/// The one time window of a `select`.
pub struct TimeWindow {
    /// For each row, an array of its windows, or else the session that it would have alone.
    periods: Typed,
    column: Attribute,
}

impl Analyzer<'_> {
    pub(super) fn time_window(&mut self, entry: &Entry, call: &ast::Call, names: Names) -> Result<Typed> {
        if !matches!(names.clause, "`select`" | "`group by`" | "`having`") {
            return Err(SqlError::unsupported(format!("`{}` in {}", call.name.text, names.clause))
                .help("select it in a subquery"));
        }
        let plain = Names { subqueries: false, ..Names::of(names.columns, "a time window") };
        let periods = entry.scalar(self.arguments(entry, &call.args, plain)?)?;
        let window = match self.time_window.take() {
            Some(known) if known.periods.expr == periods.expr => known,
            Some(_) => return Err(SqlError::new(ErrorKind::Grouping, "a `select` can have only one time window")),
            None => {
                let period =
                    if call.name.text == "window" { element_type(&periods) } else { periods.data_type.clone() };
                let column = Attribute::new(&call.name.text, Column::new_unqualified(self.fresh("period")), period);
                TimeWindow { periods, column }
            }
        };
        let value = self.use_of(&window.column, &call.name.span);
        self.time_window = Some(window);
        Ok(value)
    }

    /// A time window in `group by` is a column, under the function's name, for the rest of its `select`.
    pub(super) fn name_time_window(&mut self, group: Option<&GroupBy>, columns: &mut Vec<Attribute>) -> Result<()> {
        let Some(GroupBy::Keys(keys) | GroupBy::Sets { keys, .. }) = group else { return Ok(()) };
        for key in keys.iter().filter(|key| matches!(&key.kind, Kind::Call(call) if is_time_window(&call.name.text))) {
            self.expression(key, Names::of(columns, "`group by`"))?;
        }
        let window = self.time_window.as_ref().map(|window| window.column.clone());
        columns.extend(window.filter(|window| !columns.iter().any(|column| column.is_called(&window.name))));
        Ok(())
    }

    /// Adds the window's column. A row is repeated for each window that holds it, and dropped if none does.
    pub(super) fn add_time_window(&mut self, plan: LogicalPlan, keys: &[Expr]) -> Result<LogicalPlan> {
        let Some(TimeWindow { periods, column }) = self.time_window.take() else { return Ok(plan) };
        if column.name == "window" {
            return Unnesting { arrays: vec![periods.expr.alias(column.column.name)], outer: false }.apply(plan);
        } else if !keys.contains(&column.value().expr) {
            return Err(SqlError::new(ErrorKind::Grouping, "`session_window` must be a key of the `group by`"));
        }
        let others: Vec<_> = keys.iter().filter(|key| !key.column_refs().contains(&column.column)).cloned().collect();
        let [start, end] = [0, 1].map(|field| structure::field_at(periods.clone(), field));
        let plan = nodes::filter(plan, start.expr.clone().lt(end.expr.clone()))?;
        let mut session = merged(&start, &end, others)?.expr.alias(column.column.name);
        let plan = self.join_subqueries(plan, &mut [&mut session])?;
        nodes::extend(self.windows(plan, &mut [&mut session])?, [session])
    }
}

/// The span of the periods that touch a row's own, directly or through others.
fn merged(start: &Typed, end: &Typed, partition: Vec<Expr>) -> Result<Typed> {
    let rows_back = |rows| WindowFrameBound::Preceding(ScalarValue::UInt64(rows));
    let earlier = WindowFrame::new_bounds(WindowFrameUnits::Rows, rows_back(None), rows_back(Some(1)));
    let order = vec![Sort::new(start.expr.clone(), true, true)];
    let mut over = Over { partition, order, first_key: None, frame: earlier, ignore_nulls: false };
    let reached = Expr::from(over.function(max_udaf(), vec![end.expr.clone()]));
    let opens = choice(vec![start.expr.clone().lt_eq(reached)], [0_i64, 1].map(Typed::literal).to_vec())?;

    over.frame = WindowFrame::new(Some(false));
    let number = Expr::from(over.function(sum_udaf(), vec![opens.expr]));
    over.partition.push(number);
    (over.order, over.frame) = (Vec::new(), WindowFrame::new(None));
    let ends = [(min_udaf(), start), (max_udaf(), end)]
        .map(|(extreme, time)| time.like(over.function(extreme, vec![time.expr.clone()]).into()));
    Ok(structure::of(vec!["start".into(), "end".into()], ends.to_vec()))
}
