//! The functions that exist only over a window.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{NullTreatment, Sort, WindowFunction};
use datafusion::logical_expr::{Expr, WindowFrame, WindowFunctionDefinition, WindowUDF, lit};

use super::Form::Window;
use super::{Call, Function};
use crate::error::{Result, SqlError};
use crate::kernel::Nulls;
use crate::typed::{Typed, choice};

pub const FUNCTIONS: &[Function] = &[
    Function("row_number() -> int", Window(|_, over| Ok(over.counting(row_number::row_number_udwf(), vec![])))),
    Function("rank([value], ...) -> int", Window(|_, over| Ok(over.counting(rank::rank_udwf(), vec![])))),
    Function("dense_rank([value], ...) -> int", Window(|_, over| Ok(over.counting(rank::dense_rank_udwf(), vec![])))),
    Function(
        "percent_rank([value], ...) -> double",
        Window(|_, over| Ok(over.call(rank::percent_rank_udwf(), vec![], Float64))),
    ),
    Function("cume_dist() -> double", Window(|_, over| Ok(over.call(cume_dist::cume_dist_udwf(), vec![], Float64)))),
    Function(
        "ntile([int = 1]) -> int",
        Window(|call, over| Ok(over.counting(ntile::ntile_udwf(), vec![positive(&call.args[0])?]))),
    ),
    Function("lag(value, [int = 1], [otherwise = null])", Window(|call, over| offset(call, over, -1))),
    Function("lead(value, [int = 1], [otherwise = null])", Window(|call, over| offset(call, over, 1))),
    Function(
        "nth_value(value, int)",
        Window(|call, over| {
            Ok(over.picking(nth_value::nth_value_udwf(), &call.args[0], Some(positive(&call.args[1])?)))
        }),
    ),
];

#[derive(Clone)]
pub struct Over {
    pub partition: Vec<Expr>,
    pub order: Vec<Sort>,
    /// The type of the first key of `order`, if a function needs it.
    pub first_key: Option<DataType>,
    pub frame: WindowFrame,
    pub ignore_nulls: bool,
}

impl Over {
    pub fn function(&self, function: impl Into<WindowFunctionDefinition>, args: Vec<Expr>) -> WindowFunction {
        let mut function = WindowFunction::new(function, args);
        function.params.partition_by = self.partition.clone();
        function.params.order_by = self.order.clone();
        function.params.window_frame = self.frame.clone();
        function.params.null_treatment = self.ignore_nulls.then_some(NullTreatment::IgnoreNulls);
        function
    }

    fn call(&self, function: Arc<WindowUDF>, args: Vec<Expr>, returns: DataType) -> Typed {
        Typed::new(self.function(function, args).into(), returns)
    }

    fn counting(&self, function: Arc<WindowUDF>, args: Vec<Expr>) -> Typed {
        Typed::new(datafusion::logical_expr::cast(self.call(function, args, UInt64).expr, Int32), Int32)
    }

    /// The window in which the row at this offset comes earlier.
    ///
    /// DataFusion's `lead` miscounts over a run of nulls. It would also turn `lag` into `lead` to use the sort of
    /// another window, so the first key is one that no opposite order has.
    fn looking_back(mut self, offset: i64) -> Self {
        if offset > 0 {
            self.order = self.order.iter().map(Sort::reverse).collect();
        }
        if let Some((first, data_type)) = self.order.first_mut().zip(self.first_key.clone()) {
            let args = [Typed::new(first.expr.clone(), data_type.clone()), Typed::literal(first.asc)];
            first.expr = Typed::kernel("one_way", args, data_type, Nulls::First, |args| args.array(0)).expr;
        }
        self
    }

    /// A function that gives `value` as it is in some row of the window.
    pub fn picking(&self, function: Arc<WindowUDF>, value: &Typed, number: Option<Expr>) -> Typed {
        value.like(self.function(function, [value.expr.clone()].into_iter().chain(number).collect()).into())
    }
}

fn positive(number: &Typed) -> Result<Expr> {
    match number.constant_int("this argument")? {
        number @ 1.. => Ok(lit(number)),
        number => Err(SqlError::mistyped(format!("expected a number above 0, not {number}"))),
    }
}

fn offset(call: Call, over: Over, direction: i64) -> Result<Typed> {
    let [value, rows, otherwise] = call.take();
    let rows = direction * rows.constant_int("the offset")?;
    let otherwise = otherwise.implicit(&value.data_type)?;
    if rows == 0 {
        return Ok(value);
    }
    let (over, rows) =
        if over.ignore_nulls && rows.abs() > 1 { (over.looking_back(rows), -rows.abs()) } else { (over, rows) };
    let function = if rows < 0 { lead_lag::lag_udwf() } else { lead_lag::lead_udwf() };
    let shifted = over.picking(function.clone(), &value, Some(lit(rows.abs())));
    if otherwise.as_literal().is_some_and(|otherwise| otherwise.is_null()) {
        return Ok(shifted);
    }
    // DataFusion takes only a literal for the rows past the edge, so a second call tells which those are.
    let probe = if over.ignore_nulls {
        shifted.clone()
    } else {
        over.picking(function, &Typed::literal(true), Some(lit(rows.abs())))
    };
    choice(vec![probe.expr.is_null()], vec![otherwise, shifted])
}
