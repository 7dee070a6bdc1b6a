//! Copies a committed run from the journal to the tables' Delta logs. Doing it twice changes nothing.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use medal_common::Result;
use medal_plan::Layer;
use medal_store::REQUESTS_AT_ONCE;

use crate::delta::{self, Published};
use crate::entry::{Commit, Entry};
use crate::journal;
use crate::lakehouse::Lakehouse;
use crate::layout::commit_file;
use crate::removal::Leftover;
use crate::remove::{finish_removing, remove};

/// Versions between checkpoints, and so the most commits that opening a table replays.
const CHECKPOINT_INTERVAL: u64 = 10;

pub(crate) async fn publish(lake: &Lakehouse, entry: &Entry) -> Result<()> {
    publish_commits(lake, &entry.commits, entry).await?;
    remove(lake, &entry.dropped, &entry.sweep, entry).await?;
    mark_published(lake, entry).await
}

/// Finishes what the latest run left undone, and gives what still cannot be removed.
pub(crate) async fn recover(lake: &Lakehouse, head: &Entry) -> Result<Option<Leftover>> {
    if lake.unfinished {
        let mut commits = Vec::new();
        for commit in &head.commits {
            // A table whose log has been deleted meanwhile has nothing to add to. It is derived again.
            let folder = lake.folder(&commit.table);
            if commit.version == 0
                || folder.exists(&commit_file(commit.version - 1)).await?
                || folder.exists(&commit_file(commit.version)).await?
                || Published::load(&commit.table, &folder, None).await?.is_some()
            {
                commits.push(commit.clone());
            }
        }
        publish_commits(lake, &commits, head).await?;
    }
    let leftover = finish_removing(lake, head).await;
    // Until another entry names what is left over, only this one's being unfinished does.
    if lake.unfinished && leftover.is_none() {
        mark_published(lake, head).await?;
    }
    Ok(leftover)
}

async fn publish_commits(lake: &Lakehouse, commits: &[Commit], entry: &Entry) -> Result<()> {
    // Only silver and gold tables can depend on others of their own layer.
    let independent = |left: &Commit, right: &Commit| {
        left.table.layer == right.table.layer && !matches!(left.table.layer, Layer::Silver | Layer::Gold)
    };
    for commits in commits.chunk_by(independent).collect_vec() {
        let writes: Vec<_> = commits.iter().map(|commit| publish_commit(lake, commit, entry)).collect();
        futures::stream::iter(writes).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
    }
    Ok(())
}

async fn publish_commit(lake: &Lakehouse, commit: &Commit, entry: &Entry) -> Result<()> {
    let (folder, mut attempt) = (lake.folder(&commit.table), commit.clone());
    while !folder.create(&commit_file(attempt.version), attempt.actions.into()).await?
        && !lake.has_run_after(entry.run).await?
    {
        let Some(rebased) = commit.rebased(&folder).await? else { break };
        attempt = rebased;
    }
    Ok(())
}

async fn mark_published(lake: &Lakehouse, entry: &Entry) -> Result<()> {
    lake.control().write(journal::HEAD, entry.run.to_string().into()).await?;
    let due = entry.commits.iter().filter(|commit| commit.version > 0 && commit.version % CHECKPOINT_INTERVAL == 0);
    let checkpoints: Vec<_> = due.map(|commit| delta::checkpoint(lake.folder(&commit.table))).collect();
    // A checkpoint only speeds reading, and the next one makes up for any that fails.
    futures::stream::iter(checkpoints).buffer_unordered(lake.threads).count().await;
    Ok(())
}
