//! Rules out files by their Bloom filters. Statistics cannot where keys are random, as every file spans them all.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::prelude::Expr;
use futures::{StreamExt, TryStreamExt};
use medal_common::Result;
use medal_store::REQUESTS_AT_ONCE;
use parquet::bloom_filter::Sbbf;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};

use crate::engine::spawn;
use crate::file::DataFile;
use crate::keys::KeySet;
use crate::snapshot::Snapshot;

/// A file with fewer rows is read as soon as its filter would be.
pub(crate) const FEWEST_ROWS: usize = 4096;
/// A file is ruled out only if each of some thousands of keys is, so a key must hardly ever pass by chance.
pub(crate) const FALSE_POSITIVES: f64 = 1e-6;
const FOOTER_GUESS: u64 = 32 << 10;

/// Whether the first values are GUIDs, with or without their dashes and braces.
pub fn are_guids(values: &ArrayRef) -> bool {
    let is_guid = |text: &str| {
        let digits = text.bytes().filter(|byte| !b"-{}".contains(byte));
        digits.clone().count() == 32 && digits.clone().all(|digit| digit.is_ascii_hexdigit())
    };
    let mut first = values.as_string_opt::<i32>().into_iter().flatten().flatten().take(16).peekable();
    first.peek().is_some() && first.all(is_guid)
}

impl Snapshot {
    /// As [`Self::split_by`], and by Bloom filters too.
    pub async fn sift_by(&self, condition: &Expr) -> Result<(Self, Self)> {
        let (mut possible, mut others) = self.split_by(condition);
        for (keys, parts) in split_conjunction(condition).into_iter().filter_map(KeySet::in_condition) {
            let is_indexed = |(_, values): &(&Expr, &ArrayRef)| are_guids(values) && values.null_count() == 0;
            let Some((Expr::Column(column), values)) = parts.iter().zip(keys.columns()).find(is_indexed) else {
                continue;
            };
            let try_file = |file| spawn(may_hold(file, column.name.clone(), Arc::clone(values)));
            let answers = futures::stream::iter(possible.files.clone()).map(try_file).buffered(REQUESTS_AT_ONCE.min(8));
            let (kept, ruled_out) = possible.split(&answers.try_collect::<Vec<bool>>().await?.into());
            others.files.extend(ruled_out.files);
            possible = kept;
        }
        Ok((possible, others))
    }
}

async fn may_hold(file: Arc<DataFile>, column: String, values: ArrayRef) -> Result<bool> {
    if file.rows() < FEWEST_ROWS || !file.name.starts_with(DataFile::OWN_PREFIX) {
        return Ok(true);
    }
    let Some(metadata) = footer(&file).await? else { return Ok(true) };
    let [group] = metadata.row_groups() else { return Ok(true) };
    let chunk = group.columns().iter().find(|chunk| chunk.column_path().parts() == [column.as_str()]);
    let Some((start, length)) = chunk.and_then(|chunk| chunk.bloom_filter_offset().zip(chunk.bloom_filter_length()))
    else {
        return Ok(true);
    };
    let start = start.unsigned_abs();
    let filter =
        Sbbf::from_bytes(&file.folder.read_range(&file.name, start..start + u64::from(length.unsigned_abs())).await?)?;
    Ok(values.as_string::<i32>().iter().flatten().any(|value| filter.check(value)))
}

/// `None` for a file that is too short to have one. Reading its rows will say so.
async fn footer(file: &DataFile) -> Result<Option<ParquetMetaData>> {
    let last = |bytes: u64| file.folder.read_range(&file.name, file.bytes.saturating_sub(bytes)..file.bytes);
    let mut tail = last(FOOTER_GUESS).await?;
    let Some(ending) = tail.last_chunk::<FOOTER_SIZE>() else { return Ok(None) };
    let length = FooterTail::try_new(ending)?.metadata_length() + FOOTER_SIZE;
    if length > tail.len() {
        tail = last(length as u64).await?;
    }
    let encoded = tail.len().checked_sub(length).map(|start| &tail[start..tail.len() - FOOTER_SIZE]);
    Ok(encoded.map(ParquetMetaDataReader::decode_metadata).transpose()?)
}
