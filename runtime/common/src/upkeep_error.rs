//! Why `diff`, `rollback` or `erase` cannot do as it is asked.

use medal_plan::TableName;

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
