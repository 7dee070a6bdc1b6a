//! A run that is staged, and its one commit.

use std::sync::Arc;
use std::time::Instant;

use medal_plan::TableName;

use super::log::{arrivals_table, runs_table};
use super::{Report, Run, StagedTable};
use crate::lake::{Commit, Cursor, Entry, FORMAT_VERSION, TableState};
use crate::store::Lock;
use crate::table::Change;
use crate::{Arrival, Result};

/// Holds the lake's lock until it is committed or dropped.
pub struct Staged {
    pub(crate) run: Arc<Run>,
    pub(super) report: Report,
    pub(super) plan_id: String,
    /// The arrivals before the run, and after it.
    pub(super) known: Vec<Arrival>,
    pub(crate) arrivals: Vec<Arrival>,
    pub(super) started: Instant,
    pub(super) _lock: Option<Lock>,
}

impl Staged {
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Whether committing would do no more than record that the run found nothing to do.
    pub fn is_idle(&self) -> bool {
        let unchanged = |(table, staged): (&TableName, &StagedTable)| {
            staged.change.as_ref().is_none_or(|change| change.difference.is_none())
                && self.run.cursor(table) == Some(&staged.cursor)
        };
        let same_arrivals = self.known.len() == self.arrivals.len()
            && self.arrivals.iter().all(|arrival| {
                self.known
                    .binary_search_by_key(&arrival.id, |known| known.id)
                    .is_ok_and(|place| self.known[place] == *arrival)
            });
        !self.report.deploys && same_arrivals && self.run.staged.lock().iter().all(unchanged)
    }

    /// Publishes every step that succeeded. False, with nothing published, for a deployment in which any failed and for
    /// a run that was staged aside.
    pub async fn commit(self) -> Result<bool> {
        let (run, lake) = (&self.run, &self.run.lake);
        if run.request.aside || self.report.deploys && self.report.has_failures() {
            return Ok(false);
        }
        let seconds = self.started.elapsed().as_millis() as f64 / 1000.0;
        let (arrivals, runs) = tokio::try_join!(
            lake.record_arrivals(&self.known, &self.arrivals),
            run.record(&self.report, &self.plan_id, seconds)
        )?;
        for (table, change) in [(arrivals_table(), arrivals), (runs_table(), Some(runs))] {
            let Some(mut change) = change else { continue };
            run.compact(&table, &mut change, |_| true).await?;
            run.staged.lock().insert(table, StagedTable { change: Some(change), cursor: Cursor::default() });
        }

        let mut entry = Entry {
            format: FORMAT_VERSION,
            lake: lake.id().unwrap_or(&run.token).to_owned(),
            run: run.number,
            token: run.token.clone(),
            at: run.at,
            command: run.request.command.clone(),
            plan: self.plan_id.clone(),
            tables: lake.head.as_ref().map(|head| head.tables.clone()).unwrap_or_default(),
            commits: Vec::new(),
            dropped: self.report.dropped.clone(),
        };
        entry.tables.retain(|table, _| !self.report.dropped.contains(table));
        let in_order = run.catalog.plan.tables().filter(|table| !run.borrowed.tables.contains(table));
        for table in in_order.chain([arrivals_table(), runs_table()]).collect::<Vec<_>>() {
            if let Some((state, commit)) = self.next_state(&table).await? {
                entry.commits.extend(commit);
                entry.tables.insert(table, state);
            }
        }
        // Stable, so that derived silver tables and gold tables each stay after their inputs.
        entry.commits.sort_by_key(|commit| commit.table.layer);
        lake.commit(&entry, &run.catalog.plan).await?;
        Ok(true)
    }

    /// `None` for a table that this run leaves alone.
    async fn next_state(&self, table: &TableName) -> Result<Option<(TableState, Option<Commit>)>> {
        let (run, staged) = (&self.run, self.run.staged.lock().get(table).cloned());
        let (old, description) = (run.lake.state(table), run.catalog.description(table));
        let is_described = old.is_some_and(|old| old.description == description.hash());
        let (change, cursor) = match (staged, old) {
            (Some(staged), _) => (staged.change, staged.cursor),
            (None, Some(old)) if !is_described && !run.drifted.contains(table) => (None, old.cursor.clone()),
            (None, _) => return Ok(None),
        };
        let change = match (change, old) {
            (Some(change), _) => change,
            (None, Some(old)) if is_described => return Ok(Some((TableState { cursor, ..old.clone() }, None))),
            (None, _) => Change::new(run.lake.snapshot(table).await?, None),
        };
        let before = run.lake.published(table).await?;
        let commit =
            Commit::of(table, before.as_deref(), &change, &description, (run.number, &run.token), run.request.clock)?;
        let version = commit.as_ref().map(|commit| commit.version).or(before.map(|before| before.version)).unwrap_or(0);
        Ok(Some((
            TableState { version, revision: run.revision(table), description: description.hash(), cursor },
            commit,
        )))
    }
}
