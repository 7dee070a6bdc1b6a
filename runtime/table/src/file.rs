//! One of a table's Parquet files.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use medal_common::Result;
use medal_store::Folder;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde::{Deserialize, Serialize};

use crate::int96;
use crate::rows::conform;
use crate::stats::{Bound, FileStats};

#[derive(Debug, Serialize, Deserialize)]
pub struct DataFile {
    pub folder: Folder,
    pub name: String,
    pub bytes: u64,
    pub stats: FileStats,
}

impl DataFile {
    /// Starts the name of every file that medal writes.
    pub const OWN_PREFIX: &str = "medal-";

    pub fn rows(&self) -> usize {
        self.stats.num_records
    }

    /// All its rows under `schema`, with nulls for the columns that it lacks.
    pub async fn read(&self, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let content = self.folder.read(&self.name).await?;
        let metadata = int96::reader_metadata(&content)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(content, metadata);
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
