//! Spark writes timestamps as INT96, also when it rewrites one of medal's tables. Arrow takes those for nanoseconds,
//! which reach only from 1677 to 2262, unless it is asked for microseconds.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::config::TableParquetOptions;
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use medal_common::Result;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};

pub fn scan_options() -> TableParquetOptions {
    let mut options = TableParquetOptions::default();
    options.global.coerce_int96 = Some("us".to_owned());
    options
}

/// What a reader needs to decode one of a table's files.
pub fn reader_metadata(content: &Bytes) -> Result<ArrowReaderMetadata> {
    let found = ArrowReaderMetadata::load(content, ArrowReaderOptions::new())?;
    let Some(schema) = Int96Coercer::new(found.parquet_schema(), found.schema(), &TimeUnit::Microsecond).coerce()
    else {
        return Ok(found);
    };
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    Ok(ArrowReaderMetadata::try_new(Arc::clone(found.metadata()), options)?)
}
