//! The load commands.

use std::process::ExitCode;

use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _global: &Global) -> miette::Result<ExitCode> {
        match self {}
    }
}
