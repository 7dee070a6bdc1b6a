//! JSON records, whose fields become columns as they are met.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::chunk::{Chunk, Chunks, gather};
use super::debezium;
use super::json_split::Splitter;
use super::json_table::{Field, Table};
use crate::bytes::Text;
use crate::columns::{Records, Untyped};
use crate::error::Unreadable;
use crate::json_value::{self, JsonError, Scalar};
use crate::rules::Rules;

/// Every column has a cell for every record, however few name it, so this bounds the memory of a sparse piece.
const MOST_PIECE_ROWS: usize = 16_384;

struct JsonChunk {
    records: Records,
    names_in_file: Arc<Mutex<HashSet<String>>>,
    customs: Arc<debezium::Customs>,
}

pub fn chunks(
    open: impl Fn() -> Result<Text, Unreadable> + Send + Sync + 'static,
    rules: &Rules,
    piece_rows: usize,
    is_named_lines: bool,
) -> Result<Chunks, Unreadable> {
    let path = rules.reading.records.clone();
    let split = move || Splitter::new(open()?, path.as_deref(), is_named_lines);
    let mut splitter = split()?;
    let customs = Arc::new(debezium::Customs::new(split));
    let names_in_file = Arc::default();
    let chunk =
        move |records| JsonChunk { records, names_in_file: Arc::clone(&names_in_file), customs: Arc::clone(&customs) };
    Ok(gather(piece_rows.min(MOST_PIECE_ROWS), move |records| splitter.next(records), chunk))
}

impl Chunk for JsonChunk {
    fn columns(self: Box<Self>, rules: &Rules) -> Result<Untyped, Unreadable> {
        let mut table = Table::new(rules, &self.names_in_file);
        let mut untyped = Untyped { is_sparse: true, has_base64: true, ..Untyped::new(Vec::new()) };
        if rules.is_debezium {
            debezium::read(&self.records, table, &self.customs, &mut untyped)?;
        } else {
            for (row, record) in self.records.iter() {
                let added = match fields(record, rules) {
                    Ok(fields) => table.add(&fields)?,
                    Err(error) => Err(error),
                };
                match added {
                    Ok(()) => untyped.rows.push(row),
                    Err(error) => untyped.reject(row, record, error.to_string(), rules),
                }
            }
            untyped.columns = table.finish();
        }
        untyped.sent = Some(self.records);
        Ok(untyped)
    }
}

fn fields<'a>(record: &'a str, rules: &Rules) -> Result<Vec<Field<'a>>, JsonError> {
    let field = |(name, json)| match json_value::scalar(json)? {
        Scalar::Text(text) if rules.means_null(&text) => Ok((name, Scalar::Null)),
        value => Ok((name, value)),
    };
    json_value::members(record)?.into_iter().map(field).collect()
}
