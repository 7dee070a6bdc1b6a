//! Reads a table from one snapshot: all of it, or the rows from a little before the last watermark.

use std::collections::HashMap;
use std::path::Path;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use futures::FutureExt;
use medal_plan::{Database, Load, Source};
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::sink::Sink;
use super::window::{Window, row_hash};
use super::{ExtractError, PATIENCE, Pulled, mysql, postgres, resolve_secrets, sql_server};
use crate::read::is_dropped;

const DEFAULT_OVERLAP_SECONDS: u64 = 300;
const DEFAULT_OVERLAP_UNITS: u64 = 100;
/// The first instant of the year 1, in microseconds.
const EARLIEST: i64 = -62_135_596_800_000_000;

pub type EachRow<'a> = dyn FnMut(&[Option<&[u8]>]) -> Result<(), ExtractError> + Send + 'a;

/// A connection inside a transaction that sees one snapshot.
#[async_trait]
pub trait Server: Send {
    /// `keeps_text` names the columns to take as the server spells them, odd values and all.
    async fn describe(
        &mut self,
        table: &str,
        keeps_text: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Table, ExtractError>;

    /// A query with a row of text for each column of each table that may be read: the connection's own schema, the
    /// column's schema, table and name, `YES` or `NO` for whether it may be null, and its place in the primary key.
    fn catalog(&self) -> &'static str;

    /// Streams a query's rows. Each cell is text, or the bytes of a binary value.
    async fn rows(&mut self, sql: &str, each: &mut EachRow<'_>) -> Result<(), ExtractError>;

    async fn close(self: Box<Self>);
}

pub struct Table {
    pub quoted: String,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub quoted: String,
    /// The type in the Parquet file.
    pub data_type: DataType,
    /// SQL that gives the value at each `{}` as text that Arrow parses.
    pub selection: &'static str,
    /// SQL that turns the literal at `{}` into a value that compares with the column.
    pub literal: &'static str,
}

impl Column {
    pub fn new(name: &str, quoted: String, (data_type, selection): (DataType, &'static str)) -> Self {
        Self { name: name.into(), quoted, data_type, selection, literal: "{}" }
    }

    fn selected(&self) -> String {
        self.selection.replace("{}", &self.quoted)
    }

    /// A watermark's text as a number: microseconds, for a time.
    fn mark(&self, cell: Option<&[u8]>) -> Result<Option<i64>, ExtractError> {
        let Some(text) = cell.map(String::from_utf8_lossy) else { return Ok(None) };
        let mark = match self.data_type.is_temporal() {
            true => string_to_datetime(&Utc, &text).ok().map(|time| time.timestamp_micros()),
            false => text.parse().ok(),
        };
        mark.map(Some).ok_or_else(|| ExtractError::UnorderedWatermark(self.name.clone()))
    }

    /// A row with no watermark could have come at any time, so it is read every time.
    fn at_least(&self, mark: i64) -> String {
        let literal = match DateTime::from_timestamp_micros(mark.max(EARLIEST)) {
            Some(time) if self.data_type.is_temporal() => time.format("'%Y-%m-%dT%H:%M:%S%.6f'").to_string(),
            _ => mark.to_string(),
        };
        format!("{0} >= {1} or {0} is null", self.quoted, self.literal.replace("{}", &literal))
    }
}

pub fn timestamp(is_instant: bool) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, is_instant.then(|| "UTC".into()))
}

/// A decimal that the lake cannot hold stays text.
pub fn decimal(precision: i32, scale: i32) -> DataType {
    let fits = (1..=38).contains(&precision) && (0..=precision).contains(&scale);
    if fits { DataType::Decimal128(precision as u8, scale as i8) } else { DataType::Utf8 }
}

/// `table` or `schema.table`, with each part quoted.
pub fn qualified(table: &str, quote: fn(&str) -> String) -> String {
    itertools::join(table.splitn(2, '.').map(quote), ".")
}

#[derive(Serialize, Deserialize)]
struct Position {
    table: String,
    watermark: Option<String>,
    /// Where the next pull starts, and the greatest watermark so far. Absent while there is none.
    span: Option<(i64, i64)>,
    /// The rows from that start on, and those with no watermark.
    window: Window,
}

pub async fn pull(
    source: &Source,
    database: &Database,
    position: Option<&str>,
    into: &Path,
) -> Result<Option<Pulled>, ExtractError> {
    let connection = Connection::parse(&resolve_secrets(&database.connection)?)?;
    let database = &Database { table: resolve_secrets(&database.table)?, ..database.clone() };
    let pulled = async {
        let mut server = connect(&connection).await?;
        let pulled = extract(server.as_mut(), source, database, position, into).await?;
        server.close().await;
        Ok::<_, ExtractError>(pulled)
    };
    pulled.await.map_err(|error| connection.explain(error))
}

pub(super) async fn connect(connection: &Connection) -> Result<Box<dyn Server>, ExtractError> {
    let (name, connecting) = match connection.url.scheme() {
        "postgres" | "postgresql" => (postgres::NAME, postgres::connect(connection).boxed()),
        "mysql" | "mariadb" => (mysql::NAME, mysql::connect(connection).boxed()),
        "sqlserver" | "mssql" => (sql_server::NAME, sql_server::connect(connection).boxed()),
        _ => return Err(ExtractError::MalformedConnection),
    };
    tokio::time::timeout(PATIENCE, connecting).await.map_err(|_| ExtractError::Silent(name))?
}

async fn extract(
    server: &mut dyn Server,
    source: &Source,
    database: &Database,
    position: Option<&str>,
    into: &Path,
) -> Result<Option<Pulled>, ExtractError> {
    let watermark = database.watermark.as_ref().filter(|_| source.load != Load::Full).map(|name| name.to_lowercase());
    // A position of another kind, or for another table, says nothing of this one.
    let last = position.and_then(|json| serde_json::from_str::<Position>(json).ok());
    let last = last.filter(|last| last.table == database.table && last.watermark == watermark);
    let keeps_text = |name: &str| {
        Some(name.to_lowercase()) != watermark
            && source.column(name).is_some_and(|column| column.data_type.eq_ignore_ascii_case("string"))
    };
    let mut table = server.describe(&database.table, &keeps_text).await?;
    let mark = watermark.as_deref().map(|name| watermark_column(&table, name)).transpose()?;
    table.columns.retain(|column| !is_dropped(source, &column.name));
    if table.columns.is_empty() {
        return Err(ExtractError::NoTable(database.table.clone()));
    }
    let mut sink = Sink::create(into, &table.columns)?;
    let (span, window, is_new) = match mark {
        Some(mark) => {
            let (span, window) = Increment { server, table, mark }.read(last, database.overlap, &mut sink).await?;
            (span, window, sink.rows > 0)
        }
        None => {
            let window = read_whole(server, &table, &mut sink).await?;
            let is_same = last.is_some_and(|last| last.window.has_same_rows(&window));
            (None, window, !is_same && (sink.rows > 0 || source.load == Load::Full))
        }
    };
    sink.finish()?;
    let position = serde_json::to_string(&Position { table: database.table.clone(), watermark, span, window })?;
    Ok(is_new.then_some(Pulled { extension: "parquet", position: Some(position) }))
}

fn watermark_column(table: &Table, name: &str) -> Result<Column, ExtractError> {
    let column = table.columns.iter().find(|column| column.name.to_lowercase() == name);
    let column = column.ok_or_else(|| ExtractError::NoWatermark(name.into()))?;
    match &column.data_type {
        DataType::Decimal128(_, 0) => Ok(column.clone()),
        ordered if ordered.is_integer() || ordered.is_temporal() => Ok(column.clone()),
        _ => Err(ExtractError::UnorderedWatermark(column.name.clone())),
    }
}

fn select_list(table: &Table) -> String {
    itertools::join(table.columns.iter().map(Column::selected), ", ")
}

async fn read_whole(server: &mut dyn Server, table: &Table, sink: &mut Sink) -> Result<Window, ExtractError> {
    let mut window = Window::default();
    let mut each = |row: &[Option<&[u8]>]| {
        window.add(row_hash(row));
        sink.push(row)
    };
    server.rows(&format!("select {} from {}", select_list(table), table.quoted), &mut each).await?;
    Ok(window.unlisted())
}

struct Increment<'a> {
    server: &'a mut dyn Server,
    table: Table,
    mark: Column,
}

