//! Why storage could not be used.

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
