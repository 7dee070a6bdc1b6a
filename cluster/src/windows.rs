//! Finds the windows that would reach an executor changed. DataFusion's wire format drops, with no error, a window
//! function's `ignore nulls`, an aggregate's `filter`, and that the optimiser has reversed either to save a sort.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

/// The windows that this one operator computes.
pub fn of(node: &Arc<dyn ExecutionPlan>) -> Option<&[Arc<dyn WindowExpr>]> {
    let bounded = node.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
    bounded.or_else(|| node.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr))
}

pub fn arrives_whole(window: &Arc<dyn WindowExpr>) -> bool {
    // The fields are private. Should their spelling change, no window is sent, and a test says so.
    let ends_in = |value: &dyn Debug, fields: &str| format!("{value:?}").ends_with(fields);
    let any = window.as_any();
    if let Some(standard) = any.downcast_ref::<StandardWindowExpr>() {
        return ends_in(standard.get_standard_func_expr(), "is_reversed: false, ignore_nulls: false }");
    }
    let plain = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    let aggregate = plain.or_else(|| any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
    aggregate.is_some_and(|aggregate| !aggregate.is_reversed()) && ends_in(window, "filter: None }")
}
