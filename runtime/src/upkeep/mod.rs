//! Looking after a lake: its health, its past versions, its files, and the people who must be erased from it.

mod changes;
mod diff;
mod erase;
mod eraser;
mod maintain;
mod rollback;
mod status;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::DataType;
use futures::TryStreamExt;
use medal_plan::TableName;

pub(crate) use changes::change_feed;
pub use diff::TableDiff;
pub(crate) use erase::without_messages;
pub use erase::{Erased, Erasure};
pub(crate) use eraser::{Eraser, Erasing};
pub use maintain::Maintenance;
pub(crate) use rollback::Earlier;
pub use rollback::Rollback;
pub use status::{Health, PastStep, Problem, StandingWarning, TableHealth};

use crate::{Lake, Result};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UpkeepError {
    #[error("there is no run {run}: the latest is {latest}")]
    NoSuchRun { run: u64, latest: u64 },
    #[error("the versions of run {0} have been cleared by `medal maintain` or `medal erase`: choose a later run")]
    RunCleared(u64),
    #[error("{table} has been dropped since run {run}, and its earlier versions with it: choose a later run")]
    DroppedSince { table: TableName, run: u64 },
    #[error("run {run} deployed nothing: the deployments that can be undone are runs {deployments}")]
    NotADeployment { run: u64, deployments: String },
    #[error("the lake has had only its first deployment, so there is no earlier plan to return to")]
    OnlyDeployment,
    #[error("the deployed plan has no source `{name}`: its sources are {known}")]
    NoSuchSource { name: String, known: String },
    #[error("{0} comes from the upstream environment: erase it there")]
    UpstreamSource(String),
    #[error("{source_name} declares no column `{column}`")]
    NoSuchColumn { source_name: String, column: String },
    #[error("{0} has no key: name the column that tells whose a row is with --column")]
    NoKey(String),
    #[error("{0} has no `pii` column to blank: mark them and apply, or remove the rows with --rows")]
    NothingPersonal(String),
    #[error("`{0}` is `pii` and tells rows apart, and only a string can hold a pseudonym: remove the rows with --rows")]
    PersonalKey(String),
    #[error("the key has the parts {parts}: give one value for each, in that order")]
    KeyParts { parts: String },
    #[error("value {place} of --key is not a valid {data_type}, which `{column}` is")]
    KeyValue { place: usize, column: String, data_type: String },
}

impl Lake {
    /// A small answer from the load log, as text. Null is empty.
    async fn texts<const N: usize>(&self, sql: &str) -> Result<Vec<[String; N]>> {
        let (mut batches, mut rows) = (self.query(sql, None).await?.rows, Vec::new());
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
}
