//! `medal rollback`.

use std::process::ExitCode;

use crate::Global;
use crate::load::{self, LogFormat, Writing};
use crate::output::note;

#[derive(clap::Args)]
pub struct Args {
    /// The run whose deployment to undo, with every later one [default: the latest deployment]
    run: Option<u64>,
    /// Do the work aside, and publish nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    writing: Writing,
}

impl Args {
    pub async fn run(self, global: &Global) -> miette::Result<ExitCode> {
        let lake = load::open(global, &self.writing).await?;
        let mut rollback = medal::requests::rollback(&lake, self.run).await?;
        rollback.request.aside = self.dry_run;
        let is_text = self.writing.log_format == LogFormat::Text;
        if is_text {
            note(format_args!("Undoing run {}: back to the plan of run {}.", rollback.undoes, rollback.returns_to));
        }
        let staged = load::stage(&lake, rollback.request, &self.writing).await?;
        let failed = staged.report().has_failures();
        load::finish(staged, &self.writing).await?;
        if is_text && !failed && !self.dry_run {
            note("help: revert the manifests too, or the next `medal apply` deploys them again");
        }
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
