//! Keeps two runs from doing the same work. It is the journal, not this lock, that keeps them from doing harm.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::time::Duration;

use super::{Folder, StoreError};

/// Released when dropped, or when its process dies.
pub(crate) struct Lock(#[expect(dead_code, reason = "the open file is the lock")] Option<File>);

impl Lock {
    pub async fn take(folder: &Folder, timeout: Duration) -> Result<Self, StoreError> {
        let Some(place) = &folder.local else { return Ok(Self(None)) };
        let failed = |cause| folder.failed("lock")(super::local::io_error(cause));
        let path = place.join("lock");
        fs::create_dir_all(place).map_err(failed)?;
        let mut file = File::options().create(true).append(true).open(&path).map_err(failed)?;
        let deadline = tokio::time::Instant::now() + timeout;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                Err(TryLockError::WouldBlock) if tokio::time::Instant::now() >= deadline => {
                    return Err(StoreError::Locked { holder: fs::read_to_string(&path).unwrap_or_default() });
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
        let host = sysinfo::System::host_name().unwrap_or_default();
        file.set_len(0).and_then(|()| write!(file, "process {} on {host}", std::process::id())).map_err(failed)?;
        Ok(Self(Some(file)))
    }
}
