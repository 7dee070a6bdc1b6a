//! The commands that describe the project to people and to other tools.

mod docs;
mod export;

use std::process::ExitCode;

use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write one HTML page that documents every table, and needs no network
    #[command(after_help = "Example:\n  medal docs --env prod --out site/index.html")]
    Docs(docs::Args),
    /// Describe the star to Power BI or to an AI agent
    #[command(subcommand, after_help = "Examples:\n  medal export powerbi\n  medal export agents > STAR.md")]
    Export(export::Command),
}

impl Command {
    pub async fn run(self, global: &Global) -> miette::Result<ExitCode> {
        match self {
            Self::Docs(args) => args.run(global).await?,
            Self::Export(command) => command.run(global)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
