//! The passes, in order: read and lower each manifest, check each against the others, order them.

use std::collections::HashMap;

use itertools::Itertools;
use medal_plan::{FORMAT_VERSION, Layer, Plan, Source, TableName, UnitTest};
use rayon::prelude::*;

use crate::catalog::{Catalog, Table};
use crate::check::{self, Checked};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::files::ProjectFiles;
use crate::lower::{self, ModelDraft, stem};
use crate::manifest::RulesSection;
use crate::refresh::strategies;
use crate::rules::{self, Levels};
use crate::settings::{Settings, Variables};
use crate::{consumer, order, parallel, unit_test};

/// All that compiling found.
#[derive(Debug)]
pub struct Compilation {
    /// Missing if any diagnostic is an error.
    pub project: Option<Project>,
    /// In order of file and place.
    pub diagnostics: Vec<Diagnostic>,
}

/// A project that compiles.
#[derive(Debug)]
pub struct Project {
    pub settings: Settings,
    pub plan: Plan,
    pub tests: Vec<UnitTest>,
}

/// Compiles a whole project for one environment, with no lake and no data.
pub fn compile(files: &dyn ProjectFiles, environment: Option<&str>) -> Compilation {
    let mut compilation = validate(files, environment);
    if let Some(Project { plan, .. }) = &mut compilation.project {
        let mut chosen = strategies(plan, |_| true);
        plan.models.iter_mut().for_each(|model| model.refresh = chosen.remove(&model.table).unwrap_or_default());
    }
    compilation
}

/// Finds all that [`compile`] does, and sooner, since it chooses no refresh strategy. Its plan is not for deploying.
pub fn validate(files: &dyn ProjectFiles, environment: Option<&str>) -> Compilation {
    let mut found = Vec::new();
    let project = parallel::with_deep_stacks(|| run_passes(files, environment, &mut found));
    found.sort_by(|one, other| sort_key(one).cmp(&sort_key(other)));
    found.dedup_by(|one, other| sort_key(one) == sort_key(other));
    let is_valid = found.iter().all(|finding| finding.severity == Severity::Warning);
    Compilation { project: project.filter(|_| is_valid), diagnostics: found }
}

/// Validates the version of a project that a change is compared with. It may break rules, which the change may be
/// there to mend, and lack the environment.
pub fn compile_base(files: &dyn ProjectFiles, environment: Option<&str>) -> Result<Plan, Vec<Diagnostic>> {
    let environment = environment.filter(|_| Settings::read(files, environment).is_ok());
    let mut found = Vec::new();
    let project = parallel::with_deep_stacks(|| run_passes(files, environment, &mut found));
    found.retain(|finding| !rules::is_rule(finding.code));
    project.filter(|_| found.is_empty()).map(|project| project.plan).ok_or(found)
}

fn sort_key(finding: &Diagnostic) -> (&str, Option<usize>, Code, &str) {
    (finding.path(), finding.span.as_ref().map(|span| span.start), finding.code, &finding.message)
}

fn run_passes(files: &dyn ProjectFiles, environment: Option<&str>, found: &mut Vec<Diagnostic>) -> Option<Project> {
    let settings = Settings::read_leniently(files, environment, found);
    let variables = settings.as_ref().map_or_else(Variables::unknown, |settings| settings.variables.clone());
    let rules = settings.as_ref().map_or_else(RulesSection::default, |settings| settings.rules);
    let paths = Paths::of(files, found);

    let (sources, mut drafts, mut catalog) = declare(files, &paths, &variables, found);
    let mut checked = each(&mut drafts, found, |draft, found| check::model(draft, &catalog, found));
    recheck_joins(&mut drafts, &mut checked, &mut catalog);
    let consumers =
        each(&paths.consumers, found, |path, found| consumer::consumer(files, path, &catalog, rules, found));
    let compiled = drafts.iter().zip(&checked).filter(|(_, checked)| checked.flow.is_some());
    let tests = compiled.flat_map(|(draft, _)| unit_test::tests(draft, &catalog, found)).collect();
    apply_rules(&sources, &mut drafts, &checked, rules, found);
    let order = order_of(&drafts, &checked, found)?;

    let mut models: Vec<_> = drafts.into_par_iter().zip(checked).map(|(draft, _)| Some(draft.model)).collect();
    let models = order.into_iter().filter_map(|index| models[index].take()).collect();
    let settings = settings?;
    let plan = Plan {
        format: FORMAT_VERSION,
        project: settings.name.clone(),
        raw_retention_seconds: settings.raw_retention_seconds,
        sources,
        models,
        consumers: consumers.into_iter().flatten().collect(),
    };
    Some(Project { settings, plan, tests })
}

