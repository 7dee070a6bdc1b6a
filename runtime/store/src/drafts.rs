//! The files that a run has written and no commit names yet.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;

use crate::requests::REQUESTS_AT_ONCE;

type Draft = (Arc<dyn ObjectStore>, Path);

/// Each has a name that no other run can choose, so removing one never touches another's work.
#[derive(Debug, Default)]
pub struct Drafts {
    files: Mutex<Vec<Draft>>,
    spared: Mutex<HashSet<String>>,
}

impl Drafts {
    pub(crate) fn note(&self, store: &Arc<dyn ObjectStore>, file: Path) {
        self.files.lock().push((Arc::clone(store), file));
    }

    /// The files with these paths stay, in place of any that were spared before.
    pub fn spare(&self, paths: impl IntoIterator<Item = String>) {
        let name = |path: String| path.rsplit('/').next().unwrap_or_default().to_owned();
        *self.spared.lock() = paths.into_iter().map(name).collect();
    }

    /// The work of removing the others, if there are any. One that cannot be removed is left to `medal maintain`.
    pub(crate) fn discard(&self) -> Option<impl Future<Output = ()> + Send + use<>> {
        let (mut files, spared) = (std::mem::take(&mut *self.files.lock()), self.spared.lock());
        files.retain(|(_, file)| file.filename().is_none_or(|name| !spared.contains(name)));
        let deletes: Vec<_> =
            files.into_iter().map(|(store, file)| async move { drop(store.delete(&file).await) }).collect();
        (!deletes.is_empty()).then(|| futures::stream::iter(deletes).buffer_unordered(REQUESTS_AT_ONCE).collect())
    }
}
