//! Each format cuts a file into chunks, and a chunk into untyped columns.

mod csv;
mod debezium;
mod debezium_custom;
mod debezium_value;
mod excel;
mod excel_cell;
mod header;
mod json;
mod json_split;
pub mod json_value;
mod parquet;
mod parquet_footer;
mod parquet_levels;
mod parquet_size;
mod parquet_value;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use medal_plan::Format;

use super::bytes::{Compression, SharedFile, Text, Unpacked};
use super::columns::{Records, Untyped};
use super::rules::Rules;
use super::{Unreadable, limits};

pub trait Chunk: Send {
    fn columns(self: Box<Self>, rules: &Rules) -> Result<Untyped, Unreadable>;
}

pub type Chunks = Box<dyn Iterator<Item = Result<Box<dyn Chunk>, Unreadable>> + Send>;

pub struct File {
    pub bytes: SharedFile,
    pub name: String,
    pub piece_rows: usize,
}

impl File {
    pub fn chunks(&self, rules: &Arc<Rules>) -> Result<Chunks, Unreadable> {
        let name = self.name.to_lowercase();
        let (name, compression) = match name.rsplit_once('.') {
            Some((inner, "gz" | "gzip")) => (inner, Some(Compression::Gzip)),
            Some((inner, "zst" | "zstd")) => (inner, Some(Compression::Zstd)),
            _ => (name.as_str(), None),
        };
        let by_extension = match name.rsplit('.').next() {
            Some("csv" | "tsv" | "psv" | "tab" | "txt") => Some(Format::Csv),
            Some("json" | "jsonl" | "ndjson") => Some(Format::Json),
            Some("parquet" | "parq" | "pq") => Some(Format::Parquet),
            Some("xlsx" | "xlsm") => Some(Format::Excel),
            _ => None,
        };
        let text = || Unpacked::new(&self.bytes, compression).map(|bytes| Text::new(bytes, rules.encoding));
        let rows = self.piece_rows.max(1);
        match rules.reading.format.or(by_extension).ok_or(Unreadable::UnknownFormat)? {
            Format::Csv => csv::chunks(text()?, rules, rows),
            Format::Json | Format::Debezium => {
                let (bytes, encoding) = (self.bytes.at(0), rules.encoding);
                let open = move || Ok(Text::new(Unpacked::new(&bytes, compression)?, encoding));
                json::chunks(open, rules, rows, name.ends_with(".jsonl") || name.ends_with(".ndjson"))
            }
            Format::Parquet => parquet::chunks(self.seekable(compression)?, rules, rows),
            Format::Excel => excel::chunks(self.seekable(compression)?, rules, rows),
        }
    }

    fn seekable(&self, compression: Option<Compression>) -> Result<SharedFile, Unreadable> {
        if compression.is_none() {
            return Ok(self.bytes.at(0));
        }
        let (mut bytes, mut copy) = (Unpacked::new(&self.bytes, compression)?, tempfile::tempfile()?);
        let mut buffer = Vec::new();
        loop {
            bytes.next(1 << 20, &mut buffer)?;
            if buffer.is_empty() {
                return Ok(self.bytes.replaced_by(copy)?);
            }
            copy.write_all(&buffer)?;
        }
    }
}

/// The decoders of binary formats panic on some damaged files.
fn guarded<T>(format: &'static str, read: impl FnOnce() -> Result<T, Unreadable>) -> Result<T, Unreadable> {
    catch_unwind(AssertUnwindSafe(read)).map_err(|_| Unreadable::damaged(format, "it does not decode"))?
}

/// Gathers records into chunks. `next` adds one record, or returns false at the end.
fn gather<C: Chunk + 'static>(
    piece_rows: usize,
    mut next: impl FnMut(&mut Records) -> Result<bool, Unreadable> + Send + 'static,
    chunk: impl Fn(Records) -> C + Send + 'static,
) -> Chunks {
    let (mut first_row, mut has_more) = (1, true);
    Box::new(std::iter::from_fn(move || {
        if !has_more {
            return None;
        }
        let mut records = Records::starting_at(first_row);
        while has_more && records.len() < piece_rows && records.bytes() < limits::PIECE_BYTES {
            match next(&mut records) {
                Ok(found) => has_more = found,
                Err(error) => return Some(Err(error)),
            }
        }
        let is_needed = records.len() > 0 || first_row == 1;
        first_row += records.len() as i64;
        is_needed.then(|| Ok(Box::new(chunk(records)) as Box<dyn Chunk>))
    }))
}
