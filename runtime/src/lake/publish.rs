//! Copies a committed run from the journal to the tables' Delta logs. Doing it twice changes nothing.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use medal_plan::{Layer, TableName};

use super::{CHANGE_DATA, Commit, Entry, Lake, Leftover, Published, REQUESTS_AT_ONCE, Sweep, delta, journal};
use crate::Result;

/// Versions between checkpoints, and so the most commits that opening a table replays.
const CHECKPOINT_INTERVAL: u64 = 10;

impl Lake {
    pub(super) async fn publish(&self, entry: &Entry) -> Result<()> {
        self.publish_commits(&entry.commits, entry).await?;
        self.remove(&entry.dropped, &entry.sweep, entry).await?;
        self.mark_published(entry).await
    }

    /// Finishes what the latest run left undone, and gives what still cannot be removed.
    pub(super) async fn recover(&self, head: &Entry) -> Result<Option<Leftover>> {
        if self.unfinished {
            let mut commits = Vec::new();
            for commit in &head.commits {
                // A table whose log has been deleted meanwhile has nothing to add to. It is derived again.
                let folder = self.folder(&commit.table);
                if commit.version == 0
                    || folder.exists(&delta::commit_file(commit.version - 1)).await?
                    || folder.exists(&delta::commit_file(commit.version)).await?
                    || Published::load(&commit.table, &folder, None).await?.is_some()
                {
                    commits.push(commit.clone());
                }
            }
            self.publish_commits(&commits, head).await?;
        }
        let leftover = self.finish_removing(head).await;
        // Until another entry names what is left over, only this one's being unfinished does.
        if self.unfinished && leftover.is_none() {
            self.mark_published(head).await?;
        }
        Ok(leftover)
    }

    async fn publish_commits(&self, commits: &[Commit], entry: &Entry) -> Result<()> {
        // Only silver and gold tables can depend on others of their own layer.
        let independent = |left: &Commit, right: &Commit| {
            left.table.layer == right.table.layer && !matches!(left.table.layer, Layer::Silver | Layer::Gold)
        };
        for commits in commits.chunk_by(independent).collect_vec() {
            let writes: Vec<_> = commits.iter().map(|commit| self.publish_commit(commit, entry)).collect();
            futures::stream::iter(writes).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn publish_commit(&self, commit: &Commit, entry: &Entry) -> Result<()> {
        let (folder, mut attempt) = (self.folder(&commit.table), commit.clone());
        while !folder.create(&delta::commit_file(attempt.version), attempt.actions.into()).await?
            && !self.has_run_after(entry.run).await?
        {
            let Some(rebased) = commit.rebased(&folder).await? else { break };
            attempt = rebased;
        }
        Ok(())
    }

    async fn mark_published(&self, entry: &Entry) -> Result<()> {
        self.control().write(journal::HEAD, entry.run.to_string().into()).await?;
        let due = entry.commits.iter().filter(|commit| commit.version > 0 && commit.version % CHECKPOINT_INTERVAL == 0);
        let checkpoints: Vec<_> = due.map(|commit| delta::checkpoint(self.folder(&commit.table))).collect();
        // A checkpoint only speeds reading, and the next one makes up for any that fails.
        futures::stream::iter(checkpoints).buffer_unordered(self.engine.threads).count().await;
        Ok(())
    }

    /// Removes all that it can, even if some cannot be.
    pub(super) async fn remove(&self, dropped: &[TableName], sweep: &Sweep, entry: &Entry) -> Result<()> {
        let mut outcome = Ok(());
        for table in dropped {
            outcome = outcome.and(self.remove_table(table, entry).await);
        }
        outcome.and(self.carry_out(sweep).await)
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
