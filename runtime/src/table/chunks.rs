//! Brings each key's rows together, in batches of bounded size, so that a step can work key by key.

use std::ops::Range;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{concat_batches, partition};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::stream::{BoxStream, try_unfold};
use futures::{StreamExt, TryStreamExt};

use super::columns_of;
use crate::Result;
use crate::engine::{Engine, bytes_of, column};

const CHUNK_BYTES: usize = 32 << 20;

/// The plan's rows sorted by `key`, spilling where needed. No key is split between two batches.
pub(crate) async fn sorted_chunks(
    engine: &Engine,
    rows: LogicalPlanBuilder,
    key: &[String],
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let sorted = rows.sort(key.iter().map(|name| column(name).sort(true, true)))?.build()?;
    let chunker = Chunker {
        input: Some(engine.stream(&sorted).await?),
        key: key.to_vec(),
        rows: engine.batch_rows * 8,
        rest: None,
    };
    Ok(try_unfold(chunker, |mut chunker| async { Ok(chunker.next().await?.map(|chunk| (chunk, chunker))) }).boxed())
}

/// The rows of each key in a sorted batch.
pub(crate) fn key_groups(chunk: &RecordBatch, key: &[String]) -> Result<Vec<Range<usize>>> {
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
