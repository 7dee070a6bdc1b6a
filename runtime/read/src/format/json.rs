//! JSON records, whose fields become columns as they are met.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::json_split::Splitter;
use super::json_value::{self, JsonError, Scalar};
use super::{Chunk, Chunks, debezium, gather};
use crate::bytes::Text;
use crate::columns::{CellsBuilder, Column, Records, Untyped, Values};
use crate::rules::{Heading, Rules, folded};
use crate::{Unreadable, limits};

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

pub type Field<'a> = (Cow<'a, str>, Scalar<'a>);

fn fields<'a>(record: &'a str, rules: &Rules) -> Result<Vec<Field<'a>>, JsonError> {
    let field = |(name, json)| match json_value::scalar(json)? {
        Scalar::Text(text) if rules.means_null(&text) => Ok((name, Scalar::Null)),
        value => Ok((name, value)),
    };
    json_value::members(record)?.into_iter().map(field).collect()
}

/// Columns that grow as records name them.
pub struct Table<'a> {
    pub rules: &'a Rules,
    names_in_file: &'a Mutex<HashSet<String>>,
    columns: Vec<(Heading, CellsBuilder)>,
    /// The column for each name as spelled, or `None` if it is dropped.
    by_spelling: HashMap<String, Option<usize>>,
    /// The names of the last record, and their columns: the next one most likely has the same.
    last: Vec<(String, Option<usize>)>,
    rows: usize,
}

impl<'a> Table<'a> {
    fn new(rules: &'a Rules, names_in_file: &'a Mutex<HashSet<String>>) -> Self {
        Self { rules, names_in_file, columns: Vec::new(), by_spelling: HashMap::new(), last: Vec::new(), rows: 0 }
    }

    /// The inner error is the record's alone.
    pub fn add(&mut self, fields: &[Field]) -> Result<Result<(), JsonError>, Unreadable> {
        if !fields.iter().map(|(name, _)| &**name).eq(self.last.iter().map(|(name, _)| name.as_str())) {
            let mut seen = HashSet::new();
            if let Some((name, _)) = fields.iter().find(|(name, _)| !seen.insert(folded(name))) {
                return Ok(Err(JsonError::Repeated(name.to_string())));
            }
            self.last.clear();
            for (name, _) in fields {
                let column = self.column(name)?;
                self.last.push((name.to_string(), column));
            }
        }
        for ((_, value), (_, column)) in fields.iter().zip(&self.last) {
            let Some((_, cells)) = column.map(|column| &mut self.columns[column]) else { continue };
            cells.pad_to(self.rows);
            match value {
                Scalar::Null => {}
                Scalar::Text(text) | Scalar::Nested(text) => cells.push(text, false),
                Scalar::Exact(text) => cells.push(text, true),
            }
        }
        self.rows += 1;
        Ok(Ok(()))
    }

    fn column(&mut self, name: &str) -> Result<Option<usize>, Unreadable> {
        if let Some(column) = self.by_spelling.get(name) {
            return Ok(*column);
        }
        let mut names_in_file = self.names_in_file.lock();
        names_in_file.insert(folded(name));
        if names_in_file.len() > limits::COLUMNS {
            return Err(Unreadable::TooManyColumns);
        }
        let mut column = None;
        if !self.rules.drops(name) {
            let heading = self.rules.heading(if name.trim().is_empty() { "_c0" } else { name });
            self.rules.check_not_reserved(&heading)?;
            let wanted = folded(&heading.name);
            let known = self.columns.iter().position(|(other, _)| other.name.to_lowercase() == wanted);
            column = known.or(Some(self.columns.len()));
            if known.is_none() {
                self.columns.push((heading, CellsBuilder::with_capacity(0, 0)));
            }
        }
        self.by_spelling.insert(name.into(), column);
        Ok(column)
    }

    pub fn finish(self) -> Vec<Column> {
        let column = |(heading, mut cells): (Heading, CellsBuilder)| {
            cells.pad_to(self.rows);
            Column::new(heading, Values::Text(cells.finish()))
        };
        self.columns.into_iter().map(column).collect()
    }
}