/// Which of the rows that are read again have landed before.
enum Landed {
    These(HashMap<u64, usize>),
    /// All up to this watermark, and all that have none.
    UpTo(Option<i64>),
}

impl Increment<'_> {
    /// Writes the rows that have not landed, and returns the next span and window.
    async fn read(
        mut self,
        last: Option<Position>,
        overlap: Option<u64>,
        sink: &mut Sink,
    ) -> Result<(Option<(i64, i64)>, Window), ExtractError> {
        let (start, last_high) = last.as_ref().and_then(|last| last.span).unzip();
        let high = self.greatest().await?.max(last_high);
        let overlap = match self.mark.data_type.is_temporal() {
            true => overlap.unwrap_or(DEFAULT_OVERLAP_SECONDS).saturating_mul(1_000_000),
            false => overlap.unwrap_or(DEFAULT_OVERLAP_UNITS),
        };
        let next_start = high.map(|high| high.saturating_sub_unsigned(overlap)).max(start);
        let mut landed = self.landed(&last.map(|last| last.window).unwrap_or_default(), start, last_high).await?;
        let mut window = Window::default();
        let each = |row: &[Option<&[u8]>], mark: Option<i64>| {
            let hash = (mark.is_none() || mark >= next_start || mark <= last_high).then(|| row_hash(row));
            if let Some(hash) = hash.filter(|_| mark.is_none() || mark >= next_start) {
                window.add(hash);
            }
            let has_landed = match &mut landed {
                Landed::UpTo(last_high) => mark <= *last_high,
                Landed::These(rows) => {
                    let left = hash.and_then(|hash| rows.get_mut(&hash)).filter(|left| **left > 0);
                    left.map(|left| *left -= 1).is_some()
                }
            };
            if has_landed { Ok(()) } else { sink.push(row) }
        };
        self.scan(start, high, each).await?;
        Ok((next_start.zip(high), window))
    }

    async fn landed(&mut self, last: &Window, start: Option<i64>, high: Option<i64>) -> Result<Landed, ExtractError> {
        if let Some(rows) = last.rows() {
            return Ok(Landed::These(rows));
        }
        let mut now = Window::default();
        let each = |row: &[Option<&[u8]>], _| {
            now.add(row_hash(row));
            Ok(())
        };
        self.scan(start, high, each).await?;
        Ok(if now.has_same_rows(last) { Landed::UpTo(high) } else { Landed::These(HashMap::new()) })
    }

    async fn greatest(&mut self) -> Result<Option<i64>, ExtractError> {
        let value = self.mark.selection.replace("{}", &format!("max({})", self.mark.quoted));
        let mut greatest = None;
        let mut each = |row: &[Option<&[u8]>]| {
            greatest = self.mark.mark(row.first().copied().flatten())?;
            Ok(())
        };
        self.server.rows(&format!("select {value} from {}", self.table.quoted), &mut each).await?;
        Ok(greatest)
    }

    /// The rows whose watermark is null or from `start` to `end`. The query only narrows them: the bounds are applied
    /// here, since a server may compare more coarsely.
    async fn scan(
        &mut self,
        start: Option<i64>,
        end: Option<i64>,
        mut each: impl FnMut(&[Option<&[u8]>], Option<i64>) -> Result<(), ExtractError> + Send,
    ) -> Result<(), ExtractError> {
        let filter = start.map(|start| format!(" where {}", self.mark.at_least(start))).unwrap_or_default();
        let sql =
            format!("select {}, {} from {}{filter}", select_list(&self.table), self.mark.selected(), self.table.quoted);
        let mut each = |row: &[Option<&[u8]>]| match self.mark.mark(row.last().copied().flatten())? {
            mark if mark.is_none() || start <= mark && mark <= end => each(row, mark),
            _ => Ok(()),
        };
        self.server.rows(&sql, &mut each).await
    }
}
