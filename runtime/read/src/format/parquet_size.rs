//! How much memory a row group takes once decoded. Its stated size tells little: a dictionary and run lengths can hold
//! gigabytes of values in a few bytes.

use parquet::column::page::PageReader;
use std::io::{BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::parquet_footer::damaged;
use super::parquet_levels::{Rows, varint};
use crate::bytes::SharedFile;
use crate::error::Unreadable;
use crate::limits;

/// The decoded bytes of one column of a row group, unless a row or a page of it is too large to decode.
pub fn decoded_bytes(file: &SharedFile, chunk: &ColumnChunkMetaData, rows: usize) -> Result<usize, Unreadable> {
    let size = |count: i64| usize::try_from(count).unwrap_or(0);
    let (values, stated, leaf) = (size(chunk.num_values()), size(chunk.uncompressed_size()), chunk.column_descr());
    let name = || chunk.column_path().parts().first().cloned().unwrap_or_default();
    let levels = if leaf.max_rep_level() > 0 { 4 } else { 0 };
    let mut width = levels
        + match leaf.physical_type() {
            Type::BOOLEAN => 1,
            Type::INT32 | Type::FLOAT | Type::BYTE_ARRAY => 4,
            Type::INT64 | Type::DOUBLE | Type::INT96 => 8,
            Type::FIXED_LEN_BYTE_ARRAY => size(leaf.type_length().into()).max(16),
        };
    if stated > limits::PARQUET_PAGE_BYTES
        && largest_page(file, chunk, rows).map_err(damaged)? > limits::PARQUET_PAGE_BYTES
    {
        return Err(Unreadable::LargePage(name()));
    }
    if leaf.physical_type() == Type::BYTE_ARRAY && values > 0 {
        width += match chunk.unencoded_byte_array_data_bytes() {
            Some(text) => size(text) / values,
            None if values.saturating_mul(stated) <= limits::PIECE_BYTES => 0,
            None => mean_in_dictionary(file, chunk, rows).map_err(damaged)?,
        };
    }
    let bytes = values.saturating_mul(width).max(stated);
    let is_too_large = |bytes: usize| bytes > limits::PARQUET_ROW_BYTES;
    let longest_row = || -> Result<usize, ParquetError> {
        // Empty lists count as values, and so pull the mean width down.
        let width = width.max(mean_in_dictionary(file, chunk, rows)?);
        Ok(most_members(file, chunk, rows)?.saturating_mul(width))
    };
    let may_have_large_row = levels > 0 && is_too_large(bytes);
    if is_too_large(bytes / rows.max(1)) || may_have_large_row && is_too_large(longest_row().map_err(damaged)?) {
        return Err(Unreadable::LargeRows(name()));
    }
    Ok(bytes)
}

fn most_members(file: &SharedFile, chunk: &ColumnChunkMetaData, rows: usize) -> Result<usize, ParquetError> {
    let mut seen = Rows::default();
    for page in SerializedPageReader::new(Arc::new(file.clone()), chunk, rows, None)? {
        seen.add(&page?, chunk.column_descr().max_rep_level());
    }
    Ok(seen.longest)
}

/// The mean length of the dictionary's values, or 0 if there is none.
fn mean_in_dictionary(file: &SharedFile, chunk: &ColumnChunkMetaData, rows: usize) -> Result<usize, ParquetError> {
    if !chunk.encodings().any(|encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)) {
        return Ok(0);
    }
    Ok(match SerializedPageReader::new(Arc::new(file.clone()), chunk, rows, None)?.get_next_page()? {
        Some(Page::DictionaryPage { buf, num_values, .. }) => buf.len() / (num_values as usize).max(1),
        _ => 0,
    })
}

/// Its unpacked size, from the pages' headers alone.
fn largest_page(file: &SharedFile, chunk: &ColumnChunkMetaData, rows: usize) -> Result<usize, ParquetError> {
    let watched = Arc::new(Watched { file: file.clone(), last_header: AtomicU64::new(0) });
    let (mut pages, mut largest) = (SerializedPageReader::new(Arc::clone(&watched), chunk, rows, None)?, 0);
    while pages.peek_next_page()?.is_some() {
        let mut header = Vec::new();
        file.at(watched.last_header.load(Ordering::Relaxed)).take(8).read_to_end(&mut header)?;
        largest = largest.max(unpacked_size(&header).unwrap_or(0));
        pages.skip_next_page()?;
    }
    Ok(largest)
}

/// The library does not tell this before it has unpacked the page. In Thrift's compact form a header starts with the
/// page's type and then this size, each a tag and a zigzag varint.
fn unpacked_size(header: &[u8]) -> Option<usize> {
    const NEXT_FIELD_IS_I32: u8 = 0x15;
    let [NEXT_FIELD_IS_I32, _, NEXT_FIELD_IS_I32, size @ ..] = header else { return None };
    Some(varint(&mut &size[..])? / 2)
}

/// Notes where the library last looked for a page's header.
struct Watched {
    file: SharedFile,
    last_header: AtomicU64,
}

impl Length for Watched {
    fn len(&self) -> u64 {
        self.file.size
    }
}

impl ChunkReader for Watched {
    type T = BufReader<SharedFile>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.last_header.store(start, Ordering::Relaxed);
        self.file.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.file.get_bytes(start, length)
    }
}
