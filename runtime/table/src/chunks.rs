//! Brings each key's rows together, in batches of bounded size, so that a step can work key by key.

use std::ops::Range;

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, partition, take_record_batch};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::stream::{BoxStream, try_unfold};
use futures::{StreamExt, TryStreamExt};
use medal_common::Result;

use crate::engine::{Engine, bytes_of, column};
use crate::keys::KeySet;
use crate::rows::columns_of;

const CHUNK_BYTES: usize = 32 << 20;

/// The plan's rows sorted by `key`, spilling where needed. No key is split between two batches.
pub async fn sorted_chunks(
    engine: &Engine,
    rows: LogicalPlanBuilder,
    key: &[String],
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let sorted = rows.sort(key.iter().map(|name| column(name).sort(true, true)))?.build()?;
    Ok(chunks_of_sorted(engine, engine.stream(&sorted).await?, key))
}

pub fn chunks_of_sorted(
    engine: &Engine,
    sorted: SendableRecordBatchStream,
    key: &[String],
) -> BoxStream<'static, Result<RecordBatch>> {
    let chunker = Chunker { input: Some(sorted), key: key.to_vec(), rows: engine.batch_rows * 8, rest: None };
    try_unfold(chunker, |mut chunker| async { Ok(chunker.next().await?.map(|chunk| (chunk, chunker))) }).boxed()
}

/// The same in any order of keys, which spares a small table the sort.
pub async fn grouped_chunks(
    engine: &Engine,
    rows: LogicalPlanBuilder,
    key: &[String],
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let Some(all) = engine.collect_if_small(&rows.clone().build()?).await? else {
        return sorted_chunks(engine, rows, key).await;
    };
    let key = columns_of(&all, key)?;
    let keys = KeySet::new(key.clone())?;
    let mut by_first_row: Vec<_> = (0..all.num_rows()).map(keys.finder(&key)?).zip(0_u32..).collect();
    by_first_row.sort_unstable();
    let mut chunks = Vec::<Vec<u32>>::new();
    for group in by_first_row.chunk_by(|left, right| left.0 == right.0) {
        let rows = group.iter().map(|(_, row)| *row);
        match chunks.last_mut().filter(|chunk| chunk.len() < engine.batch_rows * 4) {
            Some(chunk) => chunk.extend(rows),
            None => chunks.push(rows.collect()),
        }
    }
    Ok(futures::stream::iter(chunks).map(move |rows| Ok(take_record_batch(&all, &UInt32Array::from(rows))?)).boxed())
}

/// The rows of each key in a batch that has them together.
pub fn key_groups(chunk: &RecordBatch, key: &[String]) -> Result<Vec<Range<usize>>> {
    Ok(partition(&columns_of(chunk, key)?)?.ranges())
}

struct Chunker {
    input: Option<SendableRecordBatchStream>,
    key: Vec<String>,
    rows: usize,
    /// The start of a key that may go on in the next batch.
    rest: Option<RecordBatch>,
}

impl Chunker {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(input) = &mut self.input else { return Ok(None) };
        let mut batches = Vec::from_iter(self.rest.take());
        let (mut rows, mut bytes) = (0, 0);
        while let Some(batch) = input.try_next().await? {
            (rows, bytes) = (rows + batch.num_rows(), bytes + bytes_of(&batch));
            let last_key =
                if rows >= self.rows || bytes >= CHUNK_BYTES { key_groups(&batch, &self.key)?.pop() } else { None };
            match last_key {
                Some(last) if last.start > 0 => {
                    batches.push(batch.slice(0, last.start));
                    self.rest = Some(batch.slice(last.start, last.len()));
                    return Ok(Some(concat_batches(&input.schema(), &batches)?));
                }
                _ => batches.push(batch),
            }
        }
        let chunk = concat_batches(&input.schema(), &batches)?;
        self.input = None;
        Ok(Some(chunk).filter(|chunk| chunk.num_rows() > 0))
    }
}
