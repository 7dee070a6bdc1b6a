//! `over (…)`, and the nodes that compute window functions.

use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits};

use super::names::{Names, same};
use super::{Analyzer, nodes};
use crate::cast::narrowed;
use crate::error::{ErrorKind, Result, SqlError};
use crate::functions::apply;
use crate::functions::window::Over;
use crate::kernel::{Nulls, fault};
use crate::syntax::ast::{self, Bound, Window};
use crate::time::DAY;
use crate::typed::Typed;
use crate::types;

impl Analyzer<'_> {
    /// The window of a call. One that `ranks` needs an order.
    pub(super) fn over(&mut self, call: &ast::Call, names: Names, ranks: bool) -> Result<Over> {
        let name = &call.name.text;
        let misplaced = |message: String| SqlError::new(ErrorKind::Grouping, message);
        let mut window = call.over.as_ref().ok_or_else(|| misplaced(format!("`{name}` needs `over (…)`")))?;
        let named = names.windows.ok_or_else(|| {
            misplaced(format!("a window function cannot stand in {}", names.clause))
                .help("compute it in a subquery, or filter with `qualify`")
        })?;
        for _ in 0..=named.len() {
            if let Window::Named(wanted) = window {
                let found = named.iter().find(|(known, _)| same(&known.text, &wanted.text));
                window = &found
                    .ok_or_else(|| misplaced(format!("there is no window `{}`", wanted.text)).at(&wanted.span))?
                    .1;
            }
        }
        let Window::Inline { partition, order, frame } = window else {
            return Err(misplaced("this window is defined by itself".into()));
        };
        if ranks && order.is_empty() {
            return Err(misplaced(format!("the window of `{name}` needs an `order by`")));
        }
        let is_running =
            |frame: &ast::Frame| matches!((&frame.start, &frame.end), (Bound::Preceding(None), Bound::Current));
        let fits = |frame| !ranks || name == "nth_value" || is_running(frame) && name != "lag" && name != "lead";
        if !frame.as_deref().is_none_or(fits) {
            return Err(misplaced(format!("`{name}` takes no frame")).help("leave out `rows …` or `range …`"));
        }
        let partition =
            partition.iter().map(|key| Ok(self.key(key, names)?.with_one_zero().expr)).collect::<Result<_>>()?;
        let keys =
            order.iter().map(|key| Ok(self.key(&key.value, names)?.with_one_zero())).collect::<Result<Vec<_>>>()?;
        let sort =
            |(key, order): (&Typed, &ast::Order)| Sort::new(key.expr.clone(), order.ascending, order.nulls_first);
        let mut order: Vec<_> = keys.iter().zip(order).map(sort).collect();
        let mut frame = self.frame(frame.as_deref(), &keys, &mut order)?;
        // DataFusion takes a range only over some types. With no offset, counting groups of equal rows is the same.
        let is_odd = |key: &Typed| {
            key.data_type == DataType::Binary || key.data_type.is_nested() || types::is_interval(&key.data_type)
        };
        let has_offset = [&frame.start_bound, &frame.end_bound]
            .iter()
            .any(|bound| !bound.is_unbounded() && **bound != WindowFrameBound::CurrentRow);
        if frame.units == WindowFrameUnits::Range && keys.iter().any(is_odd) && !has_offset {
            frame = WindowFrame::new_bounds(WindowFrameUnits::Groups, frame.start_bound, frame.end_bound);
        }
        let first_key = keys.first().map(|key| key.data_type.clone());
        Ok(Over { partition, order, first_key, frame, ignore_nulls: call.ignore_nulls == Some(true) })
    }

    fn frame(&mut self, frame: Option<&ast::Frame>, keys: &[Typed], order: &mut [Sort]) -> Result<WindowFrame> {
        let whole = WindowFrame::new(None);
        let Some(frame) = frame else { return Ok(if keys.is_empty() { whole } else { WindowFrame::new(Some(false)) }) };
        if let (Bound::Preceding(None), Bound::Following(None)) = (&frame.start, &frame.end) {
            return Ok(whole);
        } else if !frame.rows && keys.is_empty() {
            return Err(SqlError::syntax("a `range` frame needs an `order by`"));
        }
        let mut bound = |bound: &Bound| {
            let (Bound::Preceding(offset) | Bound::Following(offset)) = bound else {
                return Ok((WindowFrameBound::CurrentRow, 0.0));
            };
            let (mut value, mut size, mut precedes) =
                (ScalarValue::UInt64(None), f64::INFINITY, matches!(bound, Bound::Preceding(_)));
            if let Some(written) = offset {
                let mut offset = self.expression(written, Names::of(&[], "a window frame"))?;
                if rough_size(&offset).is_some_and(|size| size < 0.0) {
                    (offset, precedes) = (apply("negative", [offset])?, !precedes);
                }
                (value, size) = distance(offset, frame.rows, keys, order).map_err(|error| error.at(&written.span))?;
            }
            Ok::<_, SqlError>(match precedes {
                true => (WindowFrameBound::Preceding(value), -size),
                false => (WindowFrameBound::Following(value), size),
            })
        };
        let ((start, from), (end, to)) = (bound(&frame.start)?, bound(&frame.end)?);
        if from > to || from == f64::INFINITY || to == f64::NEG_INFINITY {
            return Err(SqlError::syntax("this window frame ends before it starts"));
        }
        if let ([key], [sort], false) = (keys, order, frame.rows) {
            sort.expr = within_reach(key, sort, [&start, &end]).unwrap_or_else(|| sort.expr.clone());
        }
        Ok(WindowFrame::new_bounds(
            if frame.rows { WindowFrameUnits::Rows } else { WindowFrameUnits::Range },
            start,
            end,
        ))
    }

    /// Computes the window functions in `exprs`, and leaves columns in their place.
    pub(super) fn windows(&mut self, mut plan: LogicalPlan, exprs: &mut [&mut Expr]) -> Result<LogicalPlan> {
        // One function may take another's result through an alias, so the innermost go first.
        while exprs.iter().any(|expr| nodes::contains(expr, nodes::is_window)) {
            let mut found: Vec<(Expr, String)> = Vec::new();
            for expr in exprs.iter_mut() {
                nodes::rewrite(expr, |part| {
                    let innermost = nodes::is_window(part)
                        && !nodes::contains(part, |inner| nodes::is_window(inner) && !std::ptr::eq(inner, part));
                    Ok(innermost.then(|| self.slot(&mut found, part, "window")))
                })?;
            }
            while let Some((Expr::WindowFunction(first), _)) = found.first().cloned() {
                let alike = found.extract_if(.., |(other, _)| {
                    matches!(other, Expr::WindowFunction(other) if other.params.partition_by == first.params.partition_by && other.params.order_by == first.params.order_by)
                });
                plan = nodes::window(plan, alike.map(|(function, name)| function.alias(name)).collect())?;
            }
        }
        Ok(plan)
    }

    /// The column that will hold an expression, which is added to `found` unless it is there.
    pub(super) fn slot(&mut self, found: &mut Vec<(Expr, String)>, expr: &Expr, kind: &str) -> Expr {
        let index = found.iter().position(|(known, _)| known == expr).unwrap_or_else(|| {
            found.push((expr.clone(), self.fresh(kind)));
            found.len() - 1
        });
        nodes::column(&found[index].1)
    }
}

