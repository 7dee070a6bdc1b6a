//! A Parquet file in memory, of which only the parts that are needed are decoded. The rest is copied as it is.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use medal_common::Result;
use medal_store::Folder;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use crate::file::DataFile;
use crate::rows::conform;
use crate::{int96, write};

pub struct Encoded {
    content: Bytes,
    metadata: ArrowReaderMetadata,
}

impl Encoded {
    pub async fn read(file: &DataFile) -> Result<Self> {
        let content = file.folder.read(&file.name).await?;
        Ok(Self { metadata: int96::reader_metadata(&content)?, content })
    }

    pub(crate) fn is_one_group(&self) -> bool {
        self.metadata.metadata().num_row_groups() == 1
    }

    /// The columns of `schema`, with nulls for those that the file lacks, in the `chosen` rows or in all.
    pub fn decode(&self, schema: &SchemaRef, chosen: Option<&BooleanArray>) -> Result<Vec<RecordBatch>> {
        let is_wanted =
            |name: &str| schema.fields().iter().any(|field| field.name().to_lowercase() == name.to_lowercase());
        let own = self.metadata.schema().fields().iter().enumerate();
        let wanted = own.filter(|(_, field)| is_wanted(field.name())).map(|(index, _)| index);
        let mut reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.content.clone(), self.metadata.clone())
                .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), wanted))
                .with_batch_size(8192);
        if let Some(chosen) = chosen {
            reader = reader.with_row_selection(RowSelection::from_filters(std::slice::from_ref(chosen)));
        }
        reader.build()?.map(|batch| conform(&batch?, schema)).collect()
    }

    /// The same as one batch.
    pub fn decode_whole(&self, schema: &SchemaRef, chosen: Option<&BooleanArray>) -> Result<RecordBatch> {
        Ok(concat_batches(schema, &self.decode(schema, chosen)?)?)
    }

    /// A file with the columns of `schema`: those of `new`, which has as many rows, and else this file's own.
    /// `None` unless this is one row group.
    pub async fn copy_with(
        self,
        new: RecordBatch,
        schema: &SchemaRef,
        folder: &Folder,
    ) -> Result<Option<Arc<DataFile>>> {
        if !self.is_one_group() {
            return Ok(None);
        }
        let (new_content, new_metadata) = write::encode(&new.schema(), vec![new])?;
        let parts: [(Bytes, Arc<ParquetMetaData>); 2] =
            [(new_content.into(), new_metadata.into()), (self.content, Arc::clone(self.metadata.metadata()))];
        let (mut fields, mut types, mut chunks) = (Vec::new(), Vec::new(), Vec::new());
        for field in schema.fields() {
            let holder = parts.iter().find_map(|(content, metadata)| {
                let own =
                    metadata.file_metadata().schema().get_fields().iter().find(|own| own.name() == field.name())?;
                Some((content, metadata.row_group(0), own))
            });
            let Some((content, group, own)) = holder else { continue };
            fields.push(Arc::clone(field));
            types.push(Arc::clone(own));
            let leaves = group.columns().iter().filter(|chunk| chunk.column_path().parts()[0] == *field.name());
            chunks.extend(leaves.map(|chunk| (content, chunk, group.num_rows().unsigned_abs())));
        }

        let root = Arc::new(Type::group_type_builder("schema").with_fields(types).build()?);
        let mut content = Vec::with_capacity(parts.iter().map(|(content, _)| content.len()).sum());
        let mut writer = SerializedFileWriter::new(&mut content, root, Arc::new(write::with_footer().build()))?;
        let mut group = writer.next_row_group()?;
        for (source, chunk, rows_written) in chunks {
            let (bytes_written, metadata) = (chunk.byte_range().1, chunk.clone());
            let encoded = ColumnCloseResult {
                bytes_written,
                rows_written,
                metadata,
                bloom_filter: Sbbf::read_from_column_chunk(chunk, source)?,
                column_index: None,
                offset_index: None,
            };
            group.append_column(source, encoded)?;
        }
        group.close()?;
        let metadata = writer.close()?;
        drop(parts);
        write::store(folder, &Schema::new(fields), content, &metadata).await.map(Some)
    }
}
