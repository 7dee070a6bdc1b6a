//! Copies a committed run from the journal to the tables' Delta logs. Doing it twice changes nothing.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use medal_plan::{Layer, TableName};

use super::{CHANGE_DATA, Commit, Entry, Lake, REQUESTS_AT_ONCE, delta, journal};
use crate::Result;

/// Versions between checkpoints, and so the most commits that opening a table replays.
const CHECKPOINT_INTERVAL: u64 = 10;

impl Lake {
    pub(super) async fn publish(&self, entry: &Entry) -> Result<()> {
        // Only silver and gold tables can depend on others of their own layer.
        let independent = |left: &Commit, right: &Commit| {
            left.table.layer == right.table.layer && !matches!(left.table.layer, Layer::Silver | Layer::Gold)
        };
        for commits in entry.commits.chunk_by(independent).collect_vec() {
            let writes: Vec<_> = commits.iter().map(|commit| self.publish_commit(commit, entry)).collect();
            futures::stream::iter(writes).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        }
        for table in &entry.dropped {
            self.remove_table(table, entry).await?;
        }
        self.carry_out(&entry.sweep).await?;
        self.control().write(journal::HEAD, entry.run.to_string().into()).await?;

        let due = entry.commits.iter().filter(|commit| commit.version > 0 && commit.version % CHECKPOINT_INTERVAL == 0);
        let checkpoints: Vec<_> = due.map(|commit| delta::checkpoint(self.folder(&commit.table))).collect();
        // A checkpoint only speeds reading, and the next one makes up for any that fails.
        futures::stream::iter(checkpoints).buffer_unordered(self.engine.threads).count().await;
        Ok(())
    }

    /// Where something else took the version, the commit goes after it. The table then shows as drifted, and the next
    /// run derives it again.
    async fn publish_commit(&self, commit: &Commit, entry: &Entry) -> Result<()> {
        let (folder, mut version) = (self.folder(&commit.table), commit.version);
        while !folder.create(&delta::commit_file(version), commit.actions.clone().into()).await?
            && !self.has_run_after(entry.run).await?
        {
            version += 1;
        }
        Ok(())
    }

    async fn remove_table(&self, table: &TableName, entry: &Entry) -> Result<()> {
        let folder = self.folder(table);
        let (log, data): (Vec<String>, Vec<String>) =
            folder.list(None).await?.into_iter().map(|(name, _)| name).partition(|name| name.starts_with(delta::LOG));
        // If this run was paused, a later one has removed the table, and may have made it again.
        if self.has_run_after(entry.run).await? {
            return Ok(());
        }
        // The log goes first and from its end, so that a reader finds a whole table or none.
        for name in log.iter().sorted().rev() {
            folder.delete(name).await?;
        }
        if !entry.retired.contains_key(table) {
            folder.delete_all(&data).await?;
        }
        folder.remove_empty(&[delta::LOG, CHANGE_DATA, ""]);
        Ok(())
    }
}
