//! Spark SQL over the lake.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use medal_incremental::{Tables, bind};
use medal_plan::{Layer, TableName, system};
use medal_sql::Scope;

use crate::gold::silver_at;
use crate::time::{START, literal};
use crate::{Error, Lake, Result};

/// A query's result. The batches' own column names mean nothing.
pub struct Answer {
    pub columns: Vec<(String, DataType)>,
    pub rows: BoxStream<'static, Result<RecordBatch>>,
}

impl Lake {
    /// With `at`, silver is shown as it then stood. `@loaddatetime` is that time, else the latest load.
    pub async fn query(&self, sql: &str, at: Option<DateTime<Utc>>) -> Result<Answer> {
        let script = medal_sql::parse(sql)?;
        let (mut schemas, mut tables) = (BTreeMap::<TableName, SchemaRef>::new(), Tables::new());
        // Upstream still has the tables that this environment has dropped.
        let own_plan = if self.upstream().is_some() { self.deployed_plan().await? } else { None };
        let is_planned = |table: &TableName| {
            table.layer == Layer::Medal || own_plan.as_ref().is_none_or(|plan| plan.tables().any(|own| own == *table))
        };
        for used in script.tables() {
            let table = Layer::named(&used.schema).map(|layer| TableName::new(layer, &used.name));
            let Some(table) = table.filter(is_planned) else { continue };
            let rows = match self.snapshot(&table).await {
                Err(Error::UnknownTable(_)) if self.head.is_none() && self.upstream().is_none() => {
                    return Err(Error::NotDeployed(self.root.to_string()));
                }
                Err(Error::UnknownTable(_)) => continue,
                rows => rows?,
            };
            let is_versioned = table.layer == Layer::Silver && rows.schema.index_of(system::TIMESTAMP).is_ok();
            let plan = at
                .filter(|_| is_versioned)
                .map_or_else(|| rows.scan(), |at| silver_at(&rows, at.timestamp_micros()))?;
            schemas.insert(table.clone(), rows.schema);
            tables.insert(table, plan.build()?);
        }
        let time = match at {
            None if sql.contains('@') => self.latest_load().await?,
            at => at,
        };
        let parameters = BTreeMap::from([(
            system::LOAD_TIME_PARAMETER.to_owned(),
            literal(time.map_or(START, |time| time.timestamp_micros())),
        )]);
        let table = |layer: &str, name: &str| schemas.get(&TableName::new(Layer::named(layer)?, name)).cloned();
        let query = medal_sql::plan_shown_query(
            &script,
            &Scope { table: &table, parameters: &parameters, deterministic: false },
        )?;
        let types = query.plan.schema().fields().iter().map(|field| field.data_type().clone());
        let columns = query.names.into_iter().zip(types).collect();
        Ok(Answer { columns, rows: self.engine.stream(&bind(query.plan, &tables)?).await?.err_into().boxed() })
    }

    async fn latest_load(&self) -> Result<Option<DateTime<Utc>>> {
        let (plan, mut arrivals) = (self.deployed_plan().await?, self.arrivals().await?);
        if let Some(upstream) = self.upstream() {
            arrivals.extend(upstream.arrivals().await?);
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
}
