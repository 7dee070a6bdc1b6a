//! `medal diff`.

use std::process::ExitCode;

use medal_plan::TableName;
use medal_runtime::Counts;
use miette::IntoDiagnostic;

use crate::Global;
use crate::load::{self, Format, Writing};
use crate::output::note;

#[derive(clap::Args)]
pub struct Args {
    /// Such as gold.dimCustomer
    table: TableName,
    /// The run that left the older version. `medal.runs` lists them, and 0 is before the first
    #[arg(long, value_name = "RUN")]
    from: u64,
    /// The run that left the newer version [default: the latest]
    #[arg(long, value_name = "RUN")]
    to: Option<u64>,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

impl Args {
    pub async fn run(self, global: &Global) -> miette::Result<ExitCode> {
        let lake = load::open(global, &Writing::default()).await?;
        let diff = load::unless_stopped(lake.diff(&self.table, self.from, self.to)).await?.into_diagnostic()?;
        let Counts { added, changed, deleted, .. } = diff.counts;
        if added + changed + deleted > 0 || !matches!(self.format, Format::Table) {
            load::unless_stopped(load::show(diff.rows, self.format)).await??;
        }
        let by = if diff.key.is_empty() { "whole rows".to_owned() } else { diff.key.join(", ") };
        note(format_args!(
            "{} from run {} to run {}, by {by}: {added} added, {changed} changed, {deleted} deleted.",
            self.table, self.from, diff.to
        ));
        if !diff.uncompared.is_empty() {
            note(format_args!("Added, removed or retyped, and so not compared: {}.", diff.uncompared.join(", ")));
        }
        Ok(ExitCode::SUCCESS)
    }
}
