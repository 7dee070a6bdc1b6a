//! The lock on an object store: a file that its holder keeps writing, and that anyone may take once that stops.
//!
//! Every write is conditional on the version last read, so a holder that was paused cannot disturb its successor.

use std::time::{Duration, SystemTime};

use medal_common::StoreError;
use object_store::{Error, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::folder::Folder;
use crate::requests::unless_missing;

/// Names the holder.
pub(crate) const FILE: &str = "lock";
const TERM: Duration = Duration::from_secs(30);
const RENEWAL: Duration = Duration::from_secs(5);

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) struct Lease {
    /// Dropped to end the lease.
    wanted: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

struct Seen {
    text: String,
    age: Duration,
    version: UpdateVersion,
}

impl Lease {
    /// The lease, or who has it.
    pub async fn take(folder: &Folder, holder: &str) -> Result<std::result::Result<Self, String>> {
        let claim = format!("{holder}\n{}", uuid::Uuid::new_v4());
        loop {
            let mode = match read(folder).await? {
                // A request that was sent twice is refused for its own first try.
                Some(seen) if seen.text == claim => break,
                Some(seen) if !seen.text.is_empty() && seen.age < TERM => {
                    let (holder, left) =
                        (seen.text.lines().next().unwrap_or_default(), (TERM - seen.age).as_secs() + 1);
                    return Ok(Err(format!("{holder}; if that has died, its lease ends in {left}s")));
                }
                Some(seen) => PutMode::Update(seen.version),
                None => PutMode::Create,
            };
            if write(folder, &claim, mode).await? {
                break;
            }
        }
        let (wanted, unwanted) = oneshot::channel();
        let lease = Self { wanted, keeper: tokio::spawn(keep(folder.clone(), claim, unwanted)) };
        // The journal relies on the store's refusing this.
        if write(folder, "", PutMode::Create).await? {
            return Err(StoreError::Unconditional { location: folder.to_string() });
        }
        Ok(Ok(lease))
    }

    pub async fn release(self) {
        drop(self.wanted);
        self.keeper.await.ok();
    }
}

/// A failure here costs the lease at worst, and with it only work.
async fn keep(folder: Folder, claim: String, mut unwanted: oneshot::Receiver<()>) {
    while tokio::time::timeout(RENEWAL, &mut unwanted).await.is_err() {
        replace(&folder, &claim, &claim).await.ok();
    }
    replace(&folder, &claim, "").await.ok();
}

async fn replace(folder: &Folder, claim: &str, text: &str) -> Result<bool> {
    match read(folder).await?.filter(|seen| seen.text == claim) {
        Some(seen) => write(folder, text, PutMode::Update(seen.version)).await,
        None => Ok(false),
    }
}

async fn read(folder: &Folder) -> Result<Option<Seen>> {
    let seen = async {
        let found = folder.store.get(&folder.file(FILE)).await?;
        let age = SystemTime::from(found.meta.last_modified).elapsed().unwrap_or_default();
        let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
        Ok(Seen { text: String::from_utf8_lossy(&found.bytes().await?).into_owned(), age, version })
    };
    unless_missing(seen.await).map_err(folder.failed(FILE))
}

/// False if the condition does not hold.
async fn write(folder: &Folder, text: &str, mode: PutMode) -> Result<bool> {
    match folder.store.put_opts(&folder.file(FILE), text.to_owned().into(), mode.into()).await {
        Ok(_) => Ok(true),
        Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
        Err(cause) => Err(folder.failed(FILE)(cause)),
    }
}
