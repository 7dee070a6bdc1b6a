//! `medal plan`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use medal_compiler::{Diff, personal_columns};
use medal_plan::Plan;
use medal_runtime::review::Preview;
use miette::{IntoDiagnostic, miette};

use super::deployment::Deployment;
use super::git::Commit;
use super::report::Report;
use super::{markdown, saved};
use crate::load::{self, Writing};
use crate::output::print;
use crate::{Global, project};

const CHANGES_SEEN: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Compare with the manifests at a Git branch, tag or commit, and need no lake
    #[arg(long, value_name = "GIT_REF", conflicts_with_all = ["out", "data", "select"])]
    base: Option<String>,
    /// Build the changed tables aside from the lake's data, and show how the rows and totals move
    #[arg(long)]
    data: bool,
    /// Only the changes to these tables: gold.factSales, +gold.factSales, silver.custtable+, gold.*
    #[arg(long, short, num_args = 1.., value_name = "TABLES")]
    select: Vec<String>,
    /// How to show the plan
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Save the plan, for `medal apply FILE`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit with 3 if there is a change, or drift
    #[arg(long)]
    exit_code: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    /// One pull-request comment
    Markdown,
    Json,
}

impl Args {
    pub async fn run(self, global: &Global) -> miette::Result<ExitCode> {
        if let Some(reference) = &self.base {
            let (wanted, before) = (project::validate(global)?.plan, plan_at(global, reference)?);
            let (diff, (drift, costs, data)) = (medal_compiler::diff(&before, &wanted), Default::default());
            return self.show(&Report { diff, before: &before, after: &wanted, drift, costs, data });
        }
        let wanted = project::compile(global)?.plan;
        let target = Deployment::open(global, &Writing::default()).await?;
        let (plan, _) = target.narrow(wanted, &self.select)?;
        let (diff, drift) = (target.diff(&plan), target.lake.drift().await.into_diagnostic()?);
        let data = if self.data { Some(preview(&target, &plan, &diff).await?) } else { None };
        let costs = target.costs(&plan, &diff).await;
        let report = Report { diff, before: &target.deployed, after: &plan, drift, costs, data };
        if let Some(path) = self.out.as_ref().filter(|_| !report.would_fail()) {
            saved::save(path, target.basis.clone(), &plan)?;
        }
        self.show(&report)
    }

    fn show(&self, report: &Report) -> miette::Result<ExitCode> {
        print(match self.format {
            Format::Text => report.to_text(),
            Format::Markdown => markdown::render(report),
            Format::Json => report.to_json(),
        })?;
        Ok(if report.would_fail() {
            ExitCode::FAILURE
        } else if self.exit_code && !(report.diff.is_empty() && report.drift.is_empty()) {
            ExitCode::from(CHANGES_SEEN)
        } else {
            ExitCode::SUCCESS
        })
    }
}

/// A commit from before the project began has an empty plan.
fn plan_at(global: &Global, reference: &str) -> miette::Result<Plan> {
    let commit = Commit::open(&project::find(global)?, reference)?;
    if !commit.has_project() {
        return Ok(Plan::empty(""));
    }
    medal_compiler::compile_base(&commit, global.env.as_deref()).map_err(|found| {
        let help = "compare with a commit that compiles, or with the lake by leaving out --base";
        miette!(help = help, "at `{reference}`, {}", project::report(&found))
    })
}

async fn preview(target: &Deployment, plan: &Plan, diff: &Diff) -> miette::Result<Preview> {
    let built: BTreeSet<_> = diff.built().cloned().collect();
    if built.is_empty() {
        return Ok(Preview::default());
    }
    let personal = personal_columns(&[&target.deployed, plan]);
    let building = target.lake.preview(plan, &built, &personal, chrono::Utc::now(), Arc::new(()));
    load::unless_stopped(building).await?.into_diagnostic()
}
