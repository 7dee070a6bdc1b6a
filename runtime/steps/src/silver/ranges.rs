//! Cuts a table's keys into ranges of about a file each.
//!
//! Rows are shuffled by range and not by key, or every file would span all keys and a daily load would open them all.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{concat_batches, filter_record_batch, take_arrays};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use futures::TryStreamExt;
use medal_common::Result;
use medal_table::wire::Columns;
use medal_table::{Engine, RowOrder, column, first_where, key_hashes, memory_plan};
use serde::{Deserialize, Serialize};

use crate::executor::{Functions, Job};

/// Enough that few ranges outgrow one file.
const SAMPLED_PER_RANGE: usize = 64;
const MOST_SAMPLED: usize = 1 << 20;
/// Every task is sent all of them.
const MOST_CUTS: usize = 1 << 14;

fn keys_per_range(engine: &Engine) -> usize {
    (engine.file_rows / 4 * 3).max(1)
}

/// Picks one key in so many, by its hash, so that a key counts once however many rows it has.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SampleKeys {
    one_in: usize,
}

impl Job for SampleKeys {
    const NAME: &str = "sample";

    type Input = SendableRecordBatchStream;
    type Output = Columns;
    type Prepared = Self;

    fn prepare(self, _: Engine, _: &mut Functions) -> Result<Self::Prepared> {
        Ok(self)
    }

    async fn run(job: Arc<Self::Prepared>, mut keys: Self::Input) -> Result<Self::Output> {
        let mut picked = Vec::new();
        while let Some(batch) = keys.try_next().await? {
            let is_picked = |hash: u64| Some(hash.is_multiple_of(job.one_in as u64));
            let is_picked: BooleanArray = key_hashes(batch.columns())?.into_iter().map(is_picked).collect();
            picked.push(filter_record_batch(&batch, &is_picked)?);
        }
        Ok(Columns(concat_batches(&keys.schema(), &picked)?.columns().to_vec()))
    }
}

impl SampleKeys {
    pub fn new(engine: &Engine, rows: usize) -> Self {
        Self { one_in: (keys_per_range(engine) / SAMPLED_PER_RANGE).max(rows / MOST_SAMPLED).max(1) }
    }

    pub(super) async fn cuts(self, engine: &Engine, key: SchemaRef, samples: Vec<Columns>) -> Result<Cuts> {
        let samples = samples.into_iter().map(|Columns(sample)| RecordBatch::try_new(Arc::clone(&key), sample));
        let all = memory_plan(concat_batches(&key, &samples.collect::<Result<Vec<_>, _>>()?)?)?;
        let in_order = all.distinct()?.sort(key.fields().iter().map(|part| column(part.name()).sort(true, true)))?;
        let sample = engine.collect(&in_order.build()?).await?;
        let step = (keys_per_range(engine) / self.one_in).max(sample.num_rows() / MOST_CUTS).max(1);
        let indices = UInt64Array::from_iter_values((step..sample.num_rows()).step_by(step).map(|index| index as u64));
        Ok(Cuts(Columns(take_arrays(sample.columns(), &indices, None)?)))
    }
}

/// The first key of each range but the first, in order.
#[derive(Serialize, Deserialize)]
pub(super) struct Cuts(Columns);

impl Cuts {
    /// From the parts of a key to the number of its range.
    pub fn function(&self) -> Arc<ScalarUDF> {
        let Self(Columns(cuts)) = self;
        let (types, cuts) = (cuts.iter().map(|part| part.data_type().clone()).collect(), cuts.clone());
        let range_of = move |parts: &[ColumnarValue]| {
            let keys = ColumnarValue::values_to_arrays(parts)?;
            let order = RowOrder::between(&cuts, &keys).map_err(|error| DataFusionError::External(error.into()))?;
            let rows = |columns: &[ArrayRef]| columns.first().map_or(0, |part| part.len());
            let range = |row| first_where(rows(&cuts), |cut| order.compare(cut, row).is_gt()) as u64;
            Ok(ColumnarValue::Array(Arc::new(UInt64Array::from_iter_values((0..rows(&keys)).map(range)))))
        };
        Arc::new(create_udf("range_of_key", types, DataType::UInt64, Volatility::Immutable, Arc::new(range_of)))
    }
}
