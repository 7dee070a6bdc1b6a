//! The two ends of a run's writing: taking the lock, and the commit.

use std::sync::Arc;
use std::time::Duration;

use medal_common::{Error, Result};
use medal_plan::Plan;
use medal_store::Lock;

use crate::entry::{Entry, TableState};
use crate::journal::{entry_file, plan_file, read_entry, read_head};
use crate::lakehouse::Lakehouse;
use crate::layout::paths;
use crate::publish::{publish, recover};

/// Takes the lock, and finishes publishing the latest run if that was cut short.
pub async fn open_for_writing(lake: &Lakehouse, lock_timeout: Duration) -> Result<(Lakehouse, Lock)> {
    let lock = Lock::take(&lake.control(), lock_timeout).await?;
    let mut lake = lake.reopen().await?;
    tracing::debug!(latest_run = lake.latest_run(), unfinished = lake.unfinished, "holding the lock");
    if let Some(head) = lake.head.clone() {
        lake.leftover = recover(&lake, &head).await?;
    }
    (lake.unfinished, lake.drafts) = (false, Some(Arc::clone(&lock.drafts)));
    Ok((lake, lock))
}

/// Commits the run after this lake's latest, unless another did first, and publishes it. `kept` are the paths of
/// the new files that it needs, beyond those in its Delta commits.
pub async fn commit(lake: &Lakehouse, entry: &Entry, plan: &Plan, mut kept: Vec<String>) -> Result<()> {
    let (control, file) = (lake.control(), entry_file(entry.run));
    if lake.head.as_ref().is_none_or(|head| head.plan != entry.plan) {
        control.write(&plan_file(&entry.plan), plan.to_json().into()).await?;
    }
    let json = serde_json::to_vec(entry).map_err(|cause| Error::Damaged { file: file.clone(), cause })?;
    // A request that fails may still have taken effect, so the drafts stay unless the answer is a clear no.
    kept.extend(entry.commits.iter().flat_map(|commit| paths(&commit.actions)));
    kept.extend(entry.tables.values().flat_map(TableState::change_files));
    lake.drafts.iter().for_each(|drafts| drafts.spare(kept.clone()));
    if !control.create(&file, json.into()).await? {
        lake.drafts.iter().for_each(|drafts| drafts.spare([]));
        return Err(Error::Overtaken);
    }
    tracing::info!(run = entry.run, tables = entry.commits.len(), "committed");
    let publishing = async {
        // After a long pause, the number may have been free only because its entry was cleared away.
        if read_head(&control).await? != Some(entry.run - 1) && lake.has_run_after(entry.run).await? {
            // If the next run follows this very entry, then it has published it.
            let next = read_entry(&control, entry.run + 1).await?;
            let is_followed = next.is_some_and(|next| next.follows.as_ref() == Some(&entry.token));
            if !is_followed {
                control.delete(&file).await?;
            }
            return Ok(is_followed);
        }
        publish(lake, entry).await.map(|()| true)
    };
    match publishing.await {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::Outrun),
        Err(cause) => Err(Error::Unpublished { run: entry.run, cause: Box::new(cause) }),
    }
}
