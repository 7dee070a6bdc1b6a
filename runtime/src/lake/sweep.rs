//! Finds the files that nothing needs any more, and removes them.
//!
//! They are listed before a run commits, named in its journal entry, and removed after. So a crash leaves the rest to
//! the next run, and a run that was paused can never remove a file that a later one wrote.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use medal_plan::{Layer, TableName};
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::delta::version_of;
use super::names::{is_draft, is_hidden, is_own, is_raw_copy};
use super::{Entry, Lake, Published, REQUESTS_AT_ONCE, actions, delta, journal};
use crate::{Arrival, Error, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sweep {
    /// Written first, since they stand in for the commits that go.
    pub checkpoints: Vec<TableName>,
    /// From each layer's folder.
    pub tables: BTreeMap<Layer, Vec<String>>,
    /// From `Files`.
    pub raw: Vec<String>,
    /// From `_medal`.
    pub control: Vec<String>,
    #[serde(skip)]
    pub bytes: u64,
    /// The oldest version of each table that stays readable.
    #[serde(skip)]
    pub kept_from: BTreeMap<TableName, u64>,
    /// The tables with a retention that cannot be read, which keep every version.
    #[serde(skip)]
    pub kept_whole: Vec<TableName>,
    /// The journal is kept for as long as any table's versions are.
    #[serde(skip)]
    longest_retention: Duration,
}

/// Which old versions stay readable.
pub(crate) enum Retention {
    /// Those of the last stretch of time, or of longer where a table's properties ask for it.
    For { time: Duration, now: DateTime<Utc> },
    /// None of these tables', and all of the others'.
    ExceptOf(BTreeSet<TableName>),
}

type Listing = Vec<(String, ObjectMeta)>;

const FOR_EVER: DateTime<Utc> = DateTime::<Utc>::MIN_UTC;
const NOT_AT_ALL: DateTime<Utc> = DateTime::<Utc>::MAX_UTC;

impl Retention {
    /// What was replaced before this time may go.
    pub fn cutoff(&self, at_least: Duration) -> DateTime<Utc> {
        match self {
            Self::For { time, now } if !at_least.max(*time).is_zero() => {
                let time = chrono::TimeDelta::from_std(at_least.max(*time)).ok();
                time.and_then(|time| now.checked_sub_signed(time)).unwrap_or(FOR_EVER)
            }
            _ => NOT_AT_ALL,
        }
    }
}

impl Sweep {
    pub fn of_raw_files(raw: Vec<String>) -> Self {
        Self { raw, ..Self::default() }
    }

    pub fn files(&self) -> usize {
        self.tables.values().map(Vec::len).sum::<usize>() + self.raw.len() + self.control.len()
    }

    pub(super) fn absorb(&mut self, more: Self) {
        self.checkpoints = self.checkpoints.drain(..).chain(more.checkpoints).unique().collect();
        more.tables.into_iter().for_each(|(layer, files)| self.tables.entry(layer).or_default().extend(files));
        self.raw.extend(more.raw);
        self.control.extend(more.control);
    }

    fn count(&mut self, files: impl IntoIterator<Item = (String, ObjectMeta)>) -> Vec<String> {
        let (names, sizes): (Vec<String>, Vec<u64>) = files.into_iter().map(|(name, file)| (name, file.size)).unzip();
        self.bytes += sizes.iter().sum::<u64>();
        names
    }
}

impl Lake {
    /// What may go once `entry` is committed, which leaves the lake with these arrivals.
    pub(crate) async fn find_sweep(&self, entry: &Entry, arrivals: &[Arrival], retention: &Retention) -> Result<Sweep> {
        let mut sweep = Sweep::default();
        for layer in Layer::ALL {
            let files = self.layer_folder(layer).list(None).await?.into_iter().filter_map(|(path, file)| {
                let (folder, name) = path.split_once('/')?;
                Some((folder.to_owned(), (name.to_owned(), file)))
            });
            for (folder, files) in files.into_group_map() {
                let table = TableName::new(layer, &folder);
                let unneeded = match entry.tables.get_key_value(&table) {
                    Some((own, _)) if own.name == folder => {
                        self.outdated(own, files, entry, retention, &mut sweep).await?
                    }
                    // Another program's table.
                    _ if files.iter().any(|(name, _)| name.starts_with(delta::LOG) && !is_own(name)) => continue,
                    _ => orphans(files, &table, entry),
                };
                let names = sweep.count(unneeded.into_iter().map(|(name, file)| (format!("{folder}/{name}"), file)));
                sweep.tables.entry(layer).or_default().extend(names);
            }
        }
        sweep.raw = sweep.count(self.unneeded_raw_files(entry, arrivals).await?);
        let cutoff = retention.cutoff(sweep.longest_retention);
        sweep.control = sweep.count(outdated_control(self.control().list(None).await?, entry, cutoff));
        Ok(sweep)
    }

    /// `Files` may also hold a lakehouse's other files, landing files among them. One goes only if the load log named
    /// it, or if it is plainly a copy that a crash left in a source's folder.
    async fn unneeded_raw_files(&self, entry: &Entry, arrivals: &[Arrival]) -> Result<Listing> {
        let kept: HashSet<&str> = arrivals.iter().filter_map(|arrival| arrival.raw_file.as_deref()).collect();
        let released: HashSet<&str> = entry.sweep.raw.iter().map(String::as_str).collect();
        let (raw_files, mut unneeded) = (self.raw_files(), Vec::new());
        for (path, file) in raw_files.list(Some(1)).await? {
            let bronze = TableName::new(Layer::Bronze, path.split('/').next().unwrap_or_default());
            let may_be_orphan = !kept.contains(path.as_str())
                && (entry.tables.contains_key(&bronze) || entry.retired.contains_key(&bronze));
            if released.contains(path.as_str())
                || may_be_orphan && (is_draft(&path) || is_raw_copy(&raw_files, &path).await?)
            {
                unneeded.push((path, file));
            }
        }
        Ok(unneeded)
    }

    async fn outdated(
        &self,
        table: &TableName,
        mut files: Listing,
        entry: &Entry,
        retention: &Retention,
        sweep: &mut Sweep,
    ) -> Result<Listing> {
        if matches!(retention, Retention::ExceptOf(tables) if !tables.contains(table)) {
            return Ok(Vec::new());
        }
        let (folder, published) = (self.folder(table), self.published(table).await?);
        let pending = entry.commits.iter().find(|commit| commit.table == *table);
        let latest = match (pending, published) {
            (Some(commit), published) => Published::after(published.as_deref(), commit, &folder)?,
            (None, Some(published)) => Published::clone(&published),
            (None, None) => return Ok(Vec::new()),
        };
        latest.protocol.check_writable(table)?;
        sweep.kept_whole.extend(latest.retention().is_none().then(|| table.clone()));
        let own_retention = latest.retention().unwrap_or(Duration::MAX);
        sweep.longest_retention = sweep.longest_retention.max(own_retention);
        let cutoff = retention.cutoff(own_retention);
        let commits = || {
            files.iter().filter_map(|(name, file)| {
                version_of(name).filter(|version| *name == delta::commit_file(*version)).map(|version| (version, file))
            })
        };
        // The oldest version that stays readable: the one that stood at the cutoff.
        let oldest = match cutoff {
            _ if cutoff == NOT_AT_ALL => Some(latest.version),
            _ => commits().filter(|(_, file)| file.last_modified <= cutoff).map(|(version, _)| version).max(),
        };
        sweep.kept_from.extend(oldest.map(|version| (table.clone(), version)));
        let mut needed: HashSet<String> = latest.snapshot.files.iter().map(|file| file.name.clone()).collect();
        let later = commits().map(|(version, _)| version).filter(|version| Some(*version) > oldest).collect_vec();
        let read = |version| {
            let folder = folder.clone();
            async move { folder.read(&delta::commit_file(version)).await }
        };
        let mut later = futures::stream::iter(later).map(read).buffer_unordered(REQUESTS_AT_ONCE);
        while let Some(commit) = later.try_next().await? {
            needed.extend(actions::paths(&String::from_utf8_lossy(&commit)));
        }
        needed.extend(
            pending
                .filter(|commit| Some(commit.version) > oldest)
                .into_iter()
                .flat_map(|commit| actions::paths(&commit.actions)),
        );

        let checkpoints = files.iter().filter(|(name, _)| name.ends_with(".checkpoint.parquet"));
        let mut checkpoints: BTreeSet<u64> = checkpoints.filter_map(|(name, _)| version_of(name)).collect();
        if latest.version > 0 && checkpoints.insert(latest.version) {
            sweep.checkpoints.push(table.clone());
        }
        let log_start = checkpoints.into_iter().rfind(|version| Some(*version) <= oldest).unwrap_or(0);
        files.retain(|(name, file)| match version_of(name) {
            Some(version) => version < log_start,
            None if is_own(name) => !needed.contains(name),
            None => {
                let is_data = name.ends_with(".parquet") && !is_hidden(name);
                is_data && file.last_modified <= cutoff && !needed.contains(name)
            }
        });
        Ok(files)
    }

    pub(super) async fn carry_out(&self, sweep: &Sweep) -> Result<()> {
        let checkpoint = |table: &TableName| {
            let (table, folder) = (table.clone(), self.folder(table));
            async move { delta::checkpoint(folder).await.map_err(|cause| Error::DeltaLog { table, cause: Box::new(cause) }) }
        };
        let checkpoints = sweep.checkpoints.iter().map(checkpoint).collect_vec();
        futures::stream::iter(checkpoints).buffer_unordered(self.engine.threads).try_collect::<()>().await?;
        // The journal goes first, so that no run is offered whose files are gone.
        let mut outcome = self.control().delete_all(&sweep.control).await;
        for (layer, files) in &sweep.tables {
            let folder = self.layer_folder(*layer);
            outcome = outcome.and(folder.delete_all(files).await);
            folder.remove_empty(&files.iter().filter_map(|path| Some(path.split_once('/')?.0)).dedup().collect_vec());
        }
        Ok(outcome.and(self.raw_files().delete_all(&sweep.raw).await)?)
    }
}

/// In a folder that holds no table: what a failed deployment or a dropped table left.
fn orphans(mut files: Listing, table: &TableName, entry: &Entry) -> Listing {
    let retired = entry.retired.get(table).into_iter();
    let kept: HashSet<String> = retired.flat_map(|retired| actions::paths(&retired.commit.actions)).collect();
    files.retain(|(name, _)| is_own(name) && !kept.contains(name));
    files
}

/// Plans stay, since they are small and a rollback needs them.
fn outdated_control(mut files: Listing, entry: &Entry, cutoff: DateTime<Utc>) -> Listing {
    let oldest = match cutoff {
        cutoff if cutoff == NOT_AT_ALL => Some(entry.run),
        cutoff => files
            .iter()
            .filter(|(_, file)| file.last_modified <= cutoff)
            .filter_map(|(path, _)| journal::run_of(path))
            .max(),
    };
    files.retain(|(path, _)| match journal::run_of(path) {
        Some(run) => Some(run) < oldest,
        None => is_draft(path) || path.starts_with("erasures/") && entry.erasures.as_ref() != Some(path),
    });
    files
}
