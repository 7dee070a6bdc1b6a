//! All storage, through `object_store`.

mod cloud;
mod drafts;
mod folder;
mod lease;
mod local;
mod lock;
mod shared;

use object_store::path::Path;

pub(crate) use drafts::Drafts;
pub(crate) use folder::{Folder, Stores};
pub(crate) use local::DRAFT_PREFIX;
pub(crate) use lock::Lock;

/// How many storage requests one operation keeps in flight.
pub(crate) const REQUESTS_AT_ONCE: usize = 16;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("{place}: {}", plain(.cause))]
    Failed { place: String, cause: Box<object_store::Error> },
    #[error("`{location}` is not a usable location: {cause}")]
    Location { location: String, cause: String },
    #[error("another run holds the lake ({holder}): wait for it, or pass --lock-timeout")]
    Locked { holder: String },
    #[error(
        "the store at {location} ignores conditional writes, so two runs could both commit: use one that honours them"
    )]
    Unconditional { location: String },
}

/// A local file's own error says all that there is to say.
fn plain(error: &object_store::Error) -> String {
    match error {
        object_store::Error::Generic { store: "file", source } => source.to_string(),
        other => other.to_string(),
    }
}

fn unless_missing<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The path of `file` from `folder`, with forward slashes.
pub(crate) fn relative(folder: &Path, file: &Path) -> Option<String> {
    Some(file.prefix_match(folder)?.map(|part| part.as_ref().to_owned()).collect::<Vec<_>>().join("/"))
}
