//! `_medal/journal/N`: one entry per run. Creating it is the run's commit, and all that follows can be done again.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use medal_plan::{Plan, TableName};
use serde::{Deserialize, Serialize};

use super::Lake;
use crate::store::Folder;
use crate::time::Micros;
use crate::{Error, Result};

/// Raised whenever an older medal would misread a lake.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// Holds the number of a run that is known to be published. It only saves listing the journal.
pub(super) const HEAD: &str = "head";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub format: u32,
    pub lake: String,
    pub run: u64,
    /// Unique to the attempt, so that two runs never write equal entries.
    pub token: String,
    pub at: DateTime<Utc>,
    pub command: String,
    /// The id of the deployed plan, which is in `_medal/plans`.
    pub plan: String,
    /// Every table of the lake, as this run leaves it.
    pub tables: BTreeMap<TableName, TableState>,
    /// In dependency order.
    pub commits: Vec<Commit>,
    pub dropped: Vec<TableName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableState {
    /// Its Delta version. Any other means that something else has written to it.
    pub version: u64,
    /// The token of the run that last changed its rows.
    pub revision: String,
    /// A hash of its comments and properties.
    pub description: String,
    pub cursor: Cursor,
}

/// What a table's rows reflect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cursor {
    pub fingerprint: String,
    /// The revision of each table that it was made from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<TableName, String>,
    /// The lake's latest load, when a model was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub now: Option<Micros>,
    /// A hash of the loads over which a model's history was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loads: Option<String>,
    /// What a model's hidden columns hold.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub layout: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Commit {
    pub table: TableName,
    pub version: u64,
    /// The whole Delta commit file.
    pub actions: String,
}

pub(crate) fn entry_file(run: u64) -> String {
    format!("journal/{run:020}.json")
}

pub(crate) fn plan_file(id: &str) -> String {
    format!("plans/{id}.json")
}

pub(crate) async fn read_entry(control: &Folder, run: u64) -> Result<Option<Entry>> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let Some(json) = control.read_if_exists(&entry_file(run)).await? else { return Ok(None) };
    let damaged = |cause| Error::Damaged { file: format!("{control}/{}", entry_file(run)), cause };
    match serde_json::from_slice::<Header>(&json).map_err(damaged)?.format {
        found if found > FORMAT_VERSION => Err(Error::NewerLake { found, known: FORMAT_VERSION }),
        _ => serde_json::from_slice(&json).map(Some).map_err(damaged),
    }
}

/// The latest entry, and whether it may be unpublished. Every earlier one was published before the next was made.
pub(super) async fn latest(control: &Folder) -> Result<(Option<Entry>, bool)> {
    let head = control.read_if_exists(HEAD).await?.and_then(|text| serde_json::from_slice::<u64>(&text).ok());
    if let Some(run) = head
        && !control.exists(&entry_file(run.saturating_add(1))).await?
        && let Some(entry) = read_entry(control, run).await?
    {
        return Ok((Some(entry), false));
    }
    let entries = control.join("journal").list(Some(0)).await?;
    match entries.iter().filter_map(|(name, _)| name.strip_suffix(".json")?.parse().ok()).max() {
        Some(run) => Ok((read_entry(control, run).await?, true)),
        None => Ok((None, false)),
    }
}

impl Lake {
    /// Commits the run after this lake's latest, unless another did first, and publishes it.
    pub(crate) async fn commit(&self, entry: &Entry, plan: &Plan) -> Result<()> {
        let control = self.control();
        if self.head.as_ref().is_none_or(|head| head.plan != entry.plan) {
            control.write(&plan_file(&entry.plan), plan.to_json().into()).await?;
        }
        let json = serde_json::to_vec(entry).map_err(|cause| Error::Damaged { file: entry_file(entry.run), cause })?;
        if !control.create(&entry_file(entry.run), json.into()).await? {
            return Err(Error::Overtaken);
        }
        self.publish(entry).await
    }
}