/// Reads each table's manifest on its own.
fn declare(
    files: &dyn ProjectFiles,
    paths: &Paths,
    variables: &Variables,
    found: &mut Vec<Diagnostic>,
) -> (Vec<Source>, Vec<ModelDraft>, Catalog) {
    let sources = each(&paths.sources, found, |path, found| lower::source(files, path, variables, found));
    let drafts = each(&paths.models, found, |(layer, path), found| lower::model(files, path, *layer, variables, found));
    let mut catalog = Catalog::default();
    for (path, draft) in paths.sources.iter().zip(&sources) {
        let table = draft.as_ref().filter(|draft| draft.has_columns).map(|draft| Table::of_source(&draft.source));
        catalog.insert(TableName::new(Layer::Silver, stem(path)), table);
    }
    for ((layer, path), draft) in paths.models.iter().zip(&drafts) {
        let table = draft.as_ref().filter(|draft| draft.has_columns).map(|draft| Table::of_model(&draft.model));
        catalog.insert(TableName::new(*layer, stem(path)), table);
    }
    let sources = sources.into_iter().flatten().map(|draft| draft.source).collect();
    (sources, drafts.into_iter().flatten().collect(), catalog)
}

/// The name and type of each column that the mapping in `manifest` returns, whatever schema that declares.
pub fn mapping_columns(
    files: &dyn ProjectFiles,
    environment: Option<&str>,
    manifest: &str,
) -> Result<Vec<(String, String)>, Vec<Diagnostic>> {
    let (variables, mut found) = (Settings::read(files, environment)?.variables, Vec::new());
    parallel::with_deep_stacks(|| {
        let (_, drafts, catalog) = declare(files, &Paths::of(files, &mut found), &variables, &mut found);
        let draft = drafts.iter().find(|draft| draft.model.about.manifest == manifest);
        let Some((draft, query)) = draft.and_then(|draft| Some((draft, check::query(draft, &catalog, &mut found)?)))
        else {
            let unusable = format!("{manifest} is not a gold table whose `[mapping]` is SQL that compiles");
            found.push(Diagnostic::of_file(Code::InvalidValue, manifest, unusable));
            return Err(found);
        };
        let columns = query.names.into_iter().zip(query.plan.schema().fields()).map(|(name, field)| {
            let is_key = draft.manifest.write.key.iter().any(|key| key.to_lowercase() == name.to_lowercase());
            // A bare `null` has no type that a table can hold.
            let data_type =
                if field.data_type().is_null() { "string".to_owned() } else { medal_sql::type_name(field.data_type()) };
            (name, data_type + if is_key { " not null" } else { "" })
        });
        Ok(columns.collect())
    })
}

/// A join on a table's natural key cannot fan out, and those keys are known only once every mapping is traced.
fn recheck_joins(drafts: &mut [ModelDraft], checked: &mut [Checked], catalog: &mut Catalog) {
    for (draft, checked) in drafts.iter().zip(checked.iter_mut()) {
        checked.natural_key.take().into_iter().for_each(|key| catalog.add_key(&draft.model.table, key));
    }
    let fans_out = |checked: &Checked| checked.findings.iter().any(|finding| finding.code == Code::FanOut);
    let doubted = drafts.par_iter_mut().zip(checked).filter(|(_, checked)| fans_out(checked));
    doubted.for_each(|(draft, checked)| *checked = check::model(draft, catalog, &mut Vec::new()));
}

