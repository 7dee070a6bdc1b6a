//! `medal apply`.

use std::path::PathBuf;
use std::process::ExitCode;

use chrono::{DateTime, Utc};
use medal_compiler::Diff;
use medal_runtime::Request;
use miette::miette;

use super::deployment::Deployment;
use super::report::{summary, verb};
use super::saved;
use crate::load::{self, LogFormat, Writing};
use crate::output::note;
use crate::{Global, project};

#[derive(clap::Args)]
pub struct Args {
    /// A plan saved by `medal plan --out`, to deploy in place of the manifests
    #[arg(value_name = "FILE")]
    saved: Option<PathBuf>,
    /// The run's time: a file dated later waits [default: now]
    #[arg(long, value_name = "TIME", value_parser = load::time)]
    at: Option<DateTime<Utc>>,
    /// Do all the work aside, and write nothing to the lake
    #[arg(long)]
    dry_run: bool,
    /// Deploy and load only these tables: gold.factSales, +gold.factSales, silver.custtable+, gold.*
    #[arg(long, short, num_args = 1.., value_name = "TABLES", conflicts_with = "saved")]
    select: Vec<String>,
    /// Go ahead where a table is dropped, or bronze or silver is rewritten
    #[arg(long)]
    allow_destructive: bool,
    #[command(flatten)]
    writing: Writing,
}

impl Args {
    pub async fn run(self, global: &Global) -> miette::Result<ExitCode> {
        let target = Deployment::open(global, &self.writing).await?;
        let (plan, selected) = match &self.saved {
            Some(path) => (saved::load(path, &target.basis)?, None),
            None => target.narrow(project::compile(global)?.plan, &self.select)?,
        };
        let diff = target.diff(&plan);
        if !self.allow_destructive && !self.dry_run {
            refuse_destruction(&diff)?;
        }
        if self.writing.log_format == LogFormat::Text && !diff.is_empty() {
            note(summary(&diff));
        }
        let mut request = Request::new("apply", Utc::now());
        // What a selected change reaches is built with it, so that no table is left with the old definition's rows.
        let reached = diff.changes.into_iter().map(|change| change.table);
        request.select = selected.map(|selected| selected.into_iter().chain(reached).collect());
        request.deploy = Some(plan);
        request.replaces = Some(target.basis.deployed.unwrap_or_default());
        request.at = self.at;
        request.aside = self.dry_run;
        load::execute(&target.lake, request, &self.writing).await
    }
}

fn refuse_destruction(diff: &Diff) -> miette::Result<()> {
    let lines = diff.changes.iter().filter(|change| change.destructive).map(|change| {
        format!("\n  {} {}: {}", verb(change.action), change.table, change.history.as_ref().unwrap_or(&change.work))
    });
    let lines: String = lines.collect();
    let help = "review it with `medal plan`, and then apply it with --allow-destructive";
    if lines.is_empty() {
        Ok(())
    } else {
        Err(miette!(help = help, "this deployment drops or rewrites tables:{lines}"))
    }
}
