//! Holds a deployment to what its review said, so that `apply` rebuilds the tables that `plan` named and no others.
//!
//! The compiler traces an edit column by column, where a cursor can only tell that some ancestor's definition differs.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use medal_common::{Cursor, Result};
use medal_lake::Lakehouse;
use medal_plan::{Impact, TableName};
use medal_steps::{Catalog, history_fingerprint};
use medal_table::{Digest, Engine, Snapshot, names_of};

#[derive(Default)]
pub(super) struct Review {
    /// `None` for a run that deploys nothing, or was not reviewed.
    impact: Option<Impact>,
    /// The cursors of the tables whose history an ancestor's edit does not reach, as the new plan spells them.
    pub carried_over: BTreeMap<TableName, Cursor>,
    /// Why each model that was not itself edited is rebuilt.
    pub reached: BTreeMap<TableName, String>,
}

impl Review {
    pub async fn of(lake: &Lakehouse, catalog: &Catalog, impact: Option<&Impact>) -> Result<Self> {
        let mut review = Self { impact: impact.cloned(), ..Self::default() };
        let Some(impact) = impact.filter(|impact| !impact.tables.is_empty()) else { return Ok(review) };
        let Some(before) = lake.deployed_plan().await?.map(Catalog::new) else { return Ok(review) };
        for model in catalog.models() {
            let table = &model.table;
            let Some((old, state)) = before.model(table).zip(lake.state(table)) else { continue };
            match impact.tables.get(table) {
                _ if old.fingerprint != model.fingerprint => {}
                Some(rebuild) => {
                    review.reached.insert(table.clone(), format!("{} changed", rebuild.because.iter().join(" and ")));
                }
                None if model.keeps_history() && state.cursor.fingerprint == history_fingerprint(&before, old) => {
                    let cursor = Cursor { fingerprint: history_fingerprint(catalog, model), ..state.cursor.clone() };
                    review.carried_over.insert(table.clone(), cursor);
                }
                None => {}
            }
        }
        Ok(review)
    }

    /// Whether the review found that no edit reaches the table.
    pub fn spares(&self, table: &TableName) -> bool {
        self.impact.as_ref().is_some_and(|impact| !impact.tables.contains_key(table))
    }

    /// For a table that is rebuilt with the same rows: the columns in which they may differ, in lower case.
    pub fn altered_columns(&self, table: &TableName) -> Option<&BTreeSet<String>> {
        self.impact.as_ref()?.tables.get(table)?.only_columns.as_ref()
    }
}

/// The columns of `after` that are new or `altered`, if the two states have the same rows in all the others. They do
/// not where new data came with the deployment.
pub(super) async fn only_differing_columns(
    engine: &Engine,
    before: &Snapshot,
    after: &Snapshot,
    altered: &BTreeSet<String>,
) -> Result<Option<BTreeSet<String>>> {
    if before.rows() != after.rows() {
        return Ok(None);
    }
    let (same, others): (Vec<String>, Vec<String>) = names_of(&after.visible_schema()).into_iter().partition(|name| {
        !altered.contains(&name.to_lowercase())
            && before.schema.field_with_name(name).ok() == after.schema.field_with_name(name).ok()
    });
    let digest = Digest::new(&[], &same);
    let (old, new) = tokio::try_join!(digest.of_table(engine, before), digest.of_table(engine, after))?;
    Ok((old.compare(new).differing_keys() == 0).then(|| others.into_iter().collect()))
}
