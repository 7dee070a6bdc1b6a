//! Copies a committed run from the journal to the tables' Delta logs. Doing it twice changes nothing.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use medal_plan::{Layer, TableName};

use super::{Commit, Entry, Lake, REQUESTS_AT_ONCE, delta, journal};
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
            let writes: Vec<_> = commits.iter().map(|commit| self.publish_commit(commit)).collect();
            futures::stream::iter(writes).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        }
        for table in &entry.dropped {
            self.remove_table(table).await?;
        }
        self.control().write(journal::HEAD, entry.run.to_string().into()).await?;

        let due = entry.commits.iter().filter(|commit| commit.version > 0 && commit.version % CHECKPOINT_INTERVAL == 0);
        let checkpoints: Vec<_> = due.map(|commit| delta::checkpoint(self.folder(&commit.table))).collect();
        // A checkpoint only speeds reading, and the next one makes up for any that fails.
        futures::stream::iter(checkpoints).buffer_unordered(self.engine.threads).count().await;
        Ok(())
    }

    /// Where something else took the version, the commit goes after it. The table then shows as drifted, and the next
    /// run derives it again.
    async fn publish_commit(&self, commit: &Commit) -> Result<()> {
        let (folder, mut version) = (self.folder(&commit.table), commit.version);
        while !folder.create(&delta::commit_file(version), commit.actions.clone().into()).await? {
            version += 1;
        }
        Ok(())
    }

    async fn remove_table(&self, table: &TableName) -> Result<()> {
        let folder = self.folder(table);
        // The log goes first, so that no reader finds a table whose files are gone.
        for part in [folder.join("_delta_log"), folder.clone()] {
            for (name, _) in part.list(None).await?.into_iter().sorted_by(|left, right| right.0.cmp(&left.0)) {
                part.delete(&name).await?;
            }
            if let Some(place) = &part.local {
                std::fs::remove_dir(place).ok();
            }
        }
        Ok(())
    }
}
