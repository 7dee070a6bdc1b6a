//! Reads a table from one snapshot: all of it, or the rows from a little before the last watermark.

use std::path::Path;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use futures::FutureExt;
use medal_plan::{Database, Load, Source};
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::increment::{Increment, Progress};
use super::patient::Patient;
use super::sink::Sink;
use super::watermark::Watermark;
use super::window::row_hash;
use super::{ExtractError, PATIENCE, Pulled, mysql, postgres, resolve_secrets, sql_server};
use crate::Warning;
use crate::read::is_dropped;

pub type EachRow<'a> = dyn FnMut(&[Option<&[u8]>]) -> Result<(), ExtractError> + Send + 'a;

/// A connection to a database.
#[async_trait]
pub trait Server: Send {
    /// Starts a transaction that sees one snapshot of the table. `is_full` says that a row's absence is a delete.
    async fn begin(&mut self, table: &str, is_full: bool) -> Result<(), ExtractError>;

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

    /// What the rows so far may lack.
    fn warnings(&self) -> Vec<Warning> {
        Vec::new()
    }

    async fn close(self: Box<Self>);
}

pub struct Table {
    pub quoted: String,
    pub columns: Vec<Column>,
}

impl Table {
    pub fn selection(&self) -> String {
        itertools::join(self.columns.iter().map(|column| column.selection.replace("{}", &column.quoted)), ", ")
    }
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
    /// SQL that is true where the value at each `{}` lands as null.
    pub is_unset: &'static str,
}

impl Column {
    pub fn new(name: &str, quoted: String, (data_type, selection): (DataType, &'static str)) -> Self {
        Self { name: name.into(), quoted, data_type, selection, literal: "{}", is_unset: "{} is null" }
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
    #[serde(flatten)]
    progress: Progress,
}

pub async fn pull(
    source: &Source,
    database: &Database,
    position: Option<&str>,
    into: &Path,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Pulled>, ExtractError> {
    let connection = Connection::parse(&resolve_secrets(&database.connection)?)?;
    let database = &Database { table: resolve_secrets(&database.table)?, ..database.clone() };
    let pulled = async {
        let mut server = connect(&connection).await?;
        let pulled = extract(server.as_mut(), source, database, position, into, warnings).await?;
        warnings.extend(server.warnings());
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
    let server = tokio::time::timeout(PATIENCE, connecting).await.map_err(|_| ExtractError::Silent(name))??;
    Ok(match connection.read_timeout {
        Some(limit) => Box::new(Patient { server, name, limit }),
        None => server,
    })
}

async fn extract(
    server: &mut dyn Server,
    source: &Source,
    database: &Database,
    position: Option<&str>,
    into: &Path,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Pulled>, ExtractError> {
    let watermark = database.watermark.as_ref().filter(|_| source.load != Load::Full).map(|name| name.to_lowercase());
    // A position of another kind, or for another table, says nothing of this one.
    let last = position.and_then(|json| serde_json::from_str::<Position>(json).ok());
    let last =
        last.filter(|last| last.table == database.table && last.watermark == watermark).map(|last| last.progress);
    let keeps_text = |name: &str| {
        Some(name.to_lowercase()) != watermark
            && source.column(name).is_some_and(|column| column.data_type.eq_ignore_ascii_case("string"))
    };
    server.begin(&database.table, source.load == Load::Full).await?;
    let mut table = server.describe(&database.table, &keeps_text).await?;
    let mark = watermark.as_deref().map(|name| Watermark::of(&table, name)).transpose()?;
    table.columns.retain(|column| !is_dropped(source, &column.name));
    if table.columns.is_empty() {
        return Err(ExtractError::NoTable(database.table.clone()));
    }
    let mut sink = Sink::create(into, &table.columns)?;
    let (progress, is_new) = match mark {
        Some(mark) => {
            let increment = Increment { server, table, mark, appends: source.load == Load::Append, warnings };
            let (progress, must_be_kept) =
                increment.read(last.unwrap_or_default(), database.overlap, &mut sink).await?;
            (progress, sink.rows > 0 || must_be_kept)
        }
        None => {
            let progress = read_whole(server, &table, &mut sink).await?;
            let is_same = last.is_some_and(|last| last.window.has_same_rows(&progress.window));
            (progress, !is_same && (sink.rows > 0 || source.load == Load::Full))
        }
    };
    sink.finish()?;
    let position = serde_json::to_string(&Position { table: database.table.clone(), watermark, progress })?;
    Ok(is_new.then_some(Pulled { extension: "parquet", position: Some(position) }))
}

async fn read_whole(server: &mut dyn Server, table: &Table, sink: &mut Sink) -> Result<Progress, ExtractError> {
    let mut progress = Progress::default();
    let mut each = |row: &[Option<&[u8]>]| {
        progress.window.add(row_hash(row), 0);
        sink.push(row)
    };
    server.rows(&format!("select {} from {}", table.selection(), table.quoted), &mut each).await?;
    Ok(progress)
}
