//! `_medal/journal/N`: one entry per run. Creating it is the run's commit, and all that follows can be done again.

use medal_common::{Error, Result};
use medal_store::Folder;
use serde::Deserialize;

use crate::entry::{Entry, FORMAT_VERSION};

/// Holds the number of a run that is known to be published. It only saves listing the journal.
pub(crate) const HEAD: &str = "head";

pub fn entry_file(run: u64) -> String {
    format!("journal/{run:020}.json")
}

pub fn plan_file(id: &str) -> String {
    format!("plans/{id}.json")
}

pub async fn read_entry(control: &Folder, run: u64) -> Result<Option<Entry>> {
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

pub(crate) async fn read_head(control: &Folder) -> Result<Option<u64>> {
    Ok(control.read_if_exists(HEAD).await?.and_then(|text| serde_json::from_slice(&text).ok()))
}

/// The run that a path from `_medal` is the entry of.
pub(crate) fn run_of(path: &str) -> Option<u64> {
    path.strip_prefix("journal/")?.strip_suffix(".json")?.parse().ok()
}

pub(crate) async fn last_listed(control: &Folder) -> Result<Option<u64>> {
    let entries = control.join("journal").list(Some(0)).await?;
    Ok(entries.iter().filter_map(|(name, _)| run_of(&format!("journal/{name}"))).max())
}

/// The latest entry, and whether it may be unpublished. Every earlier one was published before the next was made.
pub(crate) async fn latest(control: &Folder) -> Result<(Option<Entry>, bool)> {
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
