//! SQL Server.

use chrono::SubsecRound;
use datafusion::arrow::datatypes::DecimalType;
use std::borrow::Cow;
use tiberius::FromSql;
use tokio_util::compat::TokioAsyncWriteCompatExt;

use async_trait::async_trait;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use futures::TryStreamExt;
use medal_common::{ExtractError, Warning};
use tiberius::{Client, ColumnData, Config};
use tokio::net::TcpStream;
use tokio_util::compat::Compat;

use crate::connection::Connection;
use crate::server::{Column, EachRow, Server, Table, decimal, qualified, timestamp};
use crate::sql_server_url;

pub const NAME: &str = "SQL Server";

/// Where the database keeps no row versions, only locks give a consistent read.
const BEGIN: &str = "
    if exists (select 1 from sys.databases where database_id = db_id() and snapshot_isolation_state = 1)
        set transaction isolation level snapshot
    else if exists (select 1 from sys.databases where database_id = db_id() and is_read_committed_snapshot_on = 1)
        set transaction isolation level read committed
    else
        set transaction isolation level serializable;
    begin transaction";
/// The types that .NET implements share the system type 240, which has no name.
const DESCRIBE: &str = "
    select name, coalesce(type_name(nullif(system_type_id, 240)), 'clr'), precision, scale
    from sys.columns where object_id = object_id(@P1) order by column_id";
/// A synonym has no columns of its own. A name that stands for nothing gives one row, which holds only an error.
const DESCRIBE_SYNONYM: &str = "
    select name, coalesce(type_name(nullif(system_type_id, 240)), 'clr'), precision, scale
    from sys.dm_exec_describe_first_result_set(N'select * from ' + @P1, null, 0)
    where error_number is null order by column_ordinal";

const CATALOG: &str = "
    select schema_name(), schema_name(t.schema_id), t.name, c.name,
           case when c.is_nullable = 1 then N'YES' else N'NO' end, nullif(k.key_ordinal, 0)
    from sys.tables t
    join sys.columns c on c.object_id = t.object_id
    left join sys.indexes i on i.object_id = t.object_id and i.is_primary_key = 1
    left join sys.index_columns k on k.object_id = t.object_id and k.index_id = i.index_id and k.column_id = c.column_id
    where t.is_ms_shipped = 0";

type TdsError = tiberius::error::Error;

struct SqlServer {
    client: Client<Compat<TcpStream>>,
    /// How many values held U+FFFD, which the driver puts in place of half a character.
    cut_values: u64,
}

pub async fn connect(connection: &Connection) -> Result<Box<dyn Server>, ExtractError> {
    let mut config = sql_server_url::config(connection)?;
    let client = match log_in(config.clone()).await {
        // Azure's gateway names the server to use.
        Err(TdsError::Routing { host, port }) => {
            config.host(host);
            config.port(port);
            log_in(config).await
        }
        other => other,
    };
    Ok(Box::new(SqlServer { client: client.map_err(|error| ExtractError::connect(NAME, error))?, cut_values: 0 }))
}

async fn log_in(config: Config) -> Result<Client<Compat<TcpStream>>, TdsError> {
    let stream = TcpStream::connect(config.get_addr()).await?;
    stream.set_nodelay(true)?;
    Client::connect(config, stream.compat_write()).await
}

#[async_trait]
impl Server for SqlServer {
    async fn begin(&mut self, _: &str, _: bool) -> Result<(), ExtractError> {
        self.rows(BEGIN, &mut |_| Ok(())).await
    }

    async fn describe(
        &mut self,
        table: &str,
        _: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Table, ExtractError> {
        let quoted = qualified(table, quote);
        let mut described = Vec::new();
        for query in [DESCRIBE, DESCRIBE_SYNONYM] {
            if described.is_empty() {
                let rows = self.client.query(query, &[&quoted]).await.map_err(failed)?;
                described = rows.into_first_result().await.map_err(failed)?;
            }
        }
        let columns = described.iter().map(|row| {
            let (name, native) = (row.try_get(0)?.unwrap_or_default(), row.try_get(1)?.unwrap_or_default());
            Ok(column(name, native, row.try_get(2)?.unwrap_or(0), row.try_get(3)?.unwrap_or(0)))
        });
        let columns: Vec<Column> = columns.collect::<Result<_, _>>().map_err(failed)?;
        if columns.is_empty() { Err(ExtractError::NoTable(table.into())) } else { Ok(Table { quoted, columns }) }
    }

    fn catalog(&self) -> &'static str {
        CATALOG
    }

