//! Writes rows as Parquet files with statistics.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use futures::future::{BoxFuture, FutureExt, try_join_all};
use medal_common::Result;
use medal_store::Folder;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, Type, TypePtr};

use crate::bloom;
use crate::engine::{Engine, bytes_of, spawn};
use crate::file::DataFile;
use crate::rows::conform;
use crate::snapshot::Snapshot;
use crate::stats::FileStats;

/// Wide rows close a file before it has its full count of them.
const FILE_BYTES: usize = 96 << 20;

/// Cuts a stream of batches into files, in order, and encodes them side by side.
pub struct Sink {
    engine: Engine,
    folder: Folder,
    schema: SchemaRef,
    waiting: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    files: Vec<BoxFuture<'static, Result<Arc<DataFile>>>>,
}

impl Sink {
    pub fn new(engine: &Engine, folder: &Folder, schema: &SchemaRef) -> Self {
        let (engine, folder, schema) = (engine.clone(), folder.clone(), Arc::clone(schema));
        Self { engine, folder, schema, waiting: Vec::new(), rows: 0, bytes: 0, files: Vec::new() }
    }

    /// For rows that come in one stream: files of half the size are encoded on more cores, and sooner.
    pub fn in_half_files(mut self) -> Self {
        self.engine.file_rows = self.engine.file_rows.div_ceil(2);
        self
    }

    pub async fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let taken = batch.slice(0, batch.num_rows().min(self.engine.file_rows - self.rows));
            batch = batch.slice(taken.num_rows(), batch.num_rows() - taken.num_rows());
            (self.rows, self.bytes) = (self.rows + taken.num_rows(), self.bytes + bytes_of(&taken));
            self.waiting.push(taken);
            if self.rows == self.engine.file_rows || self.bytes >= FILE_BYTES {
                self.close_file().await?;
            }
        }
        Ok(())
    }

    /// The rows that follow start another file.
    pub async fn close_file(&mut self) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let (batches, folder, schema) =
            (std::mem::take(&mut self.waiting), self.folder.clone(), Arc::clone(&self.schema));
        (self.rows, self.bytes) = (0, 0);
        let slot = self.engine.slot().await?;
        let write = async move {
            let _slot = slot;
            write_file(&folder, &schema, batches).await
        };
        self.files.push(spawn(write).boxed());
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Snapshot> {
        self.close_file().await?;
        Ok(Snapshot { files: try_join_all(self.files).await?, schema: self.schema })
    }
}

/// One file of one row group.
pub async fn write_file(folder: &Folder, schema: &SchemaRef, batches: Vec<RecordBatch>) -> Result<Arc<DataFile>> {
    let (content, metadata) = encode(schema, batches)?;
    store(folder, schema, content, &metadata).await
}

pub(crate) fn encode(schema: &SchemaRef, batches: Vec<RecordBatch>) -> Result<(Vec<u8>, ParquetMetaData)> {
    let properties = properties(schema, &batches);
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut content = Vec::with_capacity(batches.iter().map(bytes_of).sum::<usize>() + 4096);
    let writer = ArrowWriter::try_new_with_options(&mut content, Arc::clone(schema), options)?;
    let (mut writer, _) = writer.into_serialized_writer()?;
    let batches = batches.into_iter().filter(|batch| batch.num_rows() > 0).map(|batch| conform(&batch, schema));
    let batches = batches.collect::<Result<Vec<_>>>()?;
    if !batches.is_empty() {
        let (root, properties) = (writer.schema_descr().root_schema_ptr(), Arc::clone(writer.properties()));
        let mut group = writer.next_row_group()?;
        // An encoder takes 1 MiB before its first value, so only one column has any at a time.
        for (index, (field, stored)) in schema.fields().iter().zip(root.get_fields()).enumerate() {
            let mut encoders = encoders(field, stored, &properties)?;
            for batch in &batches {
                for (encoder, leaf) in encoders.iter_mut().zip(compute_leaves(field, batch.column(index))?) {
                    encoder.write(&leaf)?;
                }
            }
            for encoder in encoders {
                encoder.close()?.append_to_row_group(&mut group)?;
            }
        }
        group.close()?;
    }
    let metadata = writer.close()?;
    Ok((content, metadata))
}

