//! Types raw files on a cluster.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use medal_plan::{Layer, Source};
use serde::{Deserialize, Serialize};

use super::bronze::Unread;
use super::ingest::{Attempt, Ingest, Ingested, Typing};
use super::reread::{RawFile, raw_file};
use super::{Arrival, land};
use crate::cluster::{Dispatch, Job, Work, per_task};
use crate::engine::{Engine, spawn};
use crate::run::Run;
use crate::store::Folder;
use crate::{Error, Result};

/// Every task of a file has to fetch all of it, and to find where its records end.
const MOST_SHARES: usize = 8;
const UPLOADS_AT_ONCE: usize = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct TypeJob {
    source: Arc<Source>,
    raw_files: Folder,
    /// Bronze's, and quarantine's.
    folders: [Folder; 2],
}

/// Piece number `share` of a file, and every `shares`th from there.
#[derive(Serialize, Deserialize)]
struct Share {
    arrival: Arrival,
    share: usize,
    shares: usize,
}

/// If the arrivals are heavy, takes out those that have a raw file, and types them.
pub(super) async fn take_heavy(
    run: &Arc<Run>,
    typing: &Arc<Typing>,
    unread: &mut Vec<Unread>,
) -> Result<Vec<(usize, Ingested)>> {
    let bytes = unread.iter().map(|unread| unread.arrival.bytes).sum();
    let cluster = run.dispatch(&typing.source.table(Layer::Bronze)).filter(|cluster| cluster.is_heavy(bytes));
    let Some(cluster) = cluster else { return Ok(Vec::new()) };
    if typing.eraser.is_some() {
        cluster.decline("it has erased keys, so a file is read before it is stored");
        return Ok(Vec::new());
    }
    let raw_files = run.home_of_arrivals(&typing.source).raw_files();
    let stored: Vec<_> = std::mem::take(unread)
        .into_iter()
        .map(|file| store(Arc::clone(run), Arc::clone(&typing.source), file))
        .collect();
    let mut stored = futures::stream::iter(stored).map(spawn).buffered(UPLOADS_AT_ONCE);
    let (mut sent, mut tasks) = (Vec::new(), Vec::new());
    while let Some((file, is_stored)) = stored.try_next().await? {
        if !is_stored {
            unread.push(file);
            continue;
        }
        let is_large = cluster.is_heavy(file.arrival.bytes);
        let shares = if is_large { Dispatch::partitions(file.arrival.bytes).min(MOST_SHARES) } else { 1 };
        tasks.extend((0..shares).map(|share| Share { arrival: file.arrival.clone(), share, shares }));
        sent.push((file, shares));
    }
    let folders = [typing.bronze.clone(), typing.quarantine.clone()];
    let job = Job::Type(Box::new(TypeJob { source: Arc::clone(&typing.source), raw_files, folders }));
    let mut results = cluster.tasks::<_, Vec<Attempt>>(job, &tasks, bytes).await?.into_iter();
    let mut typed = Vec::new();
    for (Unread { place, arrival, .. }, shares) in sent {
        let mut pieces = in_turn(results.by_ref().take(shares).collect());
        for piece in pieces.iter_mut().flatten() {
            piece.bronze.adopt(&typing.bronze).await?;
            piece.quarantine.adopt(&typing.quarantine).await?;
        }
        typed.push((place, Ingest::new(Arc::clone(typing), arrival).gather(pieces).await?));
    }
    Ok(typed)
}

/// Puts a new arrival's copy in the lake. False for an old one whose raw file is gone or damaged.
async fn store(run: Arc<Run>, source: Arc<Source>, mut file: Unread) -> Result<(Unread, bool)> {
    let Some(name) = file.arrival.raw_file.clone() else { return Ok((file, false)) };
    let is_stored = match file.copy.take() {
        Some(copy) => run.home_of_arrivals(&source).raw_files().upload(&name, &copy.file).await.map(|()| true)?,
        None => matches!(raw_file(&run, &source, &file.arrival).await?, RawFile::Sound(_)),
    };
    Ok((file, is_stored))
}

/// The first of each list, then the second of each, and so on.
fn in_turn<T>(lists: Vec<Vec<T>>) -> Vec<T> {
    let mut numbered: Vec<_> = lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    numbered.sort_by_key(|(turn, _)| *turn);
    numbered.into_iter().map(|(_, item)| item).collect()
}

impl TypeJob {
    pub fn prepare(self, engine: Engine) -> Result<Work> {
        let typing = Arc::new(Typing::writing_to(self.folders, engine, &self.source)?);
        Ok(per_task((typing, self.raw_files), type_share))
    }
}

async fn type_share(job: Arc<(Arc<Typing>, Folder)>, Share { arrival, share, shares }: Share) -> Result<Vec<Attempt>> {
    let ((typing, raw_files), name) = (&*job, arrival.raw_file.clone().unwrap_or_default());
    // Were this left to the reader, a sound arrival would be held as unreadable.
    if !raw_files.exists(&name).await? {
        let help = "put the lake on storage that all share";
        return Err(Error::Cluster(format!("an executor cannot see {raw_files}/{name}: {help}")));
    }
    let ingest = Ingest::new(Arc::clone(typing), arrival);
    match &raw_files.local {
        Some(folder) => ingest.pieces(&folder.join(name), share, shares).await,
        None => ingest.pieces(&land::copy(&std::env::temp_dir(), raw_files, &name).await?.file, share, shares).await,
    }
}
