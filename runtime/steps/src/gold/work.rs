//! Finds the least work that brings a model from its cursor to the present.

use std::sync::Arc;

use datafusion::arrow::compute::concat;
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;
use medal_common::time::{EVER, Micros};
use medal_common::{Cursor, Result};
use medal_incremental::bind;
use medal_plan::{Strategy, TableName, Write};
use medal_table::{ChangedRows, KeySet, columns};

use super::changes::{Changes, Differences};
use super::choose::{Approach, Found, Keeps, News, Reach, Reason, Shape, are_few, choose, invalidated, obstacle};
use super::cursor::digest_of_loads;
use super::evaluate::{Past, silver_timeline};
use super::models::Gold;
use super::moments::{Ancestry, snapshot_times};
use super::recipe::Recipe;

pub(super) enum Work {
    Nothing,
    /// Only these slices; and for a table that keeps history, only the moments after `after`.
    Slices {
        slices: Arc<KeySet>,
        after: Micros,
        /// The one table that changed, where its changed rows are enough to give the slices' new totals.
        adding: Option<(TableName, ChangedRows)>,
    },
    /// Every key, for the moments after `after`.
    Moments {
        after: Micros,
        why: Reason,
    },
    /// A snapshot's periods from this time on. The earlier ones may have to be linked again.
    Periods {
        from: Micros,
        relink: bool,
    },
    Everything(Reason),
}

impl Gold {
    pub(super) async fn work(
        &self,
        recipe: &Recipe,
        old: &Cursor,
        new: &Cursor,
        ancestry: Option<&Ancestry>,
    ) -> Result<Work> {
        if let Some(why) = invalidated(old, new) {
            return Ok(Work::Everything(why));
        }
        let differences = match self.differences(recipe, old, new).await? {
            Ok(differences) => differences,
            Err(table) => return Ok(Work::Everything(Reason::ChangesLost(table))),
        };
        let (shape, news) =
            (self.shape(recipe, ancestry), self.news(recipe, [old, new], ancestry, &differences).await?);
        let reach = match choose(&shape, &news) {
            Approach::Everything(why) => return Ok(Work::Everything(why)),
            Approach::Periods { from } => {
                let relink = self.must_relink(recipe, &differences).await?;
                let is_due = relink || !snapshot_times(&recipe.model.write, from, self.now).is_empty();
                return Ok(if is_due { Work::Periods { from, relink } } else { Work::Nothing });
            }
            Approach::Follow(reach) => reach,
        };
        let changes = self.changes(recipe, &differences, news.then, reach.is_net(&news)).await?;
        let found = Found { any_rows: !changes.rows.is_empty(), too_many: changes.too_many.clone() };
        let why = match obstacle(&shape, &news, reach, found) {
            Some(why) => why,
            None if changes.rows.is_empty() && !self.has_stale_links(recipe, &changes).await? => {
                return Ok(Work::Nothing);
            }
            None if !shape.can_slice => Reason::Given(shape.strategy),
            None => {
                let after = if reach == Reach::AllOfHistory { EVER } else { news.then };
                match self.slices(recipe, changes, reach, after).await? {
                    Ok(work) => return Ok(work),
                    Err(why) => why,
                }
            }
        };
        Ok(if reach.keeps_past(&why) { Work::Moments { after: news.then, why } } else { Work::Everything(why) })
    }

    fn shape(&self, recipe: &Recipe, ancestry: Option<&Ancestry>) -> Shape {
        let (catalog, model, mapping) = (&self.context.catalog, &recipe.model, &recipe.mapping);
        let mut ancestors =
            ancestry.iter().flat_map(|ancestry| &ancestry.tables).filter_map(|table| catalog.model(table));
        Shape {
            keeps: match model.write {
                Write::Upsert | Write::TruncateInsert => Keeps::Nothing,
                Write::Insert | Write::Type2 { .. } => Keeps::Keys,
                Write::Snapshot { .. } => Keeps::Periods,
            },
            can_slice: model.refresh.strategy == Strategy::ByKey && mapping.refresh(model).strategy == Strategy::ByKey,
            strategy: model.refresh.reason.clone(),
            reads_time: mapping.reads_time,
            follows_time: ancestry.is_some_and(|ancestry| ancestry.follows_time),
            reads_models: mapping.reads.keys().any(|table| catalog.model(table).is_some()),
            reads_closed_versions: !mapping.reads.values().all(|read| read.active_only),
            has_ancestor_with_key_history: ancestors.any(|ancestor| ancestor.keeps_key_history()),
            drops_linked_rows: recipe.drops_linked_rows(),
        }
    }