/// One for each leaf of a column. The library makes them only for a whole file, so this is a file of that column alone.
fn encoders(field: &FieldRef, stored: &TypePtr, properties: &Arc<WriterProperties>) -> Result<Vec<ArrowColumnWriter>> {
    let root = Type::group_type_builder("schema").with_fields(vec![Arc::clone(stored)]).build()?;
    let file = SerializedFileWriter::new(std::io::sink(), Arc::new(root), Arc::clone(properties))?;
    let schema = Arc::new(Schema::new(vec![Arc::clone(field)]));
    Ok(ArrowRowGroupWriterFactory::new(&file, schema).create_column_writers(0)?)
}

pub(crate) async fn store(
    folder: &Folder,
    schema: &Schema,
    content: Vec<u8>,
    metadata: &ParquetMetaData,
) -> Result<Arc<DataFile>> {
    let (name, bytes) = (format!("{}{}.parquet", DataFile::OWN_PREFIX, uuid::Uuid::new_v4()), content.len() as u64);
    folder.write(&name, content.into()).await?;
    Ok(Arc::new(DataFile::new(folder.clone(), name, bytes, FileStats::of(schema, metadata)?)))
}

/// Spark 3 refuses dates before 1582 and times before 1900 in a file that does not say which calendar it uses. It takes
/// the proleptic one from this key, if that sorts at or after "3.1.0" and no `org.apache.spark.legacy…` key is beside it.
pub(crate) fn with_footer() -> WriterPropertiesBuilder {
    let calendar = KeyValue::new("org.apache.spark.version".to_owned(), "3.5.0".to_owned());
    WriterProperties::builder().set_key_value_metadata(Some(vec![calendar]))
}

/// Chooses each column's encoding from a sample, since building a dictionary that is then abandoned costs the most.
fn properties(schema: &Schema, batches: &[RecordBatch]) -> WriterProperties {
    let sample = batches.iter().max_by_key(|batch| batch.num_rows());
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let mut properties = with_footer()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_max_row_group_row_count(None)
        .set_data_page_row_count_limit(1 << 16)
        .set_write_batch_size(8192)
        .set_coerce_types(true);
    for field in schema.fields() {
        let path = || ColumnPath::new(vec![field.name().clone()]);
        let values = sample.and_then(|sample| sample.column_by_name(field.name()));
        if rows >= bloom::FEWEST_ROWS && values.is_some_and(bloom::are_guids) {
            properties = properties
                .set_column_bloom_filter_fpp(path(), bloom::FALSE_POSITIVES)
                .set_column_bloom_filter_max_ndv(path(), rows as u64);
        }
        properties = match field.data_type() {
            DataType::Int8
            | DataType::Int16
            | DataType::Int32
            | DataType::Int64
            | DataType::Date32
            | DataType::Timestamp(..)
            | DataType::Decimal128(2..=18, _) => properties
                .set_column_dictionary_enabled(path(), false)
                .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED),
            DataType::Utf8 => match values.map(text_kind) {
                Some(Text::Hashes) => properties
                    .set_column_dictionary_enabled(path(), false)
                    .set_column_compression(path(), Compression::UNCOMPRESSED),
                Some(Text::Varied) => properties.set_column_dictionary_enabled(path(), false),
                Some(Text::RepeatedHashes) => properties
                    .set_column_dictionary_page_size_limit(path(), 16 << 20)
                    .set_column_compression(path(), Compression::UNCOMPRESSED),
                Some(Text::Repeated) | None => properties,
            },
            _ => properties,
        };
    }
    properties.build()
}

enum Text {
    Repeated,
    Varied,
    RepeatedHashes,
    Hashes,
}

fn text_kind(values: &ArrayRef) -> Text {
    let sample: Vec<&str> = values.as_string_opt::<i32>().into_iter().flatten().flatten().take(1024).collect();
    let repeated = sample.iter().collect::<HashSet<_>>().len() * 10 <= sample.len() * 9;
    let is_hash = |text: &&str| text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let hashes = !sample.is_empty() && sample.iter().take(16).all(is_hash) || bloom::are_guids(values);
    match (repeated, hashes) {
        (true, true) => Text::RepeatedHashes,
        (true, false) => Text::Repeated,
        (false, true) => Text::Hashes,
        (false, false) => Text::Varied,
    }
}
