//! Parquet. A chunk is a stretch of rows, decoded when it is parsed.

use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchReader, StringArray};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{LogicalType, Type};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::ColumnDescPtr;

use super::{Chunk, Chunks};
use crate::bytes::SharedFile;
use crate::columns::{Column, Untyped, Values};
use crate::rules::{Heading, Rules};
use crate::{Unreadable, limits};

struct Layout {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    /// Each column that is not dropped, with its place in the file.
    kept: Vec<(usize, Heading)>,
}

struct ParquetChunk {
    layout: Arc<Layout>,
    groups: Range<usize>,
    /// Counted from the first of `groups`.
    rows: Range<usize>,
    rows_before_groups: usize,
}

pub fn chunks(file: SharedFile, rules: &Rules, piece_rows: usize) -> Result<Chunks, Unreadable> {
    let metadata = guarded(|| metadata(&file))?;
    let names: Vec<&String> = metadata.schema().fields().iter().map(|field| field.name()).collect();
    let named = |(place, heading): (usize, Option<Heading>)| match heading? {
        Heading { name, declared } if name.is_empty() => {
            Some((place, Heading { name: format!("_c{place}"), declared }))
        }
        heading => Some((place, heading)),
    };
    let kept = rules.headings(&names)?.into_iter().enumerate().filter_map(named).collect();
    let sizes = group_sizes(&metadata)?;
    let layout = Arc::new(Layout { file, metadata, kept });
    let chunks =
        stretches(&sizes, piece_rows).into_iter().flat_map(move |(groups, rows_before_groups, count, step)| {
            let layout = Arc::clone(&layout);
            (0..count.max(1)).step_by(step).map(move |start| {
                let (layout, groups, rows) = (Arc::clone(&layout), groups.clone(), start..count.min(start + step));
                Ok(Box::new(ParquetChunk { layout, groups, rows, rows_before_groups }) as Box<dyn Chunk>)
            })
        });
    Ok(Box::new(chunks))
}

/// The rows and uncompressed bytes of each row group.
fn group_sizes(metadata: &ArrowReaderMetadata) -> Result<Vec<(usize, usize)>, Unreadable> {
    let groups = metadata.metadata().row_groups().iter();
    let size = |count: i64| usize::try_from(count).ok().filter(|count| *count < 1 << 40);
    let sizes: Option<Vec<_>> = groups.map(|group| size(group.num_rows()).zip(size(group.total_byte_size()))).collect();
    sizes.ok_or_else(|| Unreadable::damaged("Parquet", "a row group has an impossible size"))
}

/// Runs of row groups, each with the rows before it, its own rows, and the rows in each of its chunks. A group is cut
/// only when it is several times too large, since a chunk has to skip the rows before it.
fn stretches(sizes: &[(usize, usize)], piece_rows: usize) -> Vec<(Range<usize>, usize, usize, usize)> {
    let (mut stretches, mut first, mut before) = (Vec::new(), 0, 0);
    while first < sizes.len() || stretches.is_empty() {
        let (mut end, mut rows, mut bytes) = (first, 0, 0);
        while let Some((more_rows, more_bytes)) = sizes.get(end)
            && (end == first || rows + more_rows <= piece_rows && bytes + more_bytes <= limits::PIECE_BYTES)
        {
            (end, rows, bytes) = (end + 1, rows + more_rows, bytes + more_bytes);
        }
        let parts = (rows / piece_rows.saturating_mul(2)).max(bytes / (2 * limits::PIECE_BYTES)).max(1);
        stretches.push((first..end, before, rows, rows.div_ceil(parts).max(1)));
        (first, before) = (end, before + rows);
    }
    stretches
}

/// Parquet's own types decide, and not the Arrow types that a writer may have noted.
fn metadata(file: &SharedFile) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::load(file, options.clone())?;
    let leaves = metadata.parquet_schema().columns();
    if leaves.iter().all(|leaf| leaf.physical_type() != Type::INT96) {
        return Ok(metadata);
    }
    let schema = Schema::new(with_int96_in_micros(metadata.schema().fields(), &mut leaves.iter()));
    ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options.with_schema(Arc::new(schema)))
}

/// Spark's INT96 is an instant, and in nanoseconds the year 9999 would overflow.
fn with_int96_in_micros(fields: &[FieldRef], leaves: &mut std::slice::Iter<ColumnDescPtr>) -> Fields {
    let field = |field: &FieldRef| {
        let mut only = |inner| Arc::clone(&with_int96_in_micros(std::slice::from_ref(inner), leaves)[0]);
        let data_type = match field.data_type() {
            DataType::List(item) => DataType::List(only(item)),
            DataType::Map(entries, is_sorted) => DataType::Map(only(entries), *is_sorted),
            DataType::Struct(fields) => DataType::Struct(with_int96_in_micros(fields, leaves)),
            _ if leaves.next().is_some_and(|leaf| leaf.physical_type() == Type::INT96) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            other => other.clone(),
        };
        field.as_ref().clone().with_data_type(data_type)
    };
    fields.iter().map(field).collect()
}

fn guarded<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Unreadable> {
    super::guarded("Parquet", || read().map_err(|error| Unreadable::damaged("Parquet", error)))
}

impl ParquetChunk {
    fn decode(&self) -> Result<RecordBatch, ParquetError> {
        let Layout { file, metadata, kept } = &*self.layout;
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), kept.iter().map(|(place, _)| *place)))
            .with_row_groups(self.groups.clone().collect())
            .with_batch_size(self.rows.len().max(1));
        let groups = &metadata.metadata().row_groups()[self.groups.clone()];
        if groups.iter().map(|group| group.num_rows() as usize).sum::<usize>() > self.rows.len() {
            builder = builder.with_offset(self.rows.start).with_limit(self.rows.len());
        }
        let reader = builder.build()?;
        let schema = reader.schema();
        let mut batches = reader.collect::<Result<Vec<_>, _>>()?;
        let batch = if batches.len() == 1 { batches.remove(0) } else { concat_batches(&schema, &batches)? };
        if batch.num_rows() != self.rows.len() {
            return Err(ParquetError::General("a row group lacks some of its rows".into()));
        }
        Ok(batch)
    }

    fn is_uuid(&self, place: usize) -> bool {
        let field = &self.layout.metadata.parquet_schema().root_schema().get_fields()[place];
        field.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid)
    }
}

impl Chunk for ParquetChunk {
    fn columns(self: Box<Self>, _: &Rules) -> Result<Untyped, Unreadable> {
        let batch = guarded(|| self.decode())?;
        let mut untyped =
            Untyped::new(self.rows.clone().map(|row| (self.rows_before_groups + row + 1) as i64).collect());
        for ((place, heading), values) in self.layout.kept.iter().zip(batch.columns()) {
            let values: ArrayRef = match values.as_fixed_size_binary_opt().filter(|_| self.is_uuid(*place)) {
                Some(uuids) => {
                    let text = |bytes: Option<&[u8]>| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string());
                    Arc::new(uuids.iter().map(text).collect::<StringArray>())
                }
                None => Arc::clone(values),
            };
            untyped.columns.push(Column::new(heading.clone(), Values::Typed(values)));
        }
        Ok(untyped)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.size {
            return Err(ParquetError::EOF("a page lies past the end".into()));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