    async fn news(
        &self,
        recipe: &Recipe,
        [old, new]: [&Cursor; 2],
        ancestry: Option<&Ancestry>,
        differences: &Differences,
    ) -> Result<News> {
        let then = old.now.unwrap_or(EVER);
        let news =
            News { then, time_moved: new.now != old.now, inputs_differ: !differences.is_empty(), ..News::default() };
        let Some(ancestry) = ancestry else { return Ok(news) };
        let matters = |table: &TableName| {
            self.context.catalog.source(table).is_some()
                && (ancestry.tables.contains(table) || ancestry.clocks.contains(table))
        };
        let first_load = |cursor: &Cursor| Some(cursor.loads.as_ref()?.split_once(':')?.0.to_owned());
        let moments =
            if recipe.model.keeps_key_history() { self.moments(ancestry, then, self.now).await?.len() } else { 0 };
        Ok(News {
            since: differences.iter().filter(|(table, _)| matters(table)).map(|(_, difference)| difference.since).min(),
            past_loads_differ: old.loads != Some(digest_of_loads(ancestry, then)),
            first_load_differs: first_load(old) != first_load(new),
            moments,
            ..news
        })
    }

    /// The slices that the changes touch. The inner error is why they are not worth replacing alone.
    async fn slices(
        &self,
        recipe: &Recipe,
        mut changes: Changes,
        reach: Reach,
        after: Micros,
    ) -> Result<Result<Work, Reason>> {
        let (mapping, changed, is_repair) = (&recipe.mapping, &changes.rows, reach == Reach::AllOfHistory);
        let affected = if is_repair { mapping.affected_at_any_time(changed) } else { mapping.affected(changed) };
        let Some(affected) = affected? else { return Ok(Err(Reason::ReachesAnyRow(changed.keys().join(" or ")))) };
        let mut tables = self.tables_at(mapping, self.now, &mut Past::default()).await?;
        if is_repair {
            for (table, rows) in &mut tables {
                *rows = silver_timeline(&self.context.tables.current(table).await?, EVER)?;
            }
        }
        let stored = self.stored(recipe).await?;
        let mut plans: Vec<LogicalPlan> = affected.into_iter().map(|plan| bind(plan, &tables)).try_collect()?;
        for condition in changes.stale_links {
            plans.push(stored.scan()?.filter(condition)?.project(columns(recipe.slice_columns()))?.build()?);
        }
        let mut parts = Vec::new();
        for plan in plans {
            let Some(part) = self.engine.collect_if_few(&plan).await? else { return Ok(Err(Reason::TooManySlices)) };
            parts.push(part);
        }
        let Some(first) = parts.first() else { return Ok(Err(Reason::TooManySlices)) };
        let values = |index| concat(&parts.iter().map(|part| part.column(index).as_ref()).collect_vec());
        let slices = KeySet::new((0..first.num_columns()).map(values).try_collect()?)?;
        let only_table = changes.rows.keys().exactly_one().ok().filter(|table| mapping.adds_up(table));
        let adding = only_table.and_then(|table| changes.exact.remove_entry(table));
        Ok(match slices.len() {
            0 => Ok(Work::Nothing),
            count if adding.is_none() && !are_few(count, stored.rows()) => Err(Reason::MostRowsTouched),
            _ => Ok(Work::Slices { slices, after, adding }),
        })
    }
}
