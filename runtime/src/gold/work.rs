//! Finds the least work that brings a model from its cursor to the present.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::lit;
use itertools::Itertools;
use medal_incremental::{TableRead, Tables, bind};
use medal_plan::{Strategy, TableName, Write, system};

use super::cursor::digest_of_loads;
use super::evaluate::{Past, silver_timeline, with_ends};
use super::moments::{Ancestry, snapshot_times};
use super::{Gold, Recipe};
use crate::Result;
use crate::engine::{column, columns};
use crate::lake::Cursor;
use crate::table::{ChangedRows, Difference, Digest, KeySet, Snapshot, column_of, conform, memory_plan, widen};
use crate::time::{END, EVER, Micros, literal};

pub(super) enum Work {
    Nothing,
    /// Only these slices; and for a table with a memory, only the moments after `after`.
    Slices {
        slices: Arc<KeySet>,
        after: Micros,
        /// The one table that changed, where its changed rows are enough to give the slices' new totals.
        adding: Option<(TableName, ChangedRows)>,
    },
    /// Every key, for the moments after `after`.
    Moments {
        after: Micros,
        why: String,
    },
    /// A snapshot's periods from this time on. The earlier ones may have to be linked again.
    Periods {
        from: Micros,
        relink: bool,
    },
    Everything {
        why: String,
    },
}

fn everything(why: impl Into<String>) -> Result<Work> {
    Ok(Work::Everything { why: why.into() })
}

/// The rows that changed in the tables which a mapping reads, and in those that it references.
#[derive(Default)]
struct Changes {
    rows: Tables,
    /// The same rows, for the tables of which they are the whole difference between then and now.
    exact: BTreeMap<TableName, ChangedRows>,
    /// Conditions that find the stored rows which have to be linked again.
    stale_links: Vec<datafusion::prelude::Expr>,
    /// Why the rows cannot be followed one by one.
    too_many: Option<String>,
}

impl Gold {
    pub(super) async fn work(
        &self,
        recipe: &Recipe,
        old: &Cursor,
        new: &Cursor,
        ancestry: Option<&Ancestry>,
    ) -> Result<Work> {
        let then = old.now.unwrap_or(EVER);
        if old.fingerprint != new.fingerprint || old.layout != new.layout {
            return everything("its definition changed");
        } else if new.now < old.now {
            return everything("the latest load was withdrawn");
        } else if recipe.drops_linked_rows() && (old.now, &old.inputs, &old.loads) != (new.now, &new.inputs, &new.loads)
        {
            return everything("a `drop` expectation reads a `references` column, so rows that it dropped may be due");
        }
        let mut differences = BTreeMap::new();
        for (table, _) in new.inputs.iter().filter(|(table, revision)| old.inputs.get(table) != Some(revision)) {
            let Some(difference) =
                old.inputs.get(table).and_then(|revision| self.run.difference_since(table, revision))
            else {
                return everything(format!("{table} changed while this table waited"));
            };
            differences.insert(table.clone(), difference);
        }
        let Some(ancestry) = ancestry else {
            if recipe.mapping.reads_time && new.now != old.now {
                return everything(&recipe.model.refresh.reason);
            }
            let changes = self.changes(recipe, &differences, then, true).await?;
            return self.by_slices(recipe, changes, then, false, |why| Work::Everything { why }).await;
        };

        let of_sources = differences.iter().filter(|(table, _)| self.run.catalog.source(table).is_some());
        let matters = |table: &TableName| ancestry.tables.contains(table) || ancestry.clocks.contains(table);
        let since = of_sources.filter(|(table, _)| matters(table)).map(|(_, difference)| difference.since).min();
        let reads_models = recipe.mapping.reads.keys().any(|table| self.run.catalog.model(table).is_some());
        let same_loads = old.loads == Some(digest_of_loads(ancestry, then));
        if !recipe.remembers() {
            let remembers = |table| {
                self.run
                    .catalog
                    .model(table)
                    .is_some_and(|model| matches!(model.write, Write::Insert | Write::Type2 { .. }))
            };
            if !same_loads && ancestry.tables.iter().any(remembers) {
                return everything("a load came late");
            }
            let from = since.unwrap_or(Micros::MAX).min(then + 1);
            let relink = self.must_relink(recipe, &differences).await?;
            let is_due = relink || !snapshot_times(&recipe.model.write, from, self.now).is_empty();
            return Ok(if is_due { Work::Periods { from, relink } } else { Work::Nothing });
        }
        if since.is_some_and(|since| since <= then) || !same_loads {
            let first_load =
                |cursor: &Cursor| cursor.loads.as_ref().and_then(|loads| Some(loads.split_once(':')?.0.to_owned()));
            if ancestry.follows_time
                || reads_models
                || first_load(old) != first_load(new)
                || !recipe.mapping.reads.values().all(|read| read.active_only)
            {
                return everything("its past was repaired");
            }
            let changes = self.changes(recipe, &differences, then, false).await?;
            return self.by_slices(recipe, changes, EVER, true, |why| Work::Everything { why }).await;
        }
        let moments = self.moments(ancestry, then, self.now).await?.len();
        let mut changes = self.changes(recipe, &differences, then, moments < 2).await?;
        if moments == 0 && !changes.rows.is_empty() && since.is_none() {
            return everything("a table that it reads was rebuilt");
        } else if moments > 0 && recipe.mapping.reads_time {
            changes.too_many = Some(recipe.model.refresh.reason.clone());
        } else if moments > 1 && reads_models && (since.is_some() || ancestry.follows_time) {
            changes.too_many =
                Some("gold inputs tell only how they ended, and there are several new moments".to_owned());
        }
        self.by_slices(recipe, changes, then, false, |why| Work::Moments { after: then, why }).await
    }

