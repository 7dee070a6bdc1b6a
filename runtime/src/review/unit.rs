//! Runs a mapping on the rows that a test gives, in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::{Expr, lit};
use itertools::Itertools;
use medal_common::time::{self, DAY, Micros, SECOND};
use medal_common::{Error, Result};
use medal_plan::{Layer, Mapping, Model, ModelColumn, Plan, TableName, UnitTest, Write, system};
use medal_sql::Scope;
use medal_table::Engine;

use super::given::{self, Written};
use super::text::texts;
use crate::options::Options;

/// 2000-01-01, the time of a test that names none and whose rows have none.
const DEFAULT_TIME: Micros = 10_957 * DAY;

/// Spark's text for each value.
pub type Row = Vec<Option<String>>;

/// How the rows that a mapping returned differ from those expected, in the columns that the test names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RowDiff {
    pub columns: Vec<String>,
    pub missing: Vec<Row>,
    pub unexpected: Vec<Row>,
    pub matched: usize,
}

/// Runs one test. It needs no lake.
pub async fn run_test(plan: &Plan, test: &UnitTest) -> Result<RowDiff> {
    let model = plan.model(&test.table).ok_or_else(|| Error::UnknownTable(test.table.clone()))?;
    let is_named = |column: &&ModelColumn| test.expected.iter().any(|row| row.contains_key(&column.name));
    let compared = model.columns.iter().filter(|column| test.expected.is_empty() || is_named(column)).collect_vec();
    let (returned, count) = evaluate(plan, model, test).await?;
    let (mut got, mut wanted) = (vec![Row::new(); count], vec![Row::new(); test.expected.len()]);
    for column in &compared {
        let data_type = medal_sql::parse_type(&column.data_type)?;
        let values =
            returned.get(&column.name.to_lowercase()).ok_or_else(|| Error::UnknownTable(model.table.clone()))?;
        append(&mut got, &medal_sql::cast(values, &data_type)?)?;
        append(&mut wanted, &given::typed(&test.expected, &column.name, &data_type)?)?;
    }
    let (missing, unexpected) = (without(&wanted, &got), without(&got, &wanted));
    let columns = compared.iter().map(|column| column.name.clone()).collect();
    Ok(RowDiff { columns, matched: wanted.len() - missing.len(), missing, unexpected })
}

fn append(rows: &mut [Row], values: &ArrayRef) -> Result<()> {
    rows.iter_mut().zip(texts(values)?).for_each(|(row, text)| row.push(text));
    Ok(())
}

/// The rows that are left when each of `others` has cancelled one like it.
fn without(rows: &[Row], others: &[Row]) -> Vec<Row> {
    let mut others = others.iter().counts();
    let is_left = |row: &&Row| others.get_mut(*row).filter(|count| **count > 0).map(|count| *count -= 1).is_none();
    rows.iter().filter(is_left).cloned().sorted().collect()
}

/// The mapping's columns by lower-cased name, and how many rows they have.
async fn evaluate(plan: &Plan, model: &Model, test: &UnitTest) -> Result<(BTreeMap<String, ArrayRef>, usize)> {
    let sql = match &model.mapping {
        Mapping::Sql(sql) => sql,
        Mapping::Rows(rows) => {
            let names = || model.columns.iter().map(|column| column.name.to_lowercase());
            let rows: Vec<Written> = rows.iter().map(|row| names().zip(row.iter().cloned()).collect()).collect();
            let columns = names().map(|name| Ok((name.clone(), given::typed(&rows, &name, &DataType::Utf8)?)));
            return Ok((columns.collect::<Result<_>>()?, rows.len()));
        }
    };
    let last_changes = test.given.values().map(|rows| given::last_change(rows)).collect::<Result<Vec<_>>>()?;
    let at = test
        .at
        .map(|at| at.and_utc().timestamp_micros())
        .or(last_changes.into_iter().flatten().max())
        .unwrap_or(DEFAULT_TIME);
    let mut inputs = BTreeMap::<TableName, RecordBatch>::new();
    for input in &model.inputs {
        let rows = test.given.get(&input.table).map(Vec::as_slice).unwrap_or_default();
        inputs.insert(input.table.clone(), given::table(plan, &input.table, rows, at)?);
    }
    let table =
        |layer: &str, name: &str| inputs.get(&TableName::new(Layer::named(layer)?, name)).map(RecordBatch::schema);
    let scope = Scope { table: &table, parameters: &parameters(model, at)?, deterministic: true };
    let query = medal_sql::plan_query(&medal_sql::parse(sql)?, &scope)?;
    let scans = inputs.iter().map(|(name, rows)| {
        let rows = provider_as_source(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows.clone()]])?));
        Ok((name.clone(), LogicalPlanBuilder::scan("given", rows, None)?.build()?))
    });
    let bound = medal_incremental::bind(query.plan, &scans.collect::<Result<_>>()?)?;
    let rows = Engine::new((&Options::default()).into())?.serial().collect(&bound).await?;
    Ok((
        query.names.iter().map(|name| name.to_lowercase()).zip(rows.columns().iter().cloned()).collect(),
        rows.num_rows(),
    ))
}

fn parameters(model: &Model, at: Micros) -> Result<BTreeMap<String, Expr>> {
    let mut parameters = BTreeMap::from([(system::LOAD_TIME_PARAMETER.to_owned(), time::literal(at))]);
    if let Write::Snapshot { offset_seconds, .. } = model.write {
        let offset = i64::try_from(offset_seconds).unwrap_or(0).saturating_mul(SECOND);
        parameters.insert(system::PERIOD_PARAMETER.to_owned(), time::literal(at.saturating_sub(offset)));
    }
    for (name, value) in &model.parameters {
        let text = ScalarValue::from(value.text.as_str()).to_array()?;
        let typed = medal_sql::cast(&text, &medal_sql::parse_type(&value.data_type)?)?;
        parameters.insert(name.clone(), lit(ScalarValue::try_from_array(&typed, 0)?));
    }
    Ok(parameters)
}
