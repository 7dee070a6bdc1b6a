//! What a driver tells of a database, and asks of it.

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use medal_common::{ExtractError, Warning};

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
    /// column's schema, table and name, `YES` or `NO` for whether it may be null, and its index in the primary key.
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
