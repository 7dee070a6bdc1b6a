//! A lake, and the plan that a new one is compared with there.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use medal_compiler::Diff;
use medal_plan::{Layer, Plan, TableName};
use medal_runtime::Lake;
use miette::{IntoDiagnostic, miette};

use super::report::Cost;
use super::saved::Basis;
use crate::load::{self, Writing};
use crate::{Global, project};

pub struct Deployment {
    pub lake: Lake,
    pub basis: Basis,
    /// The lake's own plan. Until it has one, that of its upstream, whose tables it reads.
    pub deployed: Plan,
}

impl Deployment {
    pub async fn open(global: &Global, writing: &Writing) -> miette::Result<Self> {
        let lake = load::open(global, writing).await?;
        let own = lake.deployed_plan().await.into_diagnostic()?;
        if lake.upstream().is_some_and(|upstream| upstream.id().is_none()) {
            let help = "deploy it first, with `medal apply --env` and its name";
            return Err(miette!(help = help, "the upstream environment has no lake yet"));
        }
        let basis = Basis {
            lake: lake.id().map(str::to_owned),
            location: project::site(global)?.lake,
            deployed: lake.plan_id().map(str::to_owned),
        };
        let deployed = match (own, lake.upstream()) {
            (None, Some(upstream)) => upstream.deployed_plan().await.into_diagnostic()?,
            (own, _) => own,
        };
        Ok(Self { lake, basis, deployed: deployed.unwrap_or_else(|| Plan::empty("")) })
    }

    /// The plan with only the selected tables' changes, and those tables. No selector selects all.
    pub fn narrow(&self, wanted: Plan, selectors: &[String]) -> miette::Result<(Plan, Option<BTreeSet<TableName>>)> {
        if selectors.is_empty() {
            return Ok((wanted, None));
        }
        let selected = medal_compiler::select_in_any(&[&wanted, &self.deployed], selectors)?;
        Ok((medal_compiler::partial_plan(&self.deployed, &wanted, &selected)?, Some(selected)))
    }

    /// For each table that is built, the rows that it reads and replaces. Unknown where it reads a table that is new.
    pub async fn costs(&self, plan: &Plan, diff: &Diff) -> BTreeMap<TableName, Cost> {
        let models: HashMap<_, _> = plan.models.iter().map(|model| (&model.table, model)).collect();
        let inputs = |table: &TableName| match (models.get(table), table.layer) {
            (Some(model), _) => model.inputs.iter().map(|input| input.table.clone()).collect(),
            (None, Layer::Bronze) => vec![table.clone(), TableName::new(Layer::Quarantine, &table.name)],
            (None, _) => vec![TableName::new(Layer::Bronze, &table.name)],
        };
        let tables = diff.built().flat_map(|table| inputs(table).into_iter().chain([table.clone()]));
        let rows = self.lake.row_counts(tables.collect()).await;
        let cost = |table: &TableName| {
            let rows_read = inputs(table).iter().map(|input| rows.get(input)).sum::<Option<usize>>()?;
            Some((table.clone(), Cost { rows_read, rows_replaced: rows.get(table).copied().unwrap_or(0) }))
        };
        diff.built().filter_map(cost).collect()
    }

    pub fn diff(&self, plan: &Plan) -> Diff {
        let mut diff = medal_compiler::diff(&self.deployed, plan);
        // A table that is only read upstream loses nothing, whatever becomes of it here.
        diff.changes.iter_mut().for_each(|change| change.destructive &= self.lake.holds(&change.table));
        diff
    }
}