fn apply_rules(
    sources: &[Source],
    drafts: &mut [ModelDraft],
    checked: &[Checked],
    project: RulesSection,
    found: &mut Vec<Diagnostic>,
) {
    let in_silver = drafts.iter().zip(checked).filter(|(draft, _)| draft.model.table.layer == Layer::Silver);
    let carriers = in_silver.filter_map(|(draft, checked)| Some((&draft.model, checked.flow.as_ref()?))).collect_vec();
    let personal = rules::personal_columns(sources, drafts.iter().map(|draft| &draft.model), &carriers);
    for (draft, checked) in drafts.iter_mut().zip(checked) {
        rules::inherit_marks(&mut draft.model, &personal);
        let levels = Levels { manifest: draft.manifest.rules, project };
        let exposures = checked.flow.iter().flat_map(|flow| rules::exposures(draft, flow, &personal));
        let findings = rules::placement(draft, &checked.reads).into_iter().chain(checked.findings.clone());
        findings.chain(exposures).for_each(|finding| levels.report(finding, found));
    }
}

/// Does the work for all items at once, giving each its own list of diagnostics.
fn each<I: IntoParallelIterator, T: Send>(
    items: I,
    found: &mut Vec<Diagnostic>,
    work: impl Fn(I::Item, &mut Vec<Diagnostic>) -> T + Sync,
) -> Vec<T> {
    let run = |item| {
        let mut found = Vec::new();
        (work(item, &mut found), found)
    };
    let (results, findings): (Vec<T>, Vec<Vec<Diagnostic>>) = items.into_par_iter().map(run).unzip();
    found.extend(findings.into_iter().flatten());
    results
}

/// The manifests of each kind, in order of name.
#[derive(Default)]
struct Paths {
    sources: Vec<String>,
    models: Vec<(Layer, String)>,
    consumers: Vec<String>,
}

impl Paths {
    fn of(files: &dyn ProjectFiles, found: &mut Vec<Diagnostic>) -> Self {
        let is_hidden = |path: &str| path.split('/').any(|part| part.starts_with('.'));
        let manifests =
            files.paths().into_iter().filter(|path| path.to_lowercase().ends_with(".toml") && !is_hidden(path));
        let (mut paths, mut taken) = (Self::default(), HashMap::new());
        for path in manifests.sorted_by_cached_key(|path| (stem(path).to_lowercase(), path.clone())) {
            let (folder, layer) = match path.split_once('/') {
                Some((folder @ ("sources" | "silver"), _)) => (folder, Some(Layer::Silver)),
                Some((folder @ "gold", _)) => (folder, Some(Layer::Gold)),
                Some((folder @ "consumers", _)) => (folder, None),
                _ => continue,
            };
            if let Some(first) = taken.insert((layer, stem(&path).to_lowercase()), path.clone()) {
                let twice =
                    Diagnostic::of_file(Code::DuplicateName, &path, format!("{first} and {path} have one name"));
                found.push(twice.help("subfolders and letter case do not tell names apart: rename one file"));
                continue;
            }
            match layer {
                Some(_) if folder == "sources" => paths.sources.push(path),
                Some(layer) => paths.models.push((layer, path)),
                None => paths.consumers.push(path),
            }
        }
        paths
    }
}

fn order_of(drafts: &[ModelDraft], checked: &[Checked], found: &mut Vec<Diagnostic>) -> Option<Vec<usize>> {
    let needs = drafts.iter().zip(checked).map(|(draft, checked)| {
        let read = checked.reads.iter().filter_map(check::table_of);
        (&draft.model.table, read.chain(draft.model.dependencies().cloned()).collect())
    });
    let report = |cycle: Vec<usize>| {
        let (first, next) = (&drafts[cycle[0]], &drafts[cycle[1 % cycle.len()]].model.table);
        let chain = cycle.iter().chain(&cycle[..1]).map(|index| &drafts[*index].model.table).join(" → ");
        let message = format!("these tables each need the next: {chain}");
        let read = checked[cycle[0]].reads.iter().find(|used| check::table_of(used).as_ref() == Some(next));
        let finding = match (read, &first.sql) {
            (Some(used), Some(sql)) => sql.error(Code::Cycle, Some(used.span.clone()), message),
            _ => {
                let mut columns = first.model.columns.iter();
                let column = columns.find(|column| column.references.as_ref().is_some_and(|to| to.table == *next));
                let at = first.document.root().get("schema").get(column.map_or("", |column| &column.name));
                at.get("references").error(Code::Cycle, message)
            }
        };
        finding.help("a table needs those it reads or `references`: move what they share into a `pre_` table")
    };
    order::order(&needs.collect_vec()).map_err(|cycles| found.extend(cycles.into_iter().map(report))).ok()
}
