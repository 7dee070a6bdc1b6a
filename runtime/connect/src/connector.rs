//! What a kind of source has to provide so that its data can land.

use std::path::Path;

use async_trait::async_trait;
use medal_common::{ExtractError, Warning};
use medal_plan::Source;

/// What was written.
#[derive(Debug)]
pub struct Pulled {
    /// The file's format, as an extension with no dot.
    pub extension: &'static str,
    /// To be handed to the next pull, once the file is committed. It holds no secret.
    pub position: Option<String>,
}

/// A source that is asked for its data, where a folder of files is only listed.
#[async_trait]
pub trait Connector: Send + Sync {
    /// What is read, such as a table or a topic. It starts the path of each arrival.
    fn name(&self) -> &str;

    /// Writes to `into` what the source has gained since `position`. `None` means that there is nothing new. Either
    /// way, what was left out or assumed is added to `warnings`.
    async fn pull(
        &self,
        source: &Source,
        position: Option<&str>,
        into: &Path,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Pulled>, ExtractError>;
}
