//! Chooses a file's format, and unpacks it.

use std::io::Write;
use std::sync::Arc;

use medal_plan::Format;

use super::chunk::Chunks;
use super::{csv, excel, json, parquet};
use crate::bytes::{Compression, SharedFile, Text, Unpacked};
use crate::error::Unreadable;
use crate::rules::Rules;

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
