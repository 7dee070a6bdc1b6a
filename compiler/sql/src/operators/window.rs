//! Evaluates the common window functions a column at a time, where DataFusion does so row by row. Rows keep their order.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, ScalarValue, Statistics, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, ExprSchemable, Window, WindowFrameBound, WindowFrameUnits, lit};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements,
    PlanProperties, StatisticsArgs,
};
use futures::{TryFutureExt, stream};
use itertools::Itertools;

use super::frames::{Bound, Function};
use super::sorting::{is_counted, sort};
use super::{Compile, Physical, evaluate_all, hold, properties};

/// What sorting a row takes, and then what each function does.
const SORT_BYTES: usize = 32;
const FUNCTION_BYTES: usize = 48;

fn calls(window: &Window) -> Option<Vec<WindowFunction>> {
    let call = |value: &Expr| if let Expr::WindowFunction(call) = value.clone().unalias() { Some(*call) } else { None };
    window.window_expr.iter().map(call).collect()
}

pub(super) fn can_run(window: &Window) -> bool {
    let (Some(calls), schema) = (calls(window), window.input.schema()) else { return false };
    let is_flat = |key: &Expr| key.get_type(schema).is_ok_and(|key| !key.is_nested() && key != DataType::Null);
    let can_sort = |call: &WindowFunction| {
        call.params.partition_by.iter().chain(call.params.order_by.iter().map(|sort| &sort.expr)).all(is_flat)
    };
    calls.iter().map(|call| (&call.params.partition_by, &call.params.order_by)).all_equal()
        && calls.iter().all(|call| can_sort(call) && function(call, schema).is_some())
}

fn function(call: &WindowFunction, schema: &DFSchema) -> Option<Function> {
    let (params, frame) = (&call.params, &call.params.window_frame);
    if params.distinct || params.filter.is_some() || params.null_treatment == Some(NullTreatment::IgnoreNulls) {
        return None;
    }
    let rows = |count: &ScalarValue| match count {
        ScalarValue::UInt64(Some(count)) => i64::try_from(*count).ok(),
        ScalarValue::Int64(Some(count)) if *count >= 0 => Some(*count),
        _ => None,
    };
    let bound = |bound: &WindowFrameBound| match (bound, frame.units) {
        _ if bound.is_unbounded() => Some(Bound::Edge),
        (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows) => Some(Bound::Rows(0)),
        (WindowFrameBound::CurrentRow, _) => Some(Bound::Peers),
        (WindowFrameBound::Preceding(count), WindowFrameUnits::Rows) => Some(Bound::Rows(-rows(count)?)),
        (WindowFrameBound::Following(count), WindowFrameUnits::Rows) => Some(Bound::Rows(rows(count)?)),
        _ => None,
    };
    let frame = || Some([bound(&frame.start_bound)?, bound(&frame.end_bound)?]);
    let value = params.args.first().and_then(|value| value.get_type(schema).ok()).unwrap_or(DataType::Null);
    let is_ordered = is_counted(&value) || matches!(value, DataType::Decimal128(..) | DataType::Utf8);
    Some(match (call.fun.name(), params.args.as_slice()) {
        ("row_number", []) => Function::RowNumber,
        ("rank", []) => Function::Rank,
        ("dense_rank", []) => Function::DenseRank,
        ("lag", [_, Expr::Literal(count, _)]) if value != DataType::Null => Function::Shift(-rows(count)?),
        ("lead", [_, Expr::Literal(count, _)]) if value != DataType::Null => Function::Shift(rows(count)?),
        ("count", [_]) => Function::Count(frame()?),
        ("sum", [_]) if matches!(value, DataType::Int64 | DataType::Decimal128(..)) => Function::Sum(frame()?),
        ("min", [_]) if is_ordered => Function::Min(frame()?),
        ("max", [_]) if is_ordered => Function::Max(frame()?),
        _ => return None,
    })
}

