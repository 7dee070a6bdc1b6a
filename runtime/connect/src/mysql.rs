//! MySQL and MariaDB.

use mysql_async::prelude::Queryable;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use medal_common::ExtractError;
use mysql_async::{ClientIdentity, Conn, Opts, OptsBuilder, SslOpts, Value};

use crate::connection::{Connection, Tls};
use crate::server::{Column, EachRow, Server, Table, decimal, qualified, timestamp};
use crate::tls;

pub const NAME: &str = "MySQL";

/// A server's own `sql_select_limit` would cut a table short, and the rest would read as deletes.
const SETTINGS: [&str; 2] = [
    "set names utf8mb4",
    "set time_zone = '+00:00', net_write_timeout = 600, sql_select_limit = 18446744073709551615, sql_auto_is_null = 0",
];
const NO_SUCH_TABLE: u16 = 1146;
/// MySQL's zero date is its way to say that there is none.
const NONZERO_TIME: &str = "case when cast({} as char) like '0000-00-00%' then null else cast({} as char) end";
const NULL_OR_ZERO_TIME: &str = "{} is null or {} < cast('0001-01-01' as datetime)";

const CATALOG: &str = "
    select database(), c.table_schema, c.table_name, c.column_name, c.is_nullable, k.seq_in_index
    from information_schema.columns c
    join information_schema.tables t on t.table_schema = c.table_schema and t.table_name = c.table_name
    left join information_schema.statistics k on k.index_name = 'PRIMARY'
          and k.table_schema = c.table_schema and k.table_name = c.table_name and k.column_name = c.column_name
    where t.table_type = 'BASE TABLE'";

struct MySql(Conn);

pub async fn connect(connection: &Connection) -> Result<Box<dyn Server>, ExtractError> {
    connection.only_host()?;
    let mut url = connection.url.clone();
    url.set_scheme("mysql").map_err(|()| ExtractError::MalformedConnection)?;
    let options = Opts::from_url(url.as_str()).map_err(|_| ExtractError::MalformedConnection)?;
    // The driver takes no provider, and panics if it has two to choose from. An earlier choice stands.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let tls = match connection.tls {
        Tls::Off => options.ssl_opts().cloned(),
        Tls::Preferred | Tls::Unverified => {
            Some(SslOpts::default().with_danger_accept_invalid_certs(true).with_danger_skip_domain_validation(true))
        }
        // The driver cannot check the authority without the name.
        Tls::Authority | Tls::Verified => {
            let roots = tls::roots(connection.ca_file.as_deref())?;
            Some(SslOpts::default().with_root_certs(roots.iter().map(|root| root.to_vec().into()).collect()))
        }
    };
    let identity = connection
        .identity
        .as_ref()
        .map(|(certificate, key)| ClientIdentity::new(PathBuf::from(certificate).into(), PathBuf::from(key).into()));
    let tls = tls.map(|tls| tls.with_client_identity(identity));
    let options = OptsBuilder::from_opts(options).ssl_opts(tls).prefer_socket(false);
    let options = options.tcp_keepalive(Some(Duration::from_secs(60))).max_allowed_packet(Some(1 << 30));
    let mut server = Conn::new(options).await.map_err(|error| ExtractError::connect(NAME, error))?;
    for statement in SETTINGS {
        server.query_drop(statement).await.map_err(failed)?;
    }
    Ok(Box::new(MySql(server)))
}

#[async_trait]
impl Server for MySql {
    async fn begin(&mut self, table: &str, _: bool) -> Result<(), ExtractError> {
        // The first read takes the snapshot once it holds the table, so no other can be renamed into its place between.
        let touch = format!("select 1 from {} limit 1", qualified(table, quote));
        for statement in ["set transaction isolation level repeatable read", "start transaction read only", &touch] {
            self.0.query_drop(statement).await.map_err(|error| failed_on(table, error))?;
        }
        Ok(())
    }

