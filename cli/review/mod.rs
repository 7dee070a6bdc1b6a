//! The commands that work from the manifests: checking a change, and deploying it.

mod lineage;
mod validate;

use std::process::ExitCode;

use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compile and check every manifest, with no lake and no data
    Validate(validate::Validate),
    /// Show where each table or column comes from, and what it feeds
    Lineage(lineage::Lineage),
}

impl Command {
    pub async fn run(self, global: &Global) -> miette::Result<ExitCode> {
        match self {
            Self::Validate(command) => command.run(global),
            Self::Lineage(command) => command.run(global),
        }
    }
}