/// An integer key that fails where an end of its frame overflows. DataFusion would stop at the last integer.
fn within_reach(key: &Typed, sort: &Sort, ends: [&WindowFrameBound; 2]) -> Option<Expr> {
    let offset = |end: &WindowFrameBound| match end {
        WindowFrameBound::Preceding(ScalarValue::Int64(Some(size))) => {
            if sort.asc {
                -size
            } else {
                *size
            }
        }
        WindowFrameBound::Following(ScalarValue::Int64(Some(size))) => {
            if sort.asc {
                *size
            } else {
                -size
            }
        }
        _ => 0,
    };
    let offsets = Some(ends.map(offset)).filter(|offsets| key.data_type.is_integer() && *offsets != [0, 0])?;
    let args = [key.clone()].into_iter().chain(offsets.map(Typed::literal));
    let checked = Typed::kernel("within_reach", args, DataType::Int64, Nulls::Passed, |args| {
        args.map(|(key, start, end): (i64, i64, i64)| {
            let fits = |offset: &i64| narrowed(i128::from(key) + i128::from(*offset), args.data_type(0)).is_some();
            match [start, end].into_iter().find(|offset| !fits(offset)) {
                Some(offset) => Err(fault!("overflow: a window's range of {offset} from {key} does not fit its type")),
                None => Ok(key),
            }
        })
    });
    Some(checked.expr)
}

fn rough_size(offset: &Typed) -> Option<f64> {
    match offset.clone().with_units(None).cast(&DataType::Decimal128(38, 6)).cast(&DataType::Float64).constant()? {
        ScalarValue::Float64(size) => size,
        _ => None,
    }
}

/// A frame's offset as DataFusion takes it, and its rough size.
fn distance(offset: Typed, rows: bool, keys: &[Typed], order: &mut [Sort]) -> Result<(ScalarValue, f64)> {
    let size = rough_size(&offset).ok_or_else(|| SqlError::mistyped("a frame's offset must be a constant"))?;
    if rows {
        return Ok((ScalarValue::UInt64(Some(offset.constant_int("a number of rows")? as u64)), size));
    }
    let [key] = keys else {
        return Err(SqlError::syntax("a `range` frame with an offset needs exactly one `order by` key"));
    };
    let interval = |months, micros: i64| {
        ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(
            months,
            (micros / DAY) as i32,
            micros % DAY * 1000,
        )))
    };
    let (compared, value) = match (&key.data_type, offset.constant()) {
        (from, Some(ScalarValue::IntervalYearMonth(Some(months)))) if types::is_datetime(from) => {
            (types::LOCAL_TIMESTAMP, Some(interval(months, 0)))
        }
        (from, Some(ScalarValue::DurationMicrosecond(Some(micros)))) if types::is_datetime(from) => {
            (types::LOCAL_TIMESTAMP, Some(interval(0, micros)))
        }
        (DataType::Date32, Some(ScalarValue::Int32(Some(days)))) => {
            (types::LOCAL_TIMESTAMP, Some(interval(0, i64::from(days).saturating_mul(DAY))))
        }
        (from, _) if from.is_numeric() && offset.data_type.is_numeric() => {
            let wide = if from.is_integer() { DataType::Int64 } else { from.clone() };
            (wide.clone(), offset.clone().cast(&wide).constant())
        }
        _ => (DataType::Null, None),
    };
    let mismatch =
        || SqlError::mistyped(format!("a range over {} cannot be measured in {}", key.type_name(), offset.type_name()));
    let value = value.ok_or_else(mismatch)?;
    order[0].expr = key.clone().cast(&compared).expr;
    Ok((value, size))
}
