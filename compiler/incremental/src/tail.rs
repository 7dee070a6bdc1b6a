//! Windows that look only a bounded way ahead.
//!
//! A change at one place in an ordered partition cannot touch the rows that lie well before it. So only the
//! partition's **tail** is replaced, and where the frames are bounded behind too, only a few more rows are read.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    ExprSchemable, LogicalPlan, LogicalPlanBuilder, Window, WindowFrameBound, WindowFrameUnits,
};
use datafusion::prelude::Expr;
use itertools::Itertools;

use crate::normalise::Facts;
use crate::route::{descend, restrict};
use crate::unique::{has_no_ties, window_calls};

/// The hidden column that holds each row's place in the order of its window.
pub const ORDER: &str = "_medal_order";

/// "Before" and "after" go by the rising values of the first column of the windows' order, with null least.
#[derive(Clone, Debug)]
pub struct Tail {
    /// How many earlier rows a row's values are made from. `None` if there is no bound.
    pub rows_before: Option<usize>,
    /// How many later ones.
    pub rows_after: usize,
    /// What the windows read.
    pub(crate) input: LogicalPlan,
    /// The slice there, and last the column of the order.
    pub(crate) place: Vec<Expr>,
}

fn is_row_by_row(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_))
}

impl Tail {
    /// Of a plan that ends in windows which are partitioned by `slice`.
    pub(crate) fn of(node: &LogicalPlan, slice: &[Expr], facts: Facts) -> Option<Self> {
        if is_row_by_row(node) {
            return Self::of(node.inputs().first()?, &descend(node, slice)?.pop()??, facts);
        }
        let (mut input, mut orders) = (node, Vec::new());
        let (mut rows_before, mut rows_after) = (Some(0_usize), 0_usize);
        while let LogicalPlan::Window(window) = input {
            let (mut before, mut after) = (Some(0), 0);
            for call in window_calls(window) {
                let (partition, first) = (&call.params.partition_by, call.params.order_by.first()?);
                let is_sliced =
                    partition.iter().all(|key| slice.contains(key)) && slice.iter().all(|key| partition.contains(key));
                let (preceding, following) = reach_of(call, window, facts).filter(|_| is_sliced)?;
                let (own_before, own_after) = if first.asc { (preceding, following) } else { (following, preceding) };
                (before, after) = (before.zip(own_before).map(|(all, own)| own.max(all)), after.max(own_after?));
                orders
                    .push(column_under(&first.expr, window.input.schema()).filter(|_| first.asc == first.nulls_first)?);
            }
            // One window may read what another gave.
            rows_before = rows_before.zip(before).map(|(above, own)| above.saturating_add(own));
            (rows_after, input) = (rows_after.saturating_add(after), &window.input);
        }
        let order = Expr::Column(orders.into_iter().all_equal_value().ok()?);
        let is_counted = |data_type: DataType| {
            data_type.is_signed_integer() || matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
        };
        let place = [slice, &[order]].concat();
        let is_in_input = place.iter().flat_map(Expr::column_refs).all(|column| input.schema().has_column(column));
        (is_in_input && is_counted(place.last()?.get_type(input.schema()).ok()?)).then(|| Self {
            rows_before,
            rows_after,
            input: input.clone(),
            place,
        })
    }

    pub(crate) fn order(&self) -> Option<&Column> {
        self.place.last()?.try_as_col()
    }

    /// The windows' input, where `condition` holds of the slice and the order.
    pub(crate) fn input_where(&self, condition: &dyn Fn(Vec<Expr>) -> Expr) -> Result<LogicalPlan> {
        restrict(&self.input, self.place.clone(), condition)
    }
}

/// The plan, with `input` under its last windows, and with only those of their rows for which `wanted` holds.
pub(crate) fn with_window_input(node: LogicalPlan, input: &LogicalPlan, wanted: &Expr) -> Result<LogicalPlan> {
    fn over(node: LogicalPlan, input: &LogicalPlan) -> Result<LogicalPlan> {
        match node {
            LogicalPlan::Window(_) => Ok(node.map_children(|own| over(own, input).map(Transformed::yes))?.data),
            _ => Ok(input.clone()),
        }
    }
    match node {
        LogicalPlan::Window(_) => LogicalPlanBuilder::from(over(node, input)?).filter(wanted.clone())?.build(),
        _ => Ok(node.map_children(|own| with_window_input(own, input, wanted).map(Transformed::yes))?.data),
    }
}

/// A `range` frame with an offset converts its key, in ways that keep the order.
fn column_under(key: &Expr, schema: &DFSchema) -> Option<Column> {
    let is_time = |value: &Expr| matches!(value.get_type(schema), Ok(DataType::Date32 | DataType::Timestamp(..)));
    let converted = match key {
        Expr::Column(column) => return Some(column.clone()),
        Expr::ScalarFunction(call) if call.name() == "within_reach" => return call.args.first()?.try_as_col().cloned(),
        Expr::ScalarFunction(call) if call.name() == "cast" => call.args.first()?,
        Expr::Cast(cast) => &cast.expr,
        _ => return None,
    };
    let keeps_order = is_time(converted) && matches!(key.get_type(schema), Ok(DataType::Timestamp(..)));
    converted.try_as_col().filter(|_| keeps_order).cloned()
}

type Reach = (Option<usize>, Option<usize>);

/// How many rows before and after its own a call reads, besides those that tie with it. `None` if its values could
/// differ with the way in which ties are broken elsewhere in the partition.
fn reach_of(call: &WindowFunction, window: &Window, facts: Facts) -> Option<Reach> {
    let count = |value: &ScalarValue| match value {
        ScalarValue::UInt64(rows) => usize::try_from((*rows)?).ok(),
        ScalarValue::Int64(rows) => usize::try_from((*rows)?).ok(),
        _ => None,
    };
    let frame = &call.params.window_frame;
    let rows = |bound: &ScalarValue| count(bound).filter(|_| frame.units == WindowFrameUnits::Rows);
    let framed = (
        if let WindowFrameBound::Preceding(bound) = &frame.start_bound { rows(bound) } else { Some(0) },
        if let WindowFrameBound::Following(bound) = &frame.end_bound { rows(bound) } else { Some(0) },
    );
    let offset = || {
        let skips_nulls = call.params.null_treatment == Some(NullTreatment::IgnoreNulls);
        count(call.params.args.get(1)?.as_literal()?).filter(|_| !skips_nulls)
    };
    let is_running = frame.start_bound.is_unbounded() && frame.end_bound == WindowFrameBound::CurrentRow;
    let (reach, minds_ties) = match call.fun.name() {
        "row_number" | "rank" | "dense_rank" => ((None, Some(0)), false),
        "lag" => ((offset(), Some(0)), true),
        "lead" => ((Some(0), offset()), true),
        "sum" | "count" | "min" | "max" => (framed, frame.units == WindowFrameUnits::Rows && !is_running),
        "array_agg" | "first_value" | "last_value" | "nth_value" => (framed, true),
        _ => return None,
    };
    (!minds_ties || has_no_ties(call, window, facts)).then_some(reach)
}
