//! PostgreSQL.

use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use futures::TryStreamExt;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{FromSql, Kind, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::{Connection, Tls};
use super::database::{Column, EachRow, Server, Table, decimal, qualified, timestamp};
use super::{ExtractError, tls};

pub const NAME: &str = "PostgreSQL";

/// The settings fix how values are spelled, whatever the role's own are.
const BEGIN: &str = "begin isolation level repeatable read read only; set local timezone = 'UTC'; \
    set local datestyle = 'ISO'; set local intervalstyle = 'iso_8601'; set local extra_float_digits = 3";
const AS_TEXT: &str = "{}::text";
const FINITE_TIME: &str =
    "case {} when 'infinity' then '9999-12-31' when '-infinity' then '0001-01-01' else {}::text end";

/// The information schema hides the keys of tables that a user may only read.
const CATALOG: &str = "
    select current_schema()::text, s.nspname::text, t.relname::text, c.attname::text,
           case when c.attnotnull then 'NO' else 'YES' end, array_position(k.conkey, c.attnum)::text
    from pg_class t
    join pg_namespace s on s.oid = t.relnamespace
    join pg_attribute c on c.attrelid = t.oid and c.attnum > 0 and not c.attisdropped
    left join pg_constraint k on k.conrelid = t.oid and k.contype = 'p'
    where t.relkind in ('r', 'p') and not t.relispartition and has_table_privilege(t.oid, 'select')";

struct Postgres(Client);

pub async fn connect(connection: &Connection) -> Result<Box<dyn Server>, ExtractError> {
    let mut config: Config = connection.url.as_str().parse().map_err(|_| ExtractError::MalformedConnection)?;
    let (mode, tls) = match connection.tls {
        Tls::Off => (SslMode::Disable, tls::unverified()?),
        Tls::Preferred => (SslMode::Prefer, tls::unverified()?),
        Tls::Unverified => (SslMode::Require, tls::unverified()?),
        Tls::Verified => (SslMode::Require, tls::verified(connection.ca_file.as_deref())?),
    };
    config.ssl_mode(mode).keepalives_idle(Duration::from_secs(60));
    if config.get_application_name().is_none() {
        config.application_name("medal");
    }
    let connected = config.connect(MakeRustlsConnect::new(tls)).await;
    let (client, traffic) = connected.map_err(|error| ExtractError::connect(NAME, error))?;
    tokio::spawn(traffic);
    client.batch_execute(BEGIN).await.map_err(failed)?;
    Ok(Box::new(Postgres(client)))
}

#[async_trait]
impl Server for Postgres {
    async fn describe(
        &mut self,
        table: &str,
        keeps_text: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Table, ExtractError> {
        // A table that was made without quotes is stored in lower case.
        let (exact, folded) = (qualified(table, quote), qualified(&table.to_lowercase(), quote));
        let find = "select coalesce(to_regclass($1), to_regclass($2))::text";
        let found: Option<String> =
            self.0.query_one(find, &[&exact, &folded]).await.and_then(|row| row.try_get(0)).map_err(failed)?;
        let quoted = found.ok_or_else(|| ExtractError::NoTable(table.into()))?;
        let statement = self.0.prepare(&format!("select * from {quoted}")).await.map_err(failed)?;
        let column = |column: &tokio_postgres::Column| {
            let reading = match reading(column.type_(), column.type_modifier()) {
                (DataType::Decimal128(..) | DataType::Date32 | DataType::Timestamp(..), _)
                    if keeps_text(column.name()) =>
                {
                    (DataType::Utf8, AS_TEXT)
                }
                reading => reading,
            };
            Column::new(column.name(), quote(column.name()), reading)
        };
        Ok(Table { columns: statement.columns().iter().map(column).collect(), quoted })
    }

    fn catalog(&self) -> &'static str {
        CATALOG
    }

    async fn rows(&mut self, sql: &str, each: &mut EachRow<'_>) -> Result<(), ExtractError> {
        let mut rows = pin!(self.0.query_raw(sql, [0_i32; 0]).await.map_err(failed)?);
        while let Some(row) = rows.try_next().await.map_err(failed)? {
            let cell = |place| row.try_get::<_, Option<Sent>>(place).map(|cell| cell.map(|sent| sent.0));
            each(&(0..row.len()).map(cell).collect::<Result<Vec<_>, _>>().map_err(failed)?)?;
        }
        Ok(())
    }

    async fn close(self: Box<Self>) {
        // The rows are all read, so a failure to say goodbye loses nothing.
        let _ = self.0.batch_execute("commit").await;
    }
}

fn reading(native: &Type, modifier: i32) -> (DataType, &'static str) {
    match *native {
        Type::BOOL => (DataType::Boolean, AS_TEXT),
        Type::INT2 => (DataType::Int16, AS_TEXT),
        Type::INT4 => (DataType::Int32, AS_TEXT),
        Type::INT8 | Type::OID => (DataType::Int64, AS_TEXT),
        Type::FLOAT4 => (DataType::Float32, AS_TEXT),
        Type::FLOAT8 => (DataType::Float64, AS_TEXT),
        // The modifier is the precision and scale, plus four. It is -1 where they are open.
        Type::NUMERIC => (decimal((modifier - 4) >> 16, (modifier - 4) & 0xffff), AS_TEXT),
        Type::MONEY => (DataType::Decimal128(22, 3), "{}::numeric::text"),
        Type::DATE => (DataType::Date32, FINITE_TIME),
        Type::TIMESTAMP => (timestamp(false), FINITE_TIME),
        Type::TIMESTAMPTZ => (timestamp(true), FINITE_TIME),
        Type::BYTEA => (DataType::Binary, "{}"),
        _ if matches!(native.kind(), Kind::Array(_) | Kind::Composite(_)) => (DataType::Utf8, "to_json({})::text"),
        _ => (DataType::Utf8, AS_TEXT),
    }
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn failed(error: tokio_postgres::Error) -> ExtractError {
    ExtractError::read(NAME, error)
}

/// A `text` or `bytea` value, both of which travel as their bytes.
struct Sent<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Sent<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(native: &Type) -> bool {
        matches!(*native, Type::TEXT | Type::BYTEA)
    }
}
