//! Evaluates models.
//!
//! ```text
//! work ─▶ evaluate ─▶ screen ─▶ history ─▶ link ─▶ output
//! ```
//!
//! [`work`] finds the least that has to be done. Whatever that is, the rows are those of a full evaluation.

mod compare;
mod cursor;
mod evaluate;
mod history;
mod link;
mod moments;
mod output;
mod part;
mod ranges;
mod recipe;
mod refresh;
mod remote;
mod screen;
mod warnings;
mod work;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use medal_plan::{Model, TableName};
use medal_sql::Rules;
use parking_lot::Mutex;

pub(crate) use compare::CompareJob;
pub(crate) use evaluate::silver_at;
pub(crate) use recipe::Recipe;
pub(crate) use remote::ModelJob;

use crate::Result;
use crate::engine::Engine;
use crate::run::Run;
use crate::time::{Micros, START};

/// What all of a run's models share.
pub(crate) struct Gold {
    run: Arc<Run>,
    engine: Engine,
    /// The times of each silver table's accepted loads, and those at which they are complete.
    loads: BTreeMap<TableName, BTreeSet<Micros>>,
    /// The latest of them.
    now: Micros,
    recipes: Mutex<HashMap<TableName, Arc<Recipe>>>,
}

impl Gold {
    pub fn new(run: &Arc<Run>, loads: BTreeMap<TableName, BTreeSet<Micros>>) -> Arc<Self> {
        let now = loads.values().filter_map(BTreeSet::last).max().copied().unwrap_or(START);
        let engine = &run.lake.engine;
        let engine = if run.request.second_opinion { engine.with_rules(Rules::Essential) } else { engine.clone() };
        Arc::new(Self { run: Arc::clone(run), engine, loads, now, recipes: Mutex::default() })
    }

    fn recipe(&self, model: &Arc<Model>) -> Result<Arc<Recipe>> {
        if let Some(recipe) = self.recipes.lock().get(&model.table) {
            return Ok(Arc::clone(recipe));
        }
        let recipe = Arc::new(Recipe::new(&self.engine, &self.run.catalog, model)?);
        self.recipes.lock().insert(model.table.clone(), Arc::clone(&recipe));
        Ok(recipe)
    }
}
