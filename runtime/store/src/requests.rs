//! What all requests to a store have in common.

use object_store::path::Path;

/// How many storage requests one operation keeps in flight.
pub const REQUESTS_AT_ONCE: usize = 16;

pub(crate) fn unless_missing<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The path of `file` from `folder`, with forward slashes.
pub(crate) fn relative(folder: &Path, file: &Path) -> Option<String> {
    Some(file.prefix_match(folder)?.map(|part| part.as_ref().to_owned()).collect::<Vec<_>>().join("/"))
}