    async fn describe(
        &mut self,
        table: &str,
        keeps_text: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Table, ExtractError> {
        let quoted = qualified(table, quote);
        let described = self.0.query::<mysql_async::Row, _>(format!("show columns from {quoted}")).await;
        let described = described.map_err(|error| failed_on(table, error))?;
        let column = |row: &mysql_async::Row| {
            let [name, native] = [0, 1].map(|index| String::from_utf8_lossy(cell(row, index).unwrap_or_default()));
            let reading = match reading(&native.to_lowercase()) {
                (time, _) if time.is_temporal() && keeps_text(&name) => (DataType::Utf8, "{}"),
                reading => reading,
            };
            let column = Column::new(&name, quote(&name), reading);
            match column.data_type.is_temporal() {
                true => Column { literal: "cast({} as datetime(6))", is_unset: NULL_OR_ZERO_TIME, ..column },
                false => column,
            }
        };
        Ok(Table { quoted, columns: described.iter().map(column).collect() })
    }

    fn catalog(&self) -> &'static str {
        CATALOG
    }

    async fn rows(&mut self, sql: &str, each: &mut EachRow<'_>) -> Result<(), ExtractError> {
        let mut rows = self.0.query_iter(sql).await.map_err(failed)?;
        while let Some(row) = rows.next().await.map_err(failed)? {
            each(&(0..row.len()).map(|index| cell(&row, index)).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    async fn close(self: Box<Self>) {
        // The rows are all read, so a failure to say goodbye loses nothing.
        let _ = self.0.disconnect().await;
    }
}

/// In the text protocol, every value that is not null is bytes.
fn cell(row: &mysql_async::Row, index: usize) -> Option<&[u8]> {
    match row.as_ref(index)? {
        Value::Bytes(bytes) => Some(bytes),
        _ => None,
    }
}

/// From a type as `show columns` spells it, such as `decimal(9,2) unsigned`.
fn reading(native: &str) -> (DataType, &'static str) {
    let mut words = native.split(['(', ',', ')', ' ']);
    let name = words.next().unwrap_or_default();
    let [size, scale] = [(); 2].map(|()| words.next().and_then(|digits| digits.parse().ok()).unwrap_or(0));
    match (name, native.contains("unsigned")) {
        ("tinyint", false) => (DataType::Int8, "{}"),
        ("tinyint", true) | ("smallint" | "year", false) => (DataType::Int16, "{} + 0"),
        ("smallint", true) | ("mediumint", _) | ("int", false) => (DataType::Int32, "{} + 0"),
        ("int", true) | ("bigint", false) => (DataType::Int64, "{} + 0"),
        ("bit", _) if size == 1 => (DataType::Boolean, "{} + 0"),
        ("bigint" | "bit", _) => (DataType::Decimal128(20, 0), "{} + 0"),
        ("decimal", _) => (decimal(size, scale), "{}"),
        // The server prints a float with six digits, and a double with all of them.
        ("float", _) => (DataType::Float32, "{} + 0e0"),
        ("double", _) => (DataType::Float64, "{}"),
        ("date", _) => (DataType::Date32, NONZERO_TIME),
        ("datetime", _) => (timestamp(false), NONZERO_TIME),
        ("timestamp", _) => (timestamp(true), NONZERO_TIME),
        ("binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector", _) => {
            (DataType::Binary, "{}")
        }
        _ if ["geom", "point", "linestring", "polygon"].iter().any(|shape| name.contains(shape)) => {
            (DataType::Utf8, "st_astext({})")
        }
        _ => (DataType::Utf8, "{}"),
    }
}

fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn failed_on(table: &str, error: mysql_async::Error) -> ExtractError {
    match error {
        mysql_async::Error::Server(error) if error.code == NO_SUCH_TABLE => ExtractError::NoTable(table.into()),
        error => failed(error),
    }
}

fn failed(error: mysql_async::Error) -> ExtractError {
    ExtractError::read(NAME, error)
}
