//! The commands that start a project.

mod import;
mod init;
mod manifest;
mod samples;

use std::process::ExitCode;

use clap::CommandFactory;

use crate::output::print;
use crate::{Cli, Global};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a small project that works
    #[command(after_help = "Examples:\n  medal init shop\n  medal init --github")]
    Init(init::Args),
    /// Draft sources from sample files or a database, or a gold table's schema from its mapping
    #[command(
        after_help = "Examples:\n  medal import landing/\n  medal import --connection ERP_URL --schema sales\n  \
                            medal import gold/dimCustomer.toml"
    )]
    Import(import::Args),
    /// Print the script that completes medal's commands in a shell
    #[command(after_help = "Example:\n  medal completions bash > ~/.local/share/bash-completion/completions/medal")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub async fn run(self, global: &Global) -> miette::Result<ExitCode> {
        match self {
            Self::Init(args) => args.run(global)?,
            Self::Import(args) => return args.run(global).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "medal", &mut script);
                print(String::from_utf8_lossy(&script))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
