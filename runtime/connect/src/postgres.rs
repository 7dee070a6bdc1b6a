//! PostgreSQL.

use std::error::Error;
use std::pin::pin;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use futures::TryStreamExt;
use medal_common::{ExtractError, Warning};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, Kind, ToSql, Type};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::connection::Connection;
use crate::postgres_url;
pub use crate::postgres_url::NAME;
use crate::server::{Column, EachRow, Server, Table, decimal, qualified, timestamp};

/// The settings fix how values are spelled, whatever the role's own are.
const BEGIN: &str = "begin isolation level repeatable read read only; set local timezone = 'UTC'; \
    set local datestyle = 'ISO'; set local intervalstyle = 'iso_8601'; set local extra_float_digits = 3";
/// Whether a relation that we hold was made, emptied or rewritten after our snapshot, in which it would look empty.
const IS_REPLACED: &str = "
    select exists (select 1 from pg_locks l left join pg_class c on c.oid = l.relation
                   where l.pid = pg_backend_pid() and l.locktype = 'relation'
                     and (c.oid is null or c.relfilenode <> 0 and c.relfilenode <> pg_relation_filenode(c.oid)))";
const TRIES: usize = 3;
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

struct Postgres {
    client: Client,
    /// In milliseconds. Without it, the server would go on waiting for a client that has left.
    lock_timeout: u128,
    accepts_row_security: bool,
    /// The table, if row-level security applies to a read of its changes.
    filtered: Option<String>,
}

pub async fn connect(connection: &Connection) -> Result<Box<dyn Server>, ExtractError> {
    let postgres_url::Settings { driver, tls, accepts_row_security } = postgres_url::settings(connection)?;
    let connected = driver.connect(MakeRustlsConnect::new(tls)).await;
    let (client, traffic) = connected.map_err(|error| ExtractError::connect(NAME, error))?;
    tokio::spawn(traffic);
    let lock_timeout = connection.read_timeout.map_or(0, |limit| (limit.as_millis() + 5_000).min(i32::MAX as u128));
    Ok(Box::new(Postgres { client, lock_timeout, accepts_row_security, filtered: None }))
}

impl Postgres {
    /// The table's name, quoted. One that was made without quotes is stored in lower case.
    async fn find(&self, table: &str) -> Result<String, ExtractError> {
        let (exact, folded) = (qualified(table, quote), qualified(&table.to_lowercase(), quote));
        let find = "select coalesce(to_regclass($1), to_regclass($2))::text";
        let names: [(&(dyn ToSql + Sync), _); 2] = [(&exact, Type::TEXT), (&folded, Type::TEXT)];
        let rows = self.client.query_typed(find, &names).await.map_err(failed)?;
        rows.first().and_then(|row| row.try_get(0).ok()).ok_or_else(|| ExtractError::NoTable(table.into()))
    }

    /// Starts again if the statement is refused, and says whether it ran.
    async fn begin_with(&self, statement: &str) -> Result<bool, ExtractError> {
        let begin = format!("{BEGIN}; set local lock_timeout = {}", self.lock_timeout);
        let refusals = [SqlState::INSUFFICIENT_PRIVILEGE, SqlState::WRONG_OBJECT_TYPE];
        match self.client.batch_execute(&format!("{begin}; {statement}")).await {
            Err(error) if error.code().is_some_and(|code| refusals.contains(code)) => {
                self.client.batch_execute(&format!("rollback; {begin}")).await.map_err(failed)?;
                Ok(false)
            }
            other => other.map(|()| true).map_err(failed),
        }
    }
}

#[async_trait]
impl Server for Postgres {
    async fn begin(&mut self, table: &str, is_full: bool) -> Result<(), ExtractError> {
        let quoted = self.find(table).await?;
        let (lock, touch) =
            (format!("lock table {quoted} in access share mode"), format!("select from {quoted} limit 0"));
        if !self.accepts_row_security {
            // With this setting, a query that a policy applies to is refused, through any view.
            let is_filtered = !self.begin_with(&format!("set local row_security = off; {touch}")).await?;
            self.client.batch_execute(&format!("{touch}; rollback")).await.map_err(failed)?;
            if is_filtered && is_full {
                return Err(ExtractError::RowSecurity(table.into()));
            }
            self.filtered = is_filtered.then(|| table.into());
        }
        for _ in 0..TRIES {
            // The first query takes the snapshot, so the lock comes before it. LOCK refuses a materialized view and
            // a user who may read only some columns, and there the query's own lock may come too late.
            self.begin_with(&lock).await?;
            self.client.batch_execute(&touch).await.map_err(failed)?;
            if !self
                .client
                .query_one(IS_REPLACED, &[])
                .await
                .and_then(|row| row.try_get::<_, bool>(0))
                .map_err(failed)?
            {
                let keeps_every_row = is_full && !self.accepts_row_security;
                let setting = if keeps_every_row { "set local row_security = off" } else { "" };
                return self.client.batch_execute(setting).await.map_err(failed);
            }
            self.client.batch_execute("rollback").await.map_err(failed)?;
        }
        Err(ExtractError::Replaced(table.into()))
    }

    async fn describe(
        &mut self,
        table: &str,
        keeps_text: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Table, ExtractError> {
        let quoted = self.find(table).await?;
        let statement = self.client.prepare(&format!("select * from {quoted}")).await.map_err(failed)?;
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
        let mut rows = pin!(self.client.query_raw(sql, [0_i32; 0]).await.map_err(failed)?);
        while let Some(row) = rows.try_next().await.map_err(failed)? {
            let cell = |index| row.try_get::<_, Option<Sent>>(index).map(|cell| cell.map(|sent| sent.0));
            each(&(0..row.len()).map(cell).collect::<Result<Vec<_>, _>>().map_err(failed)?)?;
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<Warning> {
        let help = "give the user BYPASSRLS, or add row_security=on to `connection` if that is meant";
        let what = |table| format!("row-level security may hide rows of `{table}` from this user");
        Vec::from_iter(
            self.filtered.as_ref().map(|table| Warning::new("row-security", 1, what(table), help).rechecked()),
        )
    }

    async fn close(self: Box<Self>) {
        // The rows are all read, so a failure to say goodbye loses nothing.
        let _ = self.client.batch_execute("commit").await;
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
