//! One of a table's Parquet files.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{DataFusionError, exec_datafusion_err};
use medal_common::Result;
use medal_store::Folder;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};
use serde::{Deserialize, Serialize};

use crate::deletion::DeletionVector;
use crate::int96;
use crate::rows::conform;
use crate::stats::{Bound, FileStats};

#[derive(Debug, Serialize, Deserialize)]
pub struct DataFile {
    pub folder: Folder,
    pub name: String,
    pub bytes: u64,
    /// Of all its rows, deleted ones too.
    pub stats: FileStats,
    pub deleted: Option<DeletionVector>,
}

/// Tells apart the states of one file, which loses rows to its deletion vector.
pub type FileVersion<'a> = (&'a str, Option<&'a DeletionVector>);

impl DataFile {
    /// Starts the name of every file that medal writes.
    pub const OWN_PREFIX: &str = "medal-";

    pub fn new(folder: Folder, name: String, bytes: u64, stats: FileStats) -> Self {
        Self { folder, name, bytes, stats, deleted: None }
    }

    /// Without those that are marked as deleted.
    pub fn rows(&self) -> usize {
        self.stats.num_records.saturating_sub(self.deleted.as_ref().map_or(0, |deleted| deleted.cardinality))
    }

    pub fn version(&self) -> FileVersion<'_> {
        (&self.name, self.deleted.as_ref())
    }

    /// Which of its rows count. `None` if all do.
    pub(crate) fn live_rows(&self) -> Result<Option<BooleanBuffer>> {
        let damaged = || exec_datafusion_err!("the deletion vector of {}/{} is damaged", self.folder, self.name);
        Ok(self.deleted.as_ref().map(|deleted| deleted.live(self.stats.num_records).ok_or_else(damaged)).transpose()?)
    }

    /// The same file, with its other rows marked as deleted.
    pub(crate) fn with_only(&self, live: &BooleanBuffer) -> Result<Self> {
        let deleted = Some(DeletionVector::all_but(live).map_err(DataFusionError::IoError)?);
        let stats = FileStats { tight_bounds: Some(false), ..self.stats.clone() };
        Ok(Self { deleted, ..Self::new(self.folder.clone(), self.name.clone(), self.bytes, stats) })
    }

    /// All its rows under `schema`, with nulls for the columns that it lacks.
    pub async fn read(&self, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let content = self.folder.read(&self.name).await?;
        let metadata = int96::reader_metadata(&content)?;
        let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(content, metadata);
        if let Some(live) = self.live_rows()? {
            reader = reader.with_row_selection(RowSelection::from_filters(&[live.into()]));
        }
        reader.with_batch_size(8192).build()?.map(|batch| conform(&batch?, schema)).collect()
    }
}

/// One bound of a column for each file, null where it is unknown.
pub(crate) fn bounds(files: &[Arc<DataFile>], column: &str, data_type: &DataType, bound: Bound) -> ArrayRef {
    let text = |file: &Arc<DataFile>| {
        let json =
            if bound == Bound::Least { &file.stats.min_values } else { &file.stats.max_values }.get(column)?.get();
        Some(serde_json::from_str::<String>(json).unwrap_or_else(|_| json.to_owned()))
    };
    cast(&files.iter().map(text).collect::<StringArray>(), data_type)
        .unwrap_or_else(|_| new_null_array(data_type, files.len()))
}
