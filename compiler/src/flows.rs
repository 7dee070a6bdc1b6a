//! Traces the models of a plan again, from the plan alone: it may be a deployed one, whose manifests are long gone.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use medal_plan::{Mapping, Model, Plan, TableName};
use rayon::prelude::*;

use crate::catalog::Catalog;
use crate::trace::{ColumnId, Flow, Trace};
use crate::{parallel, rules};

/// The flow of each wanted model, or why its mapping does not fit the plan's other tables.
pub fn flows(plan: &Plan, wanted: impl Fn(&Model) -> bool + Sync) -> HashMap<&TableName, Result<Flow, String>> {
    let models: Vec<&Model> = plan.models.iter().filter(|model| wanted(model)).collect();
    let catalog = Catalog::of(plan, &models.iter().flat_map(|model| model.dependencies()).collect());
    parallel::with_deep_stacks(|| models.par_iter().map(|model| (&model.table, flow(model, &catalog))).collect())
}

fn flow(model: &Model, catalog: &Catalog) -> Result<Flow, String> {
    let Mapping::Sql(sql) = &model.mapping else { return Ok(Flow::of_rows(model)) };
    let script = medal_sql::parse(sql).map_err(|error| error.message)?;
    let query = catalog
        .plan(model, &script)
        .map_err(|errors| errors.into_iter().map(|error| error.message).next().unwrap_or_default())?;
    let trace = Trace::of(&query.plan, catalog);
    let returned: HashMap<String, _> = query.names.iter().map(|name| name.to_lowercase()).zip(&trace.outputs).collect();
    let outputs = model.columns.iter().map(|column| {
        returned
            .get(&column.name.to_lowercase())
            .copied()
            .ok_or_else(|| format!("it does not return `{}`", column.name))
    });
    Ok(Flow::of(&trace, &outputs.collect::<Result<Vec<_>, _>>()?))
}

/// Each table and column that may hold personal data under any of these plans: those that one marks `pii`, and all
/// that show one of them. A plan that takes a mark away is thus no way to see the values.
pub fn personal_columns(plans: &[&Plan]) -> HashSet<(TableName, String)> {
    let flows = plans.iter().map(|plan| flows(plan, |_| true)).collect_vec();
    let models = plans.iter().zip(&flows).flat_map(|(plan, flows)| {
        plan.models.iter().map(|model| (model, flows.get(&model.table).and_then(|flow| flow.as_ref().ok())))
    });
    let traced = models.clone().filter_map(|(model, flow)| Some((model, flow?))).collect_vec();
    let sources = plans.iter().flat_map(|plan| &plan.sources);
    let personal = rules::personal_columns(sources, models.clone().map(|(model, _)| model), &traced);
    let untraced = models.filter(|(_, flow)| flow.is_none());
    let unknown =
        untraced.flat_map(|(model, _)| model.columns.iter().map(|column| ColumnId::new(&model.table, &column.name)));
    personal.into_iter().chain(unknown).map(|id| (id.table, id.column)).collect()
}
