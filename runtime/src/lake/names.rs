//! Tells the files that medal wrote from those of others, which may lie beside them.

use futures::TryStreamExt;
use sha2::{Digest, Sha256};

use super::CHANGE_DATA;
use crate::Result;
use crate::store::{DRAFT_PREFIX, Folder};
use crate::table::DataFile;

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A local file that was still being written.
pub(super) fn is_draft(path: &str) -> bool {
    let random = file_name(path).strip_prefix(DRAFT_PREFIX);
    random.is_some_and(|random| random.len() == 6 && random.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// From a table's folder. Under the lock, such a file is known not to be on its way into a commit.
pub(super) fn is_own(path: &str) -> bool {
    let name = path.strip_prefix(CHANGE_DATA).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path);
    let id = name.strip_prefix(DataFile::OWN_PREFIX).and_then(|rest| rest.strip_suffix(".parquet"));
    is_draft(path) || id.is_some_and(|id| uuid::Uuid::try_parse(id).is_ok_and(|parsed| parsed.to_string() == id))
}

/// From a table's folder. Delta's own `VACUUM` leaves these alone too.
pub(super) fn is_hidden(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with(['_', '.']) && part != CHANGE_DATA && !part.contains('='))
}

/// Whether a file is named as a raw copy is, `<sha256>-<run>.<ext>`, and has the content that its name says.
pub(super) async fn is_raw_copy(raw_files: &Folder, path: &str) -> Result<bool> {
    let parts = file_name(path).split('.').next().and_then(|stem| stem.split_once('-'));
    let Some((hash, _)) = parts.filter(|(hash, run)| is_hex(hash, 64) && is_hex(run, 8)) else { return Ok(false) };
    let (mut chunks, mut found) = (raw_files.stream(path).await?, Sha256::new());
    while let Some(chunk) = chunks.try_next().await? {
        found.update(&chunk);
    }
    Ok(hex::encode(found.finalize()) == hash)
}
