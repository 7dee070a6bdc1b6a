//! Spark SQL over the lake.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use medal_common::time::{START, literal};
use medal_common::{Error, Result};
use medal_incremental::{Tables, bind};
use medal_plan::{Layer, TableName, system};
use medal_sql::Scope;
use medal_steps::silver_at;

use crate::load_log;
use crate::session::Session;

/// A query's result. The batches' own column names mean nothing.
pub struct Answer {
    pub columns: Vec<(String, DataType)>,
    pub rows: BoxStream<'static, Result<RecordBatch>>,
}

pub(crate) async fn query(session: &Session, sql: &str, at: Option<DateTime<Utc>>) -> Result<Answer> {
    let script = medal_sql::parse(sql)?;
    let (mut schemas, mut tables) = (BTreeMap::<TableName, SchemaRef>::new(), Tables::new());
    // Upstream still has the tables that this environment has dropped.
    let own_plan = if session.lake.upstream().is_some() { session.lake.deployed_plan().await? } else { None };
    let is_planned = |table: &TableName| {
        table.layer == Layer::Medal || own_plan.as_ref().is_none_or(|plan| plan.tables().any(|own| own == *table))
    };
    for used in script.tables() {
        let table = Layer::named(&used.schema).map(|layer| TableName::new(layer, &used.name));
        let Some(table) = table.filter(is_planned) else { continue };
        let rows = match session.lake.snapshot(&table).await {
            Err(Error::UnknownTable(_)) if session.lake.head.is_none() && session.lake.upstream().is_none() => {
                return Err(Error::NotDeployed(session.lake.root.to_string()));
            }
            Err(Error::UnknownTable(_)) => continue,
            rows => rows?,
        };
        let is_versioned = table.layer == Layer::Silver && rows.schema.index_of(system::TIMESTAMP).is_ok();
        let plan =
            at.filter(|_| is_versioned).map_or_else(|| rows.scan(), |at| silver_at(&rows, at.timestamp_micros()))?;
        schemas.insert(table.clone(), rows.schema);
        tables.insert(table, plan.build()?);
    }
    let time = match at {
        None if sql.contains('@') => latest_load(session).await?,
        at => at,
    };
    let parameters = BTreeMap::from([(
        system::LOAD_TIME_PARAMETER.to_owned(),
        literal(time.map_or(START, |time| time.timestamp_micros())),
    )]);
    let table = |layer: &str, name: &str| schemas.get(&TableName::new(Layer::named(layer)?, name)).cloned();
    let query =
        medal_sql::plan_shown_query(&script, &Scope { table: &table, parameters: &parameters, deterministic: false })?;
    let types = query.plan.schema().fields().iter().map(|field| field.data_type().clone());
    let columns = query.names.into_iter().zip(types).collect();
    Ok(Answer { columns, rows: session.engine.stream(&bind(query.plan, &tables)?).await?.err_into().boxed() })
}

async fn latest_load(session: &Session) -> Result<Option<DateTime<Utc>>> {
    let (plan, mut arrivals) = (session.lake.deployed_plan().await?, load_log::arrivals(&session.lake).await?);
    if let Some(upstream) = session.lake.upstream() {
        arrivals.extend(load_log::arrivals(upstream).await?);
    }
    let is_planned = |source: &str| {
        plan.as_ref().is_none_or(|plan| plan.source_of(&TableName::new(Layer::Silver, source)).is_some())
    };
    Ok(arrivals
        .iter()
        .filter(|arrival| arrival.is_accepted() && is_planned(&arrival.source))
        .map(|arrival| arrival.as_of)
        .max())
}

/// A small answer from the load log, as text. Null is empty.
pub(crate) async fn query_texts<const N: usize>(session: &Session, sql: &str) -> Result<Vec<[String; N]>> {
    let (mut batches, mut rows) = (query(session, sql, None).await?.rows, Vec::new());
    while let Some(batch) = batches.try_next().await? {
        let columns = batch.columns().iter().map(|values| medal_sql::cast(values, &DataType::Utf8));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let cell = |row: usize, column: usize| {
            let values = columns[column].as_string::<i32>();
            if columns[column].is_null(row) { String::new() } else { values.value(row).to_owned() }
        };
        rows.extend((0..batch.num_rows()).map(|row| std::array::from_fn(|column| cell(row, column))));
    }
    Ok(rows)
}
