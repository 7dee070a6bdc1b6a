//! Pulls what is new from a database or a Kafka topic into a local file, which then lands like any other.
//!
//! Nothing is remembered here, or on the server. The caller stores each position with the commit that holds its file.

pub(crate) mod catalog;
mod census;
mod certificate;
mod connection;
mod database;
mod error;
mod increment;
mod kafka;
mod mysql;
mod patient;
mod postgres;
mod postgres_url;
mod secrets;
mod sink;
mod sql_server;
mod sql_server_url;
#[cfg(test)]
mod tests;
mod tls;
mod watermark;
mod window;

use std::path::Path;
use std::time::Duration;

use medal_plan::{Origin, Source};

pub use self::error::ExtractError;
pub use self::secrets::resolve_secrets;
use crate::Warning;

/// How long a server may take to accept a connection.
const PATIENCE: Duration = Duration::from_secs(20);

/// What was written.
#[derive(Debug)]
pub struct Pulled {
    /// The file's format, as an extension with no dot.
    pub extension: &'static str,
    /// To be handed to the next pull, once the file is committed. It holds no secret.
    pub position: Option<String>,
}

/// Writes to `into` what the source has gained since `position`. `None` means that there is nothing new.
pub async fn pull(source: &Source, position: Option<&str>, into: &Path) -> Result<Option<Pulled>, ExtractError> {
    pull_and_warn(source, position, into, &mut Vec::new()).await
}

/// As [`pull`], and adds to `warnings` what was left out or assumed, whether or not anything is new.
pub async fn pull_and_warn(
    source: &Source,
    position: Option<&str>,
    into: &Path,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Pulled>, ExtractError> {
    match &source.origin {
        Origin::Files(_) => Ok(None),
        Origin::Database(database) => database::pull(source, database, position, into, warnings).await,
        Origin::Kafka(kafka) => kafka::pull(source, kafka, position, into, warnings).await,
    }
}
