//! Makes a file from another's encoded columns, which costs a copy and no decoding.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::{DataFile, write};
use crate::Result;
use crate::store::Folder;

/// A file with those columns of `file` that `schema` has, and then the columns of `more`, which has as many rows.
/// `None` unless `file` is one row group.
pub(crate) async fn copy_with_columns(
    file: &DataFile,
    more: RecordBatch,
    schema: &SchemaRef,
    folder: &Folder,
) -> Result<Option<Arc<DataFile>>> {
    let first = file.folder.read(&file.name).await?;
    let first_metadata = ParquetMetaDataReader::new().parse_and_finish(&first)?;
    if first_metadata.num_row_groups() != 1 {
        return Ok(None);
    }
    let (second, second_metadata) = write::encode(&more.schema(), vec![more])?;
    let parts: [(Bytes, ParquetMetaData); 2] = [(first, first_metadata), (second.into(), second_metadata)];

    let wanted = |name: &str| schema.index_of(name).is_ok();
    let fields = parts.iter().flat_map(|(_, metadata)| metadata.file_metadata().schema().get_fields());
    let fields: Vec<_> = fields.filter(|field| wanted(field.name())).cloned().collect();
    let present =
        fields.iter().map(|field| schema.field_with_name(field.name()).cloned()).collect::<Result<Vec<_>, _>>()?;
    let root = Type::group_type_builder("schema").with_fields(fields).build()?;

    let mut content = Vec::with_capacity(parts.iter().map(|(bytes, _)| bytes.len()).sum());
    let mut writer = SerializedFileWriter::new(&mut content, Arc::new(root), Arc::new(WriterProperties::new()))?;
    let mut group = writer.next_row_group()?;
    for (bytes, metadata) in &parts {
        for chunk in metadata.row_group(0).columns().iter().filter(|chunk| wanted(&chunk.column_path().parts()[0])) {
            let encoded = ColumnCloseResult {
                bytes_written: chunk.byte_range().1,
                rows_written: file.rows() as u64,
                metadata: chunk.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            group.append_column(bytes, encoded)?;
        }
    }
    group.close()?;
    let metadata = writer.close()?;
    write::store(folder, &Schema::new(present), content, &metadata).await.map(Some)
}
