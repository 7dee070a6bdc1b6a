//! Operators of medal's own, for two things that DataFusion does slowly: windows, and joins on a range.
//!
//! They hold their rows in memory and cannot spill. So a session has them only if it asks, by [`InMemoryOperators`], and
//! whoever asks has to try again without them when memory runs out.

mod frames;
mod range_join;
mod sorting;
mod window;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, Statistics, resources_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning, PhysicalExpr, PlanProperties};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::TryStreamExt;
use itertools::Itertools;

use crate::session::short_circuit;

/// As an extension of a session's configuration, it turns these operators on.
#[derive(Debug)]
pub struct InMemoryOperators;

type Physical = Arc<dyn PhysicalExpr>;
/// Makes an expression ready for the rows of this schema.
type Compile<'a> = &'a dyn Fn(&Expr, &DFSchema) -> Result<Physical>;

/// Marks each window and join that one of these operators can run.
pub(crate) fn mark(plan: LogicalPlan) -> Result<LogicalPlan> {
    // A recursive query runs its operators many times, and these keep what they have read.
    if plan.exists(|node| Ok(matches!(node, LogicalPlan::RecursiveQuery(_))))? {
        return Ok(plan);
    }
    let marked = plan.transform_up(|node| {
        let is_ours = match &node {
            LogicalPlan::Window(window) => window::can_run(window),
            LogicalPlan::Join(join) => range_join::Shape::of(join).is_some(),
            _ => false,
        };
        let inputs = node.inputs().into_iter().cloned().collect();
        Ok(match is_ours {
            true => Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(Marked { node, inputs }) })),
            false => Transformed::no(node),
        })
    });
    Ok(marked?.data)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Marked {
    node: LogicalPlan,
    /// They take the place of the node's own, and have the same columns.
    inputs: Vec<LogicalPlan>,
}

impl PartialOrd for Marked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Marked {
    fn name(&self) -> &str {
        "InMemory"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.node.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "InMemory {}", self.node.display())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { node: self.node.clone(), inputs })
    }
}

pub(crate) struct OperatorPlanner;

#[async_trait]
impl ExtensionPlanner for OperatorPlanner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let compile = |value: &Expr, schema: &DFSchema| {
            planner.create_physical_expr(&short_circuit(value.clone())?, schema, session, context)
        };
        match (node.as_any().downcast_ref::<Marked>().map(|marked| &marked.node), inputs) {
            (Some(LogicalPlan::Window(own)), [input]) => window::plan(own, input, &compile),
            (Some(LogicalPlan::Join(own)), [left, right]) => range_join::plan(own, [left, right], &compile),
            _ => Ok(None),
        }
    }
}

/// Those of an operator that claims nothing about its rows, and has a partition for each of `input`'s.
fn properties(schema: SchemaRef, input: &Arc<dyn ExecutionPlan>) -> Arc<PlanProperties> {
    let partitions = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        partitions,
        EmissionType::Final,
        Boundedness::Bounded,
    ))
}

/// All the stream's rows, with `row_bytes` more reserved for each.
async fn hold(
    mut rows: SendableRecordBatchStream,
    memory: &MemoryReservation,
    row_bytes: usize,
) -> Result<Vec<RecordBatch>> {
    let (mut batches, mut count) = (Vec::new(), 0_usize);
    while let Some(batch) = rows.try_next().await? {
        let bytes =
            |values: &ArrayRef| values.to_data().get_slice_memory_size().unwrap_or(values.get_array_memory_size());
        // Some of the columns are copied into one piece.
        memory.try_grow(2 * batch.columns().iter().map(bytes).sum::<usize>() + batch.num_rows() * row_bytes)?;
        count += batch.num_rows();
        u32::try_from(count).map_err(|_| resources_datafusion_err!("too many rows to hold"))?;
        batches.push(batch);
    }
    batches.retain(|batch| batch.num_rows() > 0);
    Ok(batches)
}

fn evaluate(value: &Physical, rows: &RecordBatch) -> Result<ArrayRef> {
    value.evaluate(rows)?.into_array(rows.num_rows())
}

/// The value on every row, in one piece. There has to be a batch.
fn evaluate_all(value: &Physical, batches: &[RecordBatch]) -> Result<ArrayRef> {
    let parts: Vec<ArrayRef> = batches.iter().map(|rows| evaluate(value, rows)).try_collect()?;
    concat(&parts.iter().map(AsRef::as_ref).collect_vec()).map_err(|cause| resources_datafusion_err!("{cause}"))
}

/// A join above chooses by this which side to hold.
fn as_many_rows(input: Option<&Arc<Statistics>>, schema: &SchemaRef) -> Arc<Statistics> {
    let num_rows = input.map(|input| input.num_rows.to_inexact()).unwrap_or_default();
    Arc::new(Statistics { num_rows, ..Statistics::new_unknown(schema) })
}
