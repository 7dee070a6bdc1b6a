//! Pulls what is new from a database or a Kafka topic into a local file, which then lands like any other.
//!
//! Nothing is remembered here, or on the server. The caller stores each position with the commit that holds its file.

mod catalog;
mod census;
mod certificate;
mod connection;
mod connector;
mod database;
mod increment;
mod kafka;
mod mysql;
mod patient;
mod postgres;
mod postgres_url;
mod secrets;
mod server;
mod sink;
mod sql_server;
mod sql_server_url;
#[cfg(test)]
mod tests;
mod tls;
mod watermark;
mod window;

use std::path::Path;

use medal_common::{ExtractError, Warning};
use medal_plan::{Origin, Source};

pub use self::catalog::database_tables;
pub use self::connector::{Connector, Pulled};
pub use self::secrets::resolve_secrets;

/// `None` for a source of files.
pub fn connector(origin: &Origin) -> Option<&dyn Connector> {
    match origin {
        Origin::Files(_) => None,
        Origin::Database(database) => Some(database),
        Origin::Kafka(kafka) => Some(kafka),
    }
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
    match connector(&source.origin) {
        Some(connector) => connector.pull(source, position, into, warnings).await,
        None => Ok(None),
    }
}
