//! All storage, through `object_store`.

mod folder;
mod local;
mod lock;

use object_store::path::Path;

pub(crate) use folder::{Folder, Stores};
pub(crate) use lock::Lock;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("{place}: {cause}")]
    Failed { place: String, cause: Box<object_store::Error> },
    #[error("`{location}` is not a usable location: {cause}")]
    Location { location: String, cause: String },
    #[error("another run holds the lake ({holder}): wait for it, or pass --lock-timeout")]
    Locked { holder: String },
}

/// The path of `file` from `folder`, with forward slashes.
pub(crate) fn relative(folder: &Path, file: &Path) -> Option<String> {
    Some(file.prefix_match(folder)?.map(|part| part.as_ref().to_owned()).collect::<Vec<_>>().join("/"))
}
