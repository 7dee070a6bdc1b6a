//! Keeps two runs from doing the same work. It is the journal, not this lock, that keeps them from doing harm.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use medal_common::StoreError;
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::drafts::Drafts;
use crate::folder::Folder;
use crate::lease::{FILE, Lease};

/// How long a run that is ending waits for a store that does not answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// Dropping it removes the run's drafts and frees the lake. So does the death of its process, but for the drafts.
pub struct Lock {
    held: Option<Held>,
    pub drafts: Arc<Drafts>,
}

enum Held {
    File(#[expect(dead_code, reason = "the open file is the lock")] File),
    Lease(Lease),
}

/// The lock, or who has it.
type Attempt = Result<Held, String>;

impl Lock {
    pub async fn take(folder: &Folder, timeout: Duration) -> Result<Self, StoreError> {
        let holder = format!("process {} on {}", std::process::id(), sysinfo::System::host_name().unwrap_or_default());
        let started = tokio::time::Instant::now();
        loop {
            let (attempt, pause) = match &folder.local {
                Some(directory) => {
                    let failed = |cause| folder.failed(FILE)(crate::local::io_error(cause));
                    (lock_file(directory, &holder).map_err(failed)?, Duration::from_millis(50))
                }
                None => (Lease::take(folder, &holder).await?.map(Held::Lease), Duration::from_secs(1)),
            };
            match attempt {
                Ok(held) => return Ok(Self { held: Some(held), drafts: Arc::default() }),
                Err(holder) if started.elapsed() >= timeout => return Err(StoreError::Locked { holder }),
                Err(_) => tokio::time::sleep(pause).await,
            }
        }
    }
}

fn lock_file(directory: &Path, holder: &str) -> std::io::Result<Attempt> {
    let path = directory.join(FILE);
    crate::local::make_parent(&path)?;
    let mut file = File::options().create(true).append(true).open(&path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(cause)) => return Err(cause),
        Err(TryLockError::WouldBlock) => return Ok(Err(fs::read_to_string(&path).unwrap_or_default())),
    }
    file.set_len(0)?;
    file.write_all(holder.as_bytes())?;
    Ok(Ok(Held::File(file)))
}

impl Drop for Lock {
    fn drop(&mut self) {
        let discard = self.drafts.discard();
        let release = match self.held.take() {
            Some(Held::Lease(lease)) => Some(lease.release()),
            _ => None,
        };
        let Some(runtime) = Handle::try_current().ok().filter(|_| discard.is_some() || release.is_some()) else {
            return;
        };
        let work = futures::future::join_all(discard);
        let work = futures::future::join(work, futures::future::join_all(release));
        let task = runtime.spawn(tokio::time::timeout(PATIENCE, work));
        // The process may be about to end, and only a runtime with other threads can be waited on here.
        if runtime.runtime_flavor() == RuntimeFlavor::MultiThread {
            tokio::task::block_in_place(|| drop(futures::executor::block_on(task)));
        }
    }
}
