//! `_medal/journal/N`: one entry per run. Creating it is the run's commit, and all that follows can be done again.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use medal_plan::{Plan, TableName};
use serde::{Deserialize, Serialize};

use super::{Lake, Leftover, Sweep};
use crate::store::Folder;
use crate::time::Micros;
use crate::{Error, Result};

/// Raised whenever an older medal would misread a lake.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// Raised whenever a release corrects a rule by which rows are derived. Older rows are then derived again, once.
pub(crate) const EDITION: u32 = 1;

/// Holds the number of a run that is known to be published. It only saves listing the journal.
pub(super) const HEAD: &str = "head";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub format: u32,
    pub lake: String,
    pub run: u64,
    /// Unique to the attempt, so that two runs never write equal entries.
    pub token: String,
    /// The token of the entry before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    pub at: DateTime<Utc>,
    pub command: String,
    /// The id of the deployed plan, which is in `_medal/plans`.
    pub plan: String,
    /// Every table of the lake, as this run leaves it.
    pub tables: BTreeMap<TableName, TableState>,
    /// In dependency order.
    pub commits: Vec<Commit>,
    pub dropped: Vec<TableName>,
    /// The dropped bronze and quarantine tables whose files are still kept.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub retired: BTreeMap<TableName, Retired>,
    /// The tables whose latest step failed, or waited for another's.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unsettled: BTreeSet<TableName>,
    /// The file in `_medal` that lists the erased keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erasures: Option<String>,
    #[serde(default)]
    pub sweep: Sweep,
    /// What earlier runs failed to remove.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leftover: Option<Leftover>,
}

/// Rows that may be the only copy outlive their table for a time, so that a rollback finds them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Retired {
    pub since: DateTime<Utc>,
    /// Would create the table again.
    pub commit: Commit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableState {
    /// Its Delta version. Any other means that something else has written to it.
    pub version: u64,
    /// The run that created it. Versions from before that are of another table.
    #[serde(default)]
    pub created: u64,
    /// Its oldest version whose files are all kept.
    #[serde(default)]
    pub kept_from: u64,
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
    /// The [`EDITION`] of the rules that made them.
    pub edition: u32,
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
    /// A hash of a model's `warn` expectations, which change no row and so no fingerprint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warn_expectations: Option<String>,
}

impl Cursor {
    pub fn of(fingerprint: &str) -> Self {
        Self { fingerprint: fingerprint.to_owned(), edition: EDITION, ..Self::default() }
    }

    pub fn is_outdated(&self) -> bool {
        self.edition < EDITION
    }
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

async fn read_head(control: &Folder) -> Result<Option<u64>> {
    Ok(control.read_if_exists(HEAD).await?.and_then(|text| serde_json::from_slice(&text).ok()))
}

/// The run that a path from `_medal` is the entry of.
pub(super) fn run_of(path: &str) -> Option<u64> {
    path.strip_prefix("journal/")?.strip_suffix(".json")?.parse().ok()
}

async fn last_listed(control: &Folder) -> Result<Option<u64>> {
    let entries = control.join("journal").list(Some(0)).await?;
    Ok(entries.iter().filter_map(|(name, _)| run_of(&format!("journal/{name}"))).max())
}

/// The latest entry, and whether it may be unpublished. Every earlier one was published before the next was made.
pub(super) async fn latest(control: &Folder) -> Result<(Option<Entry>, bool)> {
    if let Some(run) = read_head(control).await?
        && !control.exists(&entry_file(run.saturating_add(1))).await?
        && let Some(entry) = read_entry(control, run).await?
    {
        return Ok((Some(entry), false));
    }
    match last_listed(control).await? {
        Some(run) => Ok((read_entry(control, run).await?, true)),
        None => Ok((None, false)),
    }
}

impl Lake {
    pub(super) async fn has_run_after(&self, run: u64) -> Result<bool> {
        Ok(last_listed(&self.control()).await? > Some(run))
    }

    /// Commits the run after this lake's latest, unless another did first, and publishes it. `kept` are the paths of
    /// the new files that it needs, beyond those in its Delta commits.
    pub(crate) async fn commit(&self, entry: &Entry, plan: &Plan, mut kept: Vec<String>) -> Result<()> {
        let (control, file) = (self.control(), entry_file(entry.run));
        if self.head.as_ref().is_none_or(|head| head.plan != entry.plan) {
            control.write(&plan_file(&entry.plan), plan.to_json().into()).await?;
        }
        let json = serde_json::to_vec(entry).map_err(|cause| Error::Damaged { file: file.clone(), cause })?;
        // A request that fails may still have taken effect, so the drafts stay unless the answer is a clear no.
        kept.extend(entry.commits.iter().flat_map(|commit| super::actions::paths(&commit.actions)));
        self.drafts.iter().for_each(|drafts| drafts.spare(kept.clone()));
        if !control.create(&file, json.into()).await? {
            self.drafts.iter().for_each(|drafts| drafts.spare([]));
            return Err(Error::Overtaken);
        }
        let publish = async {
            // After a long pause, the number may have been free only because its entry was cleared away.
            if read_head(&control).await? != Some(entry.run - 1) && self.has_run_after(entry.run).await? {
                // If the next run follows this very entry, then it has published it.
                let next = read_entry(&control, entry.run + 1).await?;
                let is_followed = next.is_some_and(|next| next.follows.as_ref() == Some(&entry.token));
                if !is_followed {
                    control.delete(&file).await?;
                }
                return Ok(is_followed);
            }
            self.publish(entry).await.map(|()| true)
        };
        match publish.await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::Outrun),
            Err(cause) => Err(Error::Unpublished { run: entry.run, cause: Box::new(cause) }),
        }
    }
}
