//! The project that the flags name, with its diagnostics printed.

use std::path::Path;

use medal::{Compiled, Project};
use medal_compiler::Diagnostic;
use miette::Report;

use crate::Global;
use crate::output::note;

pub fn open(global: &Global) -> medal::Result<Project> {
    let mut project = Project::open(global.directory.as_deref().unwrap_or(Path::new("")))?;
    (project.env, project.lake, project.engine) = (global.env.clone(), global.lake.clone(), global.engine.clone());
    project.options = global.options();
    Ok(project)
}

pub fn compile(global: &Global) -> medal::Result<Compiled> {
    open(global)?.compile().inspect(|compiled| report(&compiled.warnings))
}

/// For a command that deploys nothing, and so needs no refresh strategies.
pub fn validate(global: &Global) -> medal::Result<Compiled> {
    open(global)?.validate().inspect(|compiled| report(&compiled.warnings))
}

pub fn report(found: &[Diagnostic]) {
    found.iter().for_each(|finding| note(format_args!("{:?}", Report::new(finding.clone()))));
}

/// With the compiler's findings before it, where those are its cause.
pub fn report_error(error: &Report) {
    report(error.downcast_ref().map_or(&[], medal::Error::diagnostics));
    note(format_args!("{error:?}"));
}

/// The root of the git repository that holds the project, else the project.
pub fn repository(project: &Path) -> &Path {
    project.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(project)
}
