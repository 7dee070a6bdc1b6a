//! Joins rows to the spans in which they lie, as an order to the rate of its day. A hash join would try every span of
//! the row's key, where this finds the few that can match by a binary search.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::{cast, concat_batches, take_arrays};
use datafusion::arrow::datatypes::{DataType, Int64Type, Schema, SchemaRef};
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{HashMap, NullEquality, Statistics, internal_datafusion_err, resources_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, Join, JoinType, LogicalPlan, Operator};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements,
    PlanProperties, StatisticsArgs,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;

use super::sorting::is_counted;
use super::{Compile, Physical, as_many_rows, evaluate, hold, properties};
use crate::typed::connect;

const SPAN_BYTES: usize = 96;

/// A join whose condition puts a value of its left side between two of its right.
pub(super) struct Shape<'a> {
    point: &'a Expr,
    start: &'a Expr,
    end: &'a Expr,
}

impl<'a> Shape<'a> {
    pub fn of(join: &'a Join) -> Option<Self> {
        let type_in = |value: &Expr, side: &LogicalPlan| value.get_type(side.schema()).ok();
        let hashes_alike = |(left, right): &(Expr, Expr)| {
            let types = type_in(left, &join.left).zip(type_in(right, &join.right));
            types.is_some_and(|(left, right)| {
                left == right && (is_counted(&left) || left.is_decimal() || left == DataType::Utf8)
            })
        };
        if !matches!(join.join_type, JoinType::Inner | JoinType::Left)
            || join.null_equality != NullEquality::NullEqualsNothing
            || !join.on.iter().all(hashes_alike)
        {
            return None;
        }
        let lesser_and_greater = |condition: &'a Expr| match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Lt | Operator::LtEq, right }) => {
                vec![(&**left, &**right)]
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Gt | Operator::GtEq, right }) => {
                vec![(&**right, &**left)]
            }
            Expr::Between(Between { expr, negated: false, low, high }) => vec![(&**low, &**expr), (&**expr, &**high)],
            _ => Vec::new(),
        };
        // As a point, a limit, and whether that is the start.
        let limit = |(low, high): (&'a Expr, &'a Expr)| {
            let fits = |(point, limit, _): &(&Expr, &Expr, bool)| {
                let types = safe_type(point, &join.left).zip(safe_type(limit, &join.right));
                types.is_some_and(|(point, limit)| point == limit)
            };
            [(high, low, true), (low, high, false)].into_iter().find(fits)
        };
        let limits = split_conjunction(join.filter.as_ref()?)
            .into_iter()
            .flat_map(lesser_and_greater)
            .filter_map(limit)
            .collect_vec();
        let mut pairs = limits.iter().cartesian_product(&limits);
        let (&(point, start, _), &(_, end, _)) = pairs.find(|(start, end)| start.0 == end.0 && start.2 && !end.2)?;
        Some(Self { point, start, end })
    }
}

/// The type of a value that is a column of this side, or one that is only widened. Any other may fail on a row that
/// matches nothing.
fn safe_type(value: &Expr, side: &LogicalPlan) -> Option<DataType> {
    let column = match value {
        Expr::Cast(widened) => &widened.expr,
        Expr::ScalarFunction(call) if call.name() == "cast" => {
            call.args.first().filter(|day| day.get_type(side.schema()).is_ok_and(|from| from == DataType::Date32))?
        }
        other => other,
    };
    column.try_as_col().filter(|column| side.schema().has_column(column))?;
    value.get_type(side.schema()).ok().filter(is_counted)
}