    /// With `net`, a row that came and went, or changed in no column that is read, is no change.
    async fn changes(
        &self,
        recipe: &Recipe,
        differences: &BTreeMap<TableName, Difference>,
        then: Micros,
        net: bool,
    ) -> Result<Changes> {
        let mut changes = Changes::default();
        let is_untouched = |difference: &Difference, reads: &dyn Fn(&String) -> bool| {
            difference.only_columns.as_ref().is_some_and(|columns| !columns.iter().any(reads))
        };
        for (table, read) in &recipe.mapping.reads {
            let has_clock = self.run.catalog.source(table).is_some_and(|source| source.dates_own_versions());
            let mut rows = Vec::new();
            match differences
                .get(table)
                .filter(|difference| !is_untouched(difference, &|name| read.columns.contains(&name.to_lowercase())))
            {
                None => {}
                Some(Difference { rows: None, .. }) => changes.too_many = Some(format!("too much of {table} changed")),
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
                    .run
                    .current(table)
                    .await?
                    .scan()?
                    .filter(passed(system::VALID_FROM).or(passed(system::VALID_TO)))?;
                match self.engine.collect_if_few(&due.build()?).await? {
                    Some(due) => rows.push(due),
                    None => changes.too_many = Some(format!("too much of {table} came due")),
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
                    changes.too_many = Some(format!("too much of {} changed", link.target.table))
                }
                Some(Difference { rows: Some(changed), .. }) => changes.stale_links.extend(link.stale_rows(changed)?),
            }
        }
        Ok(changes)
    }

    async fn must_relink(&self, recipe: &Recipe, differences: &BTreeMap<TableName, Difference>) -> Result<bool> {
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

    async fn has_stale_links(&self, recipe: &Recipe, changes: &Changes) -> Result<bool> {
        for condition in &changes.stale_links {
            let stale = self.stored(recipe).await?.scan()?.filter(condition.clone())?.limit(0, Some(1))?;
            if self.engine.collect(&stale.build()?).await?.num_rows() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn stored(&self, recipe: &Recipe) -> Result<Snapshot> {
        Ok(self.run.lake.snapshot(&recipe.model.table).await?.with_schema(Arc::clone(&recipe.stored)))
    }

    /// `over_all_time` where the changes may touch a slice at any moment, and not only since the cursor.
    async fn by_slices(
        &self,
        recipe: &Recipe,
        mut changes: Changes,
        after: Micros,
        over_all_time: bool,
        otherwise: impl Fn(String) -> Work,
    ) -> Result<Work> {
        if let Some(why) = changes.too_many {
            return Ok(otherwise(why));
        } else if changes.rows.is_empty() && !self.has_stale_links(recipe, &changes).await? {
            return Ok(Work::Nothing);
        } else if recipe.model.refresh.strategy != Strategy::ByKey
            || recipe.mapping.refresh(&recipe.model).strategy != Strategy::ByKey
        {
            return Ok(otherwise(recipe.model.refresh.reason.clone()));
        }
        let (mapping, changed) = (&recipe.mapping, &changes.rows);
        let affected = if over_all_time { mapping.affected_at_any_time(changed) } else { mapping.affected(changed) };
        let Some(affected) = affected? else {
            return Ok(otherwise(format!("a change in {} can touch any row", changes.rows.keys().join(" or "))));
        };
        let mut tables = self.tables_at(&recipe.mapping, self.now, &mut Past::default()).await?;
        if over_all_time {
            for (table, rows) in &mut tables {
                *rows = silver_timeline(&self.run.current(table).await?, EVER)?;
            }
        }
        let stored = self.stored(recipe).await?;
        let mut plans: Vec<LogicalPlan> = affected.into_iter().map(|plan| bind(plan, &tables)).try_collect()?;
        for condition in changes.stale_links {
            plans.push(stored.scan()?.filter(condition)?.project(columns(recipe.slice_columns()))?.build()?);
        }
        let Some(slices) = self.distinct_values(plans).await else {
            return Ok(otherwise("its changes could not be traced to few keys".to_owned()));
        };
        let only_table = changes.rows.keys().exactly_one().ok().filter(|table| recipe.mapping.adds_up(table));
        let adding = only_table.and_then(|table| changes.exact.remove_entry(table));
        Ok(match slices.len() {
            0 => Work::Nothing,
            count if adding.is_none() && count > FEW_SLICES && count > stored.rows() / 2 => {
                otherwise("most of its rows are touched".to_owned())
            }
            _ => Work::Slices { slices, after, adding },
        })
    }

    /// `None` also where a plan fails, as it may on a changed row that the mapping would have filtered out.
    async fn distinct_values(&self, plans: Vec<LogicalPlan>) -> Option<Arc<KeySet>> {
        let mut parts = Vec::new();
        for plan in plans {
            parts.push(self.engine.collect_if_few(&LogicalPlanBuilder::from(plan).build().ok()?).await.ok()??);
        }
        let values = |place| {
            datafusion::arrow::compute::concat(&parts.iter().map(|part| part.column(place).as_ref()).collect_vec()).ok()
        };
        KeySet::new((0..parts.first()?.num_columns()).map(values).collect::<Option<_>>()?).ok()
    }
}

/// So few slices cost little however small the table is, and keep its change small for the tables downstream.
const FEW_SLICES: usize = 16;

/// The old and new rows that a mapping can tell apart.
fn net_change(changed: &ChangedRows, read: &TableRead) -> Result<[RecordBatch; 2]> {
    let seen = |rows: &RecordBatch| match read.active_only {
        true => Ok::<_, crate::Error>(filter_record_batch(rows, column_of(rows, system::IS_ACTIVE)?.as_boolean())?),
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
