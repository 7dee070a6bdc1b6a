//! Chooses how each model is kept up to date. It costs more than all the checks, so it is done only where it is needed.

use std::collections::HashMap;

use medal_plan::{Mapping, Model, Plan, Refresh, TableName};
use rayon::prelude::*;

use crate::catalog::Catalog;
use crate::parallel;

/// The strategy of each wanted model that is made by SQL.
pub fn strategies(plan: &Plan, wanted: impl Fn(&Model) -> bool) -> HashMap<TableName, Refresh> {
    let models: Vec<&Model> = plan.models.iter().filter(|model| wanted(model)).collect();
    let catalog = Catalog::of(plan, &models.iter().flat_map(|model| model.dependencies()).collect());
    let chosen = models.par_iter().filter_map(|model| Some((model.table.clone(), strategy(model, &catalog)?)));
    parallel::with_deep_stacks(|| chosen.collect())
}

fn strategy(model: &Model, catalog: &Catalog) -> Option<Refresh> {
    let Mapping::Sql(sql) = &model.mapping else { return None };
    let query = catalog.plan(model, &medal_sql::parse(sql).ok()?).ok()?;
    let facts = |name: &TableName| catalog.get(name).map(|table| table.facts.clone()).unwrap_or_default();
    Some(medal_incremental::Mapping::analyse(model, &query, &facts).ok()?.refresh(model))
}
