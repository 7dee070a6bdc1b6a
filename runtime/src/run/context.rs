//! What the steps of one run share.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use chrono::{DateTime, Utc};
use medal_plan::{Layer, Source, TableName};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::upstream::Borrowed;
use super::{Progress, Request, StepReport};
use crate::catalog::Catalog;
use crate::cluster::{ClusterWork, Dispatch};
use crate::lake::{Cursor, TableState};
use crate::store::Folder;
use crate::table::{Change, DataFile, Difference, Snapshot};
use crate::{Arrival, Lake, Result, Verdict};

/// How many small files a table may gather before a run merges them.
const SMALL_FILES: usize = 12;

/// A table as this run will leave it.
#[derive(Clone)]
pub(crate) struct StagedTable {
    /// `None` where only the cursor moves.
    pub change: Option<Change>,
    pub cursor: Cursor,
}

pub(crate) struct Run {
    pub lake: Lake,
    pub catalog: Catalog,
    pub request: Request,
    pub progress: Arc<dyn Progress>,
    pub number: u64,
    pub token: String,
    pub at: DateTime<Utc>,
    /// Verdicts by arrival id.
    pub decisions: BTreeMap<i64, Verdict>,
    pub drifted: BTreeSet<TableName>,
    pub borrowed: Borrowed,
    pub scratch: TempDir,
    /// In `scratch`, for files that are never committed.
    pub aside: Folder,
    pub(super) next_arrival: AtomicI64,
    pub staged: Mutex<BTreeMap<TableName, StagedTable>>,
    pub(super) on_cluster: Mutex<BTreeMap<TableName, Arc<Mutex<ClusterWork>>>>,
}

impl Run {
    /// What the table's rows reflect. `None` if they are to be derived again whatever that is.
    pub fn cursor(&self, table: &TableName) -> Option<&Cursor> {
        let trusted = !self.drifted.contains(table) && !self.request.rebuild.contains(table);
        self.lake.state(table).filter(|_| trusted).map(|state| &state.cursor).filter(|cursor| !cursor.is_outdated())
    }

    /// For a table that is not brought up to date from its cursor. `None` if it is new.
    pub fn why_derived_again(&self, table: &TableName) -> Option<String> {
        let why = match self.lake.state(table) {
            None => return None,
            Some(_) if self.drifted.contains(table) => "something other than medal changed it",
            Some(_) if self.request.rebuild.contains(table) => "a rebuild was asked for",
            Some(state) if state.cursor.is_outdated() => "an earlier release of medal made it, and could be wrong",
            Some(_) => "its source is derived again",
        };
        Some(why.to_owned())
    }

    /// Where the table's new files go.
    pub fn folder(&self, table: &TableName) -> Folder {
        if self.request.aside { self.aside.clone() } else { self.lake.folder(table) }
    }

    /// The cluster, if there is one and it can reach the place where the table's new files go.
    pub fn dispatch(&self, table: &TableName) -> Option<Dispatch> {
        let cluster = self.lake.options.cluster.clone().filter(|_| self.folder(table).is_shared())?;
        let done = Arc::clone(self.on_cluster.lock().entry(table.clone()).or_default());
        Some(Dispatch { cluster, engine: self.lake.engine.clone(), table: table.clone(), done })
    }

    fn home(&self, table: &TableName) -> &Lake {
        self.lake.upstream().filter(|_| self.borrowed.tables.contains(table)).unwrap_or(&self.lake)
    }

    fn state(&self, table: &TableName) -> Option<&TableState> {
        self.home(table).state(table)
    }

    /// The table as the steps so far have left it.
    pub async fn current(&self, table: &TableName) -> Result<Snapshot> {
        let staged = self.staged.lock().get(table).and_then(|staged| Some(staged.change.as_ref()?.after.clone()));
        match staged {
            Some(staged) => Ok(staged),
            None => self.home(table).snapshot(table).await,
        }
    }

    fn difference(&self, table: &TableName) -> Option<Difference> {
        let difference = self.staged.lock().get(table)?.change.as_ref()?.difference.clone();
        // Tables downstream were made from the rows that medal wrote, and not from those that it found there.
        if self.drifted.contains(table) { Some(Difference::UNKNOWN) } else { difference }
    }

    /// Changes whenever the table's rows do.
    pub fn revision(&self, table: &TableName) -> String {
        self.state(table)
            .filter(|_| self.difference(table).is_none())
            .map_or(&self.token, |state| &state.revision)
            .clone()
    }

    /// How the table differs from `revision`, if this run alone made the difference.
    pub fn difference_since(&self, table: &TableName, revision: &str) -> Option<Difference> {
        self.difference(table).filter(|_| self.state(table).is_some_and(|state| state.revision == revision))
    }

    pub async fn compact(&self, table: &TableName, change: &mut Change, class: fn(&DataFile) -> bool) -> Result<()> {
        if change.after.files.len() < SMALL_FILES || self.request.aside {
            return Ok(());
        }
        let published = self
            .lake
            .published(table)
            .await?
            .map_or(change.after.with_files([]), |published| published.snapshot.clone());
        crate::table::compact(&self.lake.engine, change, &published, &self.folder(table), SMALL_FILES, class).await
    }

    pub fn new_arrival_ids(&self, count: usize) -> Range<i64> {
        let count = i64::try_from(count).unwrap_or(0);
        let first = self.next_arrival.fetch_add(count, Ordering::Relaxed);
        first..first + count
    }

    /// For a source that also exists upstream: its arrivals there, and the revisions that they stand for.
    pub fn upstream_arrivals(&self, source: &Source) -> (Option<&[Arrival]>, BTreeMap<TableName, String>) {
        let lent = self.borrowed.arrivals.get(&source.table(Layer::Silver)).map(Vec::as_slice);
        let revision = |table: TableName| Some((table.clone(), self.lake.upstream()?.state(&table)?.revision.clone()));
        (
            lent,
            [Layer::Bronze, Layer::Silver]
                .into_iter()
                .filter(|_| lent.is_some())
                .filter_map(|layer| revision(source.table(layer)))
                .collect(),
        )
    }

    /// The lake whose `Files/` holds the source's raw files.
    pub fn home_of_arrivals(&self, source: &Source) -> &Lake {
        self.lake.upstream().filter(|_| self.upstream_arrivals(source).0.is_some()).unwrap_or(&self.lake)
    }

    pub fn finished(&self, report: StepReport, started: Instant) -> StepReport {
        let cluster = self.on_cluster.lock().get(&report.table).map(|done| done.lock().clone());
        let cluster = cluster.filter(|done| done.tasks > 0 || !done.declined.is_empty());
        let report = StepReport { elapsed: started.elapsed(), cluster, ..report };
        self.progress.finished(&report);
        report
    }
}
