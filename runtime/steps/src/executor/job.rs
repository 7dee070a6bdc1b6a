//! Work that is the same code wherever it runs.

use std::sync::Arc;

use medal_common::Result;
use medal_plan::TableName;
use medal_store::Folder;
use medal_table::{Engine, KeySet, Snapshot};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::functions::Functions;

/// A job's value holds all that it needs, since it may be sent to another machine. `Worker` lists every job.
pub(crate) trait Job: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Tells an executor which job it has been sent.
    const NAME: &str;

    /// A task, or a stream of rows.
    type Input: Send + 'static;
    type Output: Serialize + DeserializeOwned + Send + 'static;
    /// What all of its inputs on one machine share.
    type Prepared: Send + Sync + 'static;

    /// Adds to `functions` those that the plan of its rows calls, in the order in which the driver did.
    fn prepare(self, engine: Engine, functions: &mut Functions) -> Result<Self::Prepared>;

    fn run(
        prepared: Arc<Self::Prepared>,
        input: Self::Input,
    ) -> impl Future<Output = Result<Self::Output>> + Send + 'static;

    /// The files that an output names, each set with the folder that it was written to.
    fn written<'a>(&'a self, _output: &'a mut Self::Output) -> Vec<(&'a mut Snapshot, &'a Folder)> {
        Vec::new()
    }
}

/// All that every partition of a job has to be told.
#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    pub table: TableName,
    /// Its [`Job::NAME`], and its value.
    pub job: String,
    pub arguments: Box<RawValue>,
    pub batch_rows: usize,
    pub file_rows: usize,
    /// The digest of the driver's functions.
    pub functions: String,
    pub key_sets: Vec<Arc<KeySet>>,
}