pub(super) fn plan(
    join: &Join,
    [left, right]: [&Arc<dyn ExecutionPlan>; 2],
    compile: Compile,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let Some(Shape { point, start, end }) = Shape::of(join) else { return Ok(None) };
    let (of_left, of_right) = (|value| compile(value, join.left.schema()), |value| compile(value, join.right.schema()));
    let equalities = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    let pads = join.join_type == JoinType::Left;
    let (left_schema, right_schema) = (left.schema(), right.schema());
    let padded = right_schema
        .fields()
        .iter()
        .map(|field| Arc::new((**field).clone().with_nullable(pads || field.is_nullable())));
    let work = Work {
        left_keys: join.on.iter().map(|(key, _)| of_left(key)).try_collect()?,
        right_keys: join.on.iter().map(|(_, key)| of_right(key)).try_collect()?,
        point: of_left(point)?,
        ends: [of_right(start)?, of_right(end)?],
        condition: compile(&connect(Operator::And, equalities.chain(join.filter.clone())).is_true(), &join.schema)?,
        pads,
        schema: Arc::new(Schema::new(left_schema.fields().iter().cloned().chain(padded).collect_vec())),
    };
    Ok(Some(RangeJoinExec::over(Arc::new(work), Arc::clone(left), Arc::clone(right))))
}

#[derive(Debug)]
struct Work {
    left_keys: Vec<Physical>,
    right_keys: Vec<Physical>,
    point: Physical,
    ends: [Physical; 2],
    /// All of the join's. The search only finds the pairs to which it is put.
    condition: Physical,
    /// A left row that matches nothing is kept.
    pads: bool,
    schema: SchemaRef,
}

fn hashes(keys: &[Physical], rows: &RecordBatch) -> Result<Vec<u64>> {
    let (keys, mut hashes) =
        (keys.iter().map(|key| evaluate(key, rows)).collect::<Result<Vec<_>>>()?, vec![0; rows.num_rows()]);
    create_hashes(&keys, &QualityRandomState::with_seed(0), &mut hashes)?;
    Ok(hashes)
}