    async fn rows(&mut self, sql: &str, each: &mut EachRow<'_>) -> Result<(), ExtractError> {
        let mut rows = self.client.simple_query(sql).await.map_err(failed)?.into_row_stream();
        while let Some(row) = rows.try_next().await.map_err(failed)? {
            self.cut_values += row.cells().filter(|(_, value)| is_cut(value)).count() as u64;
            let cells: Vec<_> = row.cells().map(|(_, value)| cell(value)).collect::<Result<_, _>>().map_err(failed)?;
            each(&cells.iter().map(Option::as_deref).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<Warning> {
        let what =
            format!("{} of the values that were read have U+FFFD in place of a broken character", self.cut_values);
        let help = "a column that is too short cuts an emoji in half: mend the value in the database";
        Vec::from_iter((self.cut_values > 0).then(|| Warning::new("broken-character", self.cut_values, what, help)))
    }

    async fn close(self: Box<Self>) {
        // The rows are all read, so a failure to say goodbye loses nothing.
        let _ = self.client.close().await;
    }
}

fn column(name: &str, native: &str, precision: u8, scale: u8) -> Column {
    let reading = match native {
        "bit" => (DataType::Boolean, "{}"),
        // A tinyint has no sign.
        "tinyint" | "smallint" => (DataType::Int16, "{}"),
        "int" => (DataType::Int32, "{}"),
        "bigint" => (DataType::Int64, "{}"),
        "real" => (DataType::Float32, "{}"),
        "float" => (DataType::Float64, "{}"),
        "decimal" | "numeric" => (decimal(precision.into(), scale.into()), "{}"),
        // The driver would hand money over as a float.
        "money" | "smallmoney" => (decimal(precision.into(), 4), "cast({} as decimal(19, 4))"),
        "date" => (DataType::Date32, "{}"),
        "smalldatetime" | "datetime" | "datetime2" => (timestamp(false), "{}"),
        "datetimeoffset" => (timestamp(true), "{}"),
        // This is rowversion: a counter, and no time.
        "timestamp" => (DataType::Int64, "cast({} as bigint)"),
        "binary" | "varbinary" | "image" => (DataType::Binary, "{}"),
        "nchar" | "nvarchar" | "time" | "uniqueidentifier" => (DataType::Utf8, "{}"),
        _ => (DataType::Utf8, "cast({} as nvarchar(max))"),
    };
    let literal = match native {
        "timestamp" => "cast(cast(case when {} < 0 then 0 else {} end as bigint) as binary(8))",
        _ if reading.0.is_temporal() => "cast({} as datetime2)",
        _ => "{}",
    };
    Column { literal, ..Column::new(name, quote(name), reading) }
}

fn is_cut(value: &ColumnData) -> bool {
    matches!(value, ColumnData::String(Some(text)) if text.contains(char::REPLACEMENT_CHARACTER))
}

fn cell<'a>(value: &'a ColumnData<'static>) -> Result<Option<Cow<'a, [u8]>>, TdsError> {
    fn text(value: Option<impl ToString>) -> Option<Cow<'static, [u8]>> {
        value.map(|value| value.to_string().into_bytes().into())
    }
    Ok(match value {
        ColumnData::String(value) => value.as_deref().map(|text| text.as_bytes().into()),
        ColumnData::Binary(value) => value.as_deref().map(Cow::from),
        ColumnData::Bit(value) => text(*value),
        ColumnData::U8(value) => text(*value),
        ColumnData::I16(value) => text(*value),
        ColumnData::I32(value) => text(*value),
        ColumnData::I64(value) => text(*value),
        ColumnData::F32(value) => text(*value),
        ColumnData::F64(value) => text(*value),
        ColumnData::Guid(value) => text(*value),
        ColumnData::Xml(value) => text(value.as_deref()),
        ColumnData::Numeric(value) => {
            text(value.map(|number| Decimal128Type::format_decimal(number.value(), 38, number.scale() as i8)))
        }
        ColumnData::Date(_) => text(NaiveDate::from_sql(value)?),
        ColumnData::Time(_) => text(NaiveTime::from_sql(value)?),
        ColumnData::SmallDateTime(_) | ColumnData::DateTime2(_) => text(NaiveDateTime::from_sql(value)?),
        // It counts 300 ticks to the second, and is shown to the nearest millisecond.
        ColumnData::DateTime(_) => text(NaiveDateTime::from_sql(value)?.map(|time| time.round_subsecs(3))),
        ColumnData::DateTimeOffset(_) => {
            text(DateTime::<chrono::FixedOffset>::from_sql(value)?.map(|time| time.with_timezone(&Utc).naive_utc()))
        }
    })
}

fn quote(name: &str) -> String {
    format!("[{}]", name.replace(']', "]]"))
}

fn failed(error: TdsError) -> ExtractError {
    ExtractError::read(NAME, error)
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use datafusion::arrow::util::display::array_value_to_string;
    use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
    use tiberius::numeric::Numeric;
    use tiberius::time::{Date, DateTime, DateTime2, DateTimeOffset, SmallDateTime, Time};

    use super::super::sink::Sink;
    use super::*;

    /// The type and value that reach Parquet, for a value as the driver decodes it.
    fn landed(native: &str, precision: u8, scale: u8, value: ColumnData<'static>) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut sink = Sink::create(file.path(), &[column("c", native, precision, scale)]).unwrap();
        sink.push(&[cell(&value).unwrap().as_deref()]).unwrap();
        sink.finish().unwrap();
        let batch = ParquetRecordBatchReader::try_new(File::open(file.path()).unwrap(), 1).unwrap().next().unwrap();
        let values = batch.unwrap().column(0).clone();
        format!("{} {}", medal_sql::type_name(values.data_type()), array_value_to_string(&values, 0).unwrap())
    }

    #[test]
    fn numbers_keep_every_digit() {
        let number = |value, scale| ColumnData::Numeric(Some(Numeric::new_with_scale(value, scale)));
        assert_eq!(landed("tinyint", 3, 0, ColumnData::U8(Some(255))), "smallint 255");
        assert_eq!(landed("bit", 1, 0, ColumnData::Bit(Some(true))), "boolean true");
        assert_eq!(landed("real", 24, 0, ColumnData::F32(Some(0.1))), "float 0.1");
        assert_eq!(landed("decimal", 9, 2, number(-5, 2)), "decimal(9,2) -0.05");
        assert_eq!(landed("money", 19, 4, number(i64::MAX.into(), 4)), "decimal(19,4) 922337203685477.5807");
        assert_eq!(
            landed("numeric", 38, 0, number(10_i128.pow(38) - 1, 0)),
            format!("decimal(38,0) {}", "9".repeat(38))
        );
        assert_eq!(landed("timestamp", 0, 0, ColumnData::I64(Some(2001))), "bigint 2001");
    }

    #[test]
    fn times_keep_their_instant() {
        let value = |native, value| landed(native, 0, 0, value).split_once(' ').unwrap().1.to_owned();
        let last = DateTime2::new(Date::new(3_652_058), Time::new(863_999_999_999, 7));
        assert_eq!(value("datetime2", ColumnData::DateTime2(Some(last))), "9999-12-31T23:59:59.999999");
        assert_eq!(value("date", ColumnData::Date(Some(Date::new(0)))), "0001-01-01");
        assert_eq!(value("datetime", ColumnData::DateTime(Some(DateTime::new(1, 2)))), "1900-01-02T00:00:00.007");
        let minutes = ColumnData::SmallDateTime(Some(SmallDateTime::new(0, 61)));
        assert_eq!(value("smalldatetime", minutes), "1900-01-01T01:01:00");
        // On the wire the time is UTC, and the offset only says how to show it.
        let noon = DateTimeOffset::new(DateTime2::new(Date::new(719_162), Time::new(43_200, 0)), 120);
        assert_eq!(value("datetimeoffset", ColumnData::DateTimeOffset(Some(noon))), "1970-01-01T12:00:00Z");
    }

    #[test]
    fn names_stay_names() {
        assert_eq!(qualified("dbo.a]; drop table b.c", quote), "[dbo].[a]]; drop table b.c]");
    }
}
