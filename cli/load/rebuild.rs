//! `medal rebuild`.

use std::process::ExitCode;

use chrono::Utc;
use medal_runtime::Request;
use miette::IntoDiagnostic;

use super::Writing;
use crate::Global;

#[derive(clap::Args)]
pub struct Args {
    /// The tables, in the forms of --select. What is made from them is brought up to date too
    #[arg(required = true, value_name = "TABLE")]
    tables: Vec<String>,
    #[command(flatten)]
    writing: Writing,
}

impl Args {
    pub async fn run(self, global: &Global) -> miette::Result<ExitCode> {
        let lake = super::open(global, &self.writing).await?;
        let mut request = Request::new("rebuild", Utc::now());
        request.land = false;
        if let Some(plan) = lake.deployed_plan().await.into_diagnostic()? {
            request.rebuild = medal_compiler::select(&plan, &self.tables)?;
        }
        super::execute(&lake, request, &self.writing).await
    }
}