fn numbers(value: &Physical, rows: &RecordBatch) -> Result<Int64Array> {
    Ok(cast(&evaluate(value, rows)?, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

#[derive(Clone, Copy)]
struct Span {
    start: i64,
    end: i64,
    /// The latest end among this span and those of its key that start before it.
    reach: i64,
    row: u32,
}

/// The right side, held whole.
struct Spans {
    rows: RecordBatch,
    /// Each key's lie together, by their starts.
    spans: Vec<Span>,
    by_hash: HashMap<u64, Range<usize>>,
    _memory: MemoryReservation,
}

impl Spans {
    async fn read(work: Arc<Work>, input: SendableRecordBatchStream, memory: MemoryReservation) -> Result<Self> {
        let (schema, batches) = (input.schema(), hold(input, &memory, SPAN_BYTES).await?);
        let rows = concat_batches(&schema, &batches).map_err(|cause| resources_datafusion_err!("{cause}"))?;
        let (starts, ends) = (numbers(&work.ends[0], &rows)?, numbers(&work.ends[1], &rows)?);
        let whole = itertools::izip!(hashes(&work.right_keys, &rows)?, &starts, &ends, 0_u32..);
        let sorted =
            whole.filter_map(|(hash, start, end, row)| Some((hash, start?, end?, row))).sorted_unstable().collect_vec();
        let (mut spans, mut by_hash) = (Vec::with_capacity(sorted.len()), HashMap::new());
        for own in sorted.chunk_by(|left, right| left.0 == right.0) {
            by_hash.insert(own[0].0, spans.len()..spans.len() + own.len());
            spans.extend(own.iter().scan(i64::MIN, |reach, &(_, start, end, row)| {
                *reach = end.max(*reach);
                Some(Span { start, end, reach: *reach, row })
            }));
        }
        Ok(Self { rows, spans, by_hash, _memory: memory })
    }

    /// The rows of the spans that hold the point, counting both their ends.
    fn around(&self, hash: u64, point: i64) -> impl Iterator<Item = u32> {
        let own = self.by_hash.get(&hash).map_or(&[][..], |places| &self.spans[places.clone()]);
        let started = own[..own.partition_point(|span| span.start <= point)].iter().rev();
        started.take_while(move |span| span.reach >= point).filter(move |span| span.end >= point).map(|span| span.row)
    }
}

impl Work {
    /// The join of these left rows, in batches of about `size` rows.
    fn join(
        self: Arc<Self>,
        spans: Arc<Spans>,
        rows: RecordBatch,
        size: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let (hashes, points, mut next) = (hashes(&self.left_keys, &rows)?, numbers(&self.point, &rows)?, 0);
        Ok(std::iter::from_fn(move || {
            let (first, mut left, mut right) = (next, Vec::new(), Vec::new());
            while next < rows.num_rows() && right.len() < size {
                if points.is_valid(next) {
                    right.extend(spans.around(hashes[next], points.value(next)));
                    left.resize(right.len(), next as u32);
                }
                next += 1;
            }
            (first < next).then(|| self.matches(&spans, &rows, first as u32..next as u32, left.into(), right.into()))
        }))
    }

    /// The pairs that meet the condition, and the `tried` left rows that are in none if those are kept.
    fn matches(
        &self,
        spans: &Spans,
        rows: &RecordBatch,
        tried: Range<u32>,
        left: UInt32Array,
        right: UInt32Array,
    ) -> Result<RecordBatch> {
        let paired = |left: &UInt32Array, right: &UInt32Array| {
            let columns: Vec<ArrayRef> =
                [take_arrays(rows.columns(), left, None)?, take_arrays(spans.rows.columns(), right, None)?].concat();
            let size = RecordBatchOptions::new().with_row_count(Some(left.len()));
            Ok::<_, DataFusionError>(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &size)?)
        };
        let pairs = paired(&left, &right)?;
        let holds = evaluate(&self.condition, &pairs)?;
        let mut kept =
            holds.as_boolean().values().set_indices().map(|pair| (left.value(pair), right.value(pair))).peekable();
        let (mut own, mut other) = (Vec::with_capacity(left.len()), Vec::with_capacity(left.len()));
        for row in tried {
            other.extend(kept.peeking_take_while(|(left, _)| *left == row).map(|(_, right)| Some(right)));
            other.extend((self.pads && other.len() == own.len()).then_some(None));
            own.resize(other.len(), row);
        }
        let is_unchanged = own.len() == left.len() && holds.as_boolean().false_count() == 0;
        if is_unchanged { Ok(pairs) } else { paired(&own.into(), &other.into()) }
    }
}

type SharedSpans = Shared<BoxFuture<'static, Result<Arc<Spans>, Arc<DataFusionError>>>>;

struct RangeJoinExec {
    work: Arc<Work>,
    left: Arc<dyn ExecutionPlan>,
    right: Arc<dyn ExecutionPlan>,
    /// Whichever partition runs first starts reading them, for all.
    spans: std::sync::OnceLock<SharedSpans>,
    properties: Arc<PlanProperties>,
}

impl RangeJoinExec {
    fn over(work: Arc<Work>, left: Arc<dyn ExecutionPlan>, right: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self {
            properties: properties(Arc::clone(&work.schema), &left),
            work,
            left,
            right,
            spans: Default::default(),
        })
    }
}

impl fmt::Debug for RangeJoinExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl DisplayAs for RangeJoinExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for RangeJoinExec {
    fn name(&self) -> &str {
        "RangeJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.left, &self.right]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::UnspecifiedDistribution, Distribution::SinglePartition])
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Physical) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let (left, right) =
            inputs.into_iter().collect_tuple().ok_or_else(|| internal_datafusion_err!("a join has two inputs"))?;
        Ok(Self::over(Arc::clone(&self.work), left, right))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let read_spans = || {
            let memory = MemoryConsumer::new(self.name()).register(task.memory_pool());
            let (work, input) = (Arc::clone(&self.work), self.right.execute(0, Arc::clone(&task)));
            async move { Spans::read(work, input?, memory).await }.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
        };
        let (spans, size) = (self.spans.get_or_init(read_spans).clone(), task.session_config().batch_size());
        let (rows, work) = (self.left.execute(partition, task)?, Arc::clone(&self.work));
        let joined = spans.map_err(DataFusionError::Shared).map_ok(move |spans| {
            let join = move |rows| {
                std::future::ready(Arc::clone(&work).join(Arc::clone(&spans), rows, size).map(stream::iter))
            };
            rows.and_then(join).try_flatten()
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.work.schema), joined.try_flatten_stream())))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition), ChildStats::At(None)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(as_many_rows(inputs.first(), &self.work.schema))
    }
}
