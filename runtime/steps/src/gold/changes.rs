//! Gathers the rows that have changed, since a model's cursor, in the tables that it reads and references.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::prelude::lit;
use itertools::Itertools;
use medal_common::time::{END, Micros, literal};
use medal_common::{Cursor, Error, Result};
use medal_incremental::{TableRead, Tables};
use medal_plan::{TableName, system};
use medal_table::{ChangedRows, Difference, Digest, Snapshot, column, column_of, conform, memory_plan, widen};

use super::choose::Reason;
use super::evaluate::with_ends;
use super::models::Gold;
use super::recipe::Recipe;

pub(super) type Differences = BTreeMap<TableName, Difference>;

/// The rows that changed in the tables which a mapping reads, and in those that it references.
#[derive(Default)]
pub(super) struct Changes {
    pub rows: Tables,
    /// The same rows, for the tables of which they are the whole difference between then and now.
    pub exact: BTreeMap<TableName, ChangedRows>,
    /// Conditions that find the stored rows which have to be linked again.
    pub stale_links: Vec<datafusion::prelude::Expr>,
    /// Why the rows cannot be followed one by one.
    pub too_many: Option<Reason>,
}

impl Gold {
    /// How each input differs from the revision that `old` reflects, where that can matter to the model. The inner error
    /// is an input whose changes are no longer known.
    pub(super) async fn differences(
        &self,
        recipe: &Recipe,
        old: &Cursor,
        new: &Cursor,
    ) -> Result<Result<Differences, TableName>> {
        let mut differences = Differences::new();
        for (table, _) in new.inputs.iter().filter(|(table, revision)| old.inputs.get(table) != Some(revision)) {
            let difference = match old.inputs.get(table) {
                Some(revision) => self.context.tables.changes_since(table, revision, &recipe.model.table).await?,
                None => None,
            };
            let Some(difference) = difference else { return Ok(Err(table.clone())) };
            let is_used = |name: &String| {
                recipe.mapping.reads.get(table).is_some_and(|read| read.columns.contains(&name.to_lowercase()))
                    || recipe.links.iter().any(|link| link.target.table == *table && link.target.column == *name)
            };
            if difference.only_columns.as_ref().is_none_or(|columns| columns.iter().any(is_used)) {
                differences.insert(table.clone(), difference);
            }
        }
        Ok(Ok(differences))
    }

    /// With `net`, a row that came and went, or changed in no column that is read, is no change.
    pub(super) async fn changes(
        &self,
        recipe: &Recipe,
        differences: &Differences,
        then: Micros,
        net: bool,
    ) -> Result<Changes> {
        let mut changes = Changes::default();
        let is_untouched = |difference: &Difference, reads: &dyn Fn(&String) -> bool| {
            difference.only_columns.as_ref().is_some_and(|columns| !columns.iter().any(reads))
        };
        for (table, read) in &recipe.mapping.reads {
            let has_clock = self.context.catalog.source(table).is_some_and(|source| source.dates_own_versions());
            let mut rows = Vec::new();
            match differences
                .get(table)
                .filter(|difference| !is_untouched(difference, &|name| read.columns.contains(&name.to_lowercase())))
            {
                None => {}
                Some(Difference { rows: None, .. }) => changes.too_many = Some(Reason::TooMuchChanged(table.clone())),
                Some(Difference { rows: Some(changed), .. }) if net && !has_clock => {
                    let [old, new] = net_change(changed, read)?;
                    rows.extend([old.clone(), new.clone()]);
                    changes.exact.insert(table.clone(), ChangedRows { old, new });
                }
                Some(Difference { rows: Some(changed), .. }) => rows.extend([changed.old.clone(), changed.new.clone()]),
            }
            if has_clock && then < self.now {
                let passed = |name| column(name).gt(literal(then)).and(column(name).lt_eq(literal(self.now)));
                let due = self
                    .context
                    .tables
                    .current(table)
                    .await?
                    .scan()?
                    .filter(passed(system::VALID_FROM).or(passed(system::VALID_TO)))?;
                match self.engine.collect_if_few(&due.build()?).await? {
                    Some(due) => rows.push(due),
                    None => changes.too_many = Some(Reason::TooMuchDue(table.clone())),
                }
            }
            if let Some(schema) = rows.iter().find(|rows| rows.num_rows() > 0).map(RecordBatch::schema) {
                let rows: Vec<RecordBatch> = rows.iter().map(|rows| conform(rows, &schema)).try_collect()?;
                let mut rows = memory_plan(concat_batches(&schema, &rows)?)?;
                if read.versioned && !changes.exact.contains_key(table) {
                    // Each of these versions was open at some time, whatever its stored end.
                    rows =
                        with_ends(rows.clone(), literal(END), lit(true), [])?.union(widen(rows, &schema)?.build()?)?;
                }
                changes.rows.insert(table.clone(), rows.build()?);
            }
        }
        for link in &recipe.links {
            match differences
                .get(&link.target.table)
                .filter(|difference| !is_untouched(difference, &|name| *name == link.target.column))
            {
                None => {}
                Some(Difference { rows: None, .. }) => {
                    changes.too_many = Some(Reason::TooMuchChanged(link.target.table.clone()))
                }
                Some(Difference { rows: Some(changed), .. }) => changes.stale_links.extend(link.stale_rows(changed)?),
            }
        }
        Ok(changes)
    }

    pub(super) async fn must_relink(&self, recipe: &Recipe, differences: &Differences) -> Result<bool> {
        let referenced =
            differences.iter().filter(|(table, _)| recipe.links.iter().any(|link| link.target.table == **table));
        let changes = self
            .changes(
                recipe,
                &referenced.map(|(table, difference)| (table.clone(), difference.clone())).collect(),
                self.now,
                true,
            )
            .await?;
        Ok(changes.too_many.is_some() || self.has_stale_links(recipe, &changes).await?)
    }

    pub(super) async fn has_stale_links(&self, recipe: &Recipe, changes: &Changes) -> Result<bool> {
        for condition in &changes.stale_links {
            let stale = self.stored(recipe).await?.scan()?.filter(condition.clone())?.limit(0, Some(1))?;
            if self.engine.collect(&stale.build()?).await?.num_rows() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn stored(&self, recipe: &Recipe) -> Result<Snapshot> {
        Ok(self.context.tables.published(&recipe.model.table).await?.with_schema(Arc::clone(&recipe.stored)))
    }
}

/// The old and new rows that a mapping can tell apart.
fn net_change(changed: &ChangedRows, read: &TableRead) -> Result<[RecordBatch; 2]> {
    let seen = |rows: &RecordBatch| match read.active_only {
        true => Ok::<_, Error>(filter_record_batch(rows, column_of(rows, system::IS_ACTIVE)?.as_boolean())?),
        false => Ok(rows.clone()),
    };
    let (old, new) = (seen(&changed.old)?, seen(&changed.new)?);
    let names = new
        .schema_ref()
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .filter(|name| read.columns.contains(&name.to_lowercase()))
        .collect_vec();
    if names.is_empty() {
        return Ok([old, new]);
    }
    let digest = Digest::new(&[], &names);
    let comparison = digest.of_rows([&old])?.compare(digest.of_rows([&new])?);
    Ok([comparison.among(&old)?, comparison.among(&new)?])
}