pub(super) fn plan(
    window: &Window,
    input: &Arc<dyn ExecutionPlan>,
    compile: Compile,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let (calls, own) = (calls(window).unwrap_or_default(), window.input.schema());
    let Some(first) = calls.first().map(|call| &call.params) else { return Ok(None) };
    let partition = first.partition_by.iter().map(|key| (key, SortOptions::default()));
    let order = first.order_by.iter().map(|sort| (&sort.expr, SortOptions::new(!sort.asc, sort.nulls_first)));
    let keys =
        partition.chain(order).map(|(key, options)| compile(key, own).map(|key| (key, options))).try_collect()?;
    let mut functions = Vec::new();
    for call in &calls {
        let Some(function) = function(call, own) else { return Ok(None) };
        functions.push((function, compile(call.params.args.first().unwrap_or(&lit(true)), own)?));
    }
    let added = window.schema.fields().iter().skip(own.fields().len());
    let schema = Arc::new(Schema::new(input.schema().fields().iter().chain(added).cloned().collect_vec()));
    let work = Arc::new(Work { keys, partition_keys: first.partition_by.len(), functions, schema });
    Ok(Some(WindowExec::over(work, Arc::clone(input))))
}

#[derive(Debug)]
struct Work {
    /// Those of the partition, and then those of the order.
    keys: Vec<(Physical, SortOptions)>,
    partition_keys: usize,
    /// Each with its argument.
    functions: Vec<(Function, Physical)>,
    schema: SchemaRef,
}

impl Work {
    fn with_values(&self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        let Some(width) = batches.first().map(RecordBatch::num_columns) else { return Ok(batches) };
        let keys: Vec<_> = self
            .keys
            .iter()
            .map(|(key, options)| evaluate_all(key, &batches).map(|key| (key, *options)))
            .try_collect()?;
        let sorted = sort(&keys, self.partition_keys, batches.iter().map(RecordBatch::num_rows).sum())?;
        drop(keys);
        let mut values = Vec::<ArrayRef>::new();
        for ((function, argument), field) in self.functions.iter().zip(&self.schema.fields()[width..]) {
            values.push(sorted.apply(*function, &evaluate_all(argument, &batches)?, field.data_type())?);
        }
        let mut start = 0;
        let widen = |batch: RecordBatch| {
            let own = values.iter().map(|values| values.slice(start, batch.num_rows())).collect_vec();
            start += batch.num_rows();
            Ok(RecordBatch::try_new(Arc::clone(&self.schema), [batch.columns(), &own].concat())?)
        };
        batches.into_iter().map(widen).collect()
    }
}

#[derive(Debug)]
struct WindowExec {
    work: Arc<Work>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl WindowExec {
    fn over(work: Arc<Work>, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { properties: properties(Arc::clone(&work.schema), &input), work, input })
    }
}

impl DisplayAs for WindowExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for WindowExec {
    fn name(&self) -> &str {
        "InMemoryWindowExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let keys = self.work.keys.iter().take(self.work.partition_keys).map(|(key, _)| Arc::clone(key)).collect_vec();
        let together = if keys.is_empty() { Distribution::SinglePartition } else { Distribution::KeyPartitioned(keys) };
        InputDistributionRequirements::new(vec![together])
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Physical) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a window has no input"))?;
        Ok(Self::over(Arc::clone(&self.work), input))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new(self.name()).register(task.memory_pool());
        let (rows, work) = (self.input.execute(partition, task)?, Arc::clone(&self.work));
        let evaluated = async move {
            let batches = hold(rows, &memory, SORT_BYTES + FUNCTION_BYTES * work.functions.len()).await?;
            // The memory stays reserved until the last batch is handed on.
            let handed_on = work.with_values(batches)?.into_iter().map(move |batch| {
                let _held = &memory;
                Ok(batch)
            });
            Ok(stream::iter(handed_on))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.work.schema), evaluated.try_flatten_stream())))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(super::as_many_rows(inputs.first(), &self.work.schema))
    }
}
