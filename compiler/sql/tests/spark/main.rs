//! The tests of `medal-sql`, in one binary.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod allocations;
mod faults;
mod interface;
mod manual;
mod operators;
mod recorded;
mod sizes;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
use medal_sql::{Query, Scope, SqlError};

type Rows = Vec<Vec<Option<String>>>;

/// How the message starts where DataFusion could not run a plan.
const ENGINE_FAILED: &str = "medal cannot run this SQL";

/// DataFusion recurses without growing its stack, so this runs on as large a one as `medal` gives its threads.
fn on_a_large_stack<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
    let run = || tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(test());
    std::thread::Builder::new().stack_size(64 << 20).spawn(run).unwrap().join().unwrap();
}

/// Plans a query that reads no table.
fn plan(sql: &str) -> Result<Query, Vec<SqlError>> {
    let scope = Scope { table: &|_, _| None, parameters: &BTreeMap::new(), deterministic: false };
    medal_sql::plan_shown_query(&medal_sql::parse(sql).map_err(|error| vec![error])?, &scope)
}

async fn batches(plan: &LogicalPlan) -> datafusion::error::Result<Vec<RecordBatch>> {
    let state = medal_sql::session_state(SessionConfig::new().with_target_partitions(2), Arc::default());
    datafusion::physical_plan::collect(state.create_physical_plan(plan).await?, state.task_ctx()).await
}

/// The type of each column, and the rows as text.
async fn run(sql: &str) -> Result<(Vec<String>, Rows), String> {
    let query = plan(sql).map_err(|errors| errors[0].to_string())?;
    let types: Vec<_> = query.plan.schema().fields().iter().map(|field| field.data_type().clone()).collect();
    let mut rows = Rows::new();
    for batch in batches(&query.plan).await.map_err(|error| medal_sql::engine_message(&error))? {
        assert!(
            batch.columns().iter().map(|column| column.data_type()).eq(&types),
            "the types changed in running {sql}"
        );
        let texts = batch.columns().iter().map(|column| medal_sql::cast(column, &DataType::Utf8));
        let texts = texts.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        let mut cells: Vec<_> = texts.iter().map(|column| column.as_string::<i32>().iter()).collect();
        rows.extend(
            (0..batch.num_rows())
                .map(|_| cells.iter_mut().map(|cell| cell.next().flatten().map(String::from)).collect()),
        );
    }
    Ok((types.iter().map(medal_sql::type_name).collect(), rows))
}
