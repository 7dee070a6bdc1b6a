//! One model's step: does the work that was found, and tells how the table's rows differ.

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt};
use medal_common::time::{EVER, Micros, literal};
use medal_common::{Counts, Cursor, Error, Result, Warning};
use medal_plan::{Model, TableName, Write};
use medal_table::{
    Change, ChangedRows, DataFile, Difference, Digest, Engine, KeySet, Patch, Snapshot, bytes_of, column, columns,
    columns_of, conform, memory_plan, names_of,
};

use super::choose::Reason;
use super::evaluate::Past;
use super::history::{Replay, Rows};
use super::models::Gold;
use super::moments::{Ancestry, snapshot_times};
use super::output::{Target, Written};
use super::part::{Part, Treatment};
use super::ranges::rows_in;
use super::recipe::{Recipe, TAKEN};
use super::screen::Audit;
use super::work::Work;
use crate::compare::{compare, difference};
use crate::context::StagedTable;
use crate::report::StepReport;

struct Step<'a> {
    gold: &'a Gold,
    recipe: Arc<Recipe>,
    ancestry: Option<Ancestry>,
    /// The stored files have the hidden columns that the recipe expects, and nothing else has touched them.
    is_sound: bool,
}

struct Done {
    change: Change,
    counts: Counts,
    audit: Audit,
}

impl Gold {
    /// The report is `None` where the table was up to date.
    pub async fn refresh(self: Arc<Self>, model: Arc<Model>) -> Result<(StagedTable, Option<StepReport>)> {
        let (started, context) = (Instant::now(), &self.context);
        let (cursor, ancestry) = self.cursor(&model)?;
        let old = context.trusted_cursor(&model.table);
        if let Some(old) = old.filter(|old| **old == Cursor { layout: old.layout.clone(), ..cursor.clone() }) {
            return Ok((StagedTable { change: None, cursor: old.clone() }, None));
        }
        let recipe = self.recipe(&model)?;
        let cursor = Cursor { layout: recipe.layout(), ..cursor };
        let work = match old {
            Some(old) => self
                .work(&recipe, old, &cursor, ancestry.as_ref())
                .await
                .or_else(|error| fall_back(error).map(Work::Everything))?,
            None => Work::Everything(Reason::Given(
                context.why_derived_again(&model.table).unwrap_or_else(|| "it is new".to_owned()),
            )),
        };
        let is_judged = old.is_none_or(|old| old.warn_expectations == cursor.warn_expectations);
        if matches!(work, Work::Nothing) && is_judged {
            return Ok((StagedTable { change: None, cursor }, None));
        }
        context.progress.started(&model.table);
        let is_sound = old.is_some_and(|old| old.fingerprint == cursor.fingerprint && old.layout == cursor.layout);
        let step = Step { gold: &self, recipe, ancestry, is_sound };
        let (Done { change, counts, audit }, how, fell_back) = step.run(work).await?;
        let mut warnings = self.warnings(&step.recipe, step.ancestry.as_ref(), &change.after).await?;
        if let (Write::Snapshot { .. }, true, Some(then)) = (&model.write, is_sound, old.and_then(|old| old.now)) {
            warnings.extend(self.restated(then, &change, counts).await?);
        }
        let counts = Counts { read: audit.read, rejected: audit.dropped, ..counts };
        let mut report = StepReport { counts, how: Some(how), ..StepReport::new(&model.table) };
        fell_back.into_iter().chain(audit.warning()).chain(warnings).for_each(|warning| report.warn(warning));
        report.broken_expectations = audit.broken;
        if !is_judged {
            report.broken_expectations.extend(step.recipe.broken_in(&self.engine, &change.after).await?);
        }
        Ok((StagedTable { change: Some(change), cursor }, Some(context.finished(report, started))))
    }
}

/// Whatever stops a shortcut, a full evaluation either gives the rows or is the one to say what is wrong. It would only
/// ask more of a store that is failing.
fn fall_back(error: Error) -> Result<Reason> {
    match error {
        Error::Store(_) => Err(error),
        error => Ok(Reason::Failed(error.to_string())),
    }
}

impl Step<'_> {
    /// With how it was done, and a warning if that is not how it was meant to be.
    async fn run(&self, work: Work) -> Result<(Done, String, Option<Warning>)> {
        let why = match work {
            Work::Nothing => {
                let change = Change::new(self.gold.stored(&self.recipe).await?, None);
                let done = Done { change, counts: Counts::default(), audit: Audit::default() };
                return Ok((done, "unchanged: its `warn` expectations are tried on its rows".to_owned(), None));
            }
            Work::Everything(why) => why,
            Work::Moments { after, why } => {
                return Ok((self.whole_table(after).await?, format!("full, for new moments: {why}"), None));
            }
            Work::Periods { from, relink } => {
                return Ok((self.periods(from, relink).await?, "by period".to_owned(), None));
            }
            Work::Slices { slices, after, adding } => {
                let how = if adding.is_some() { ", from the changed rows alone" } else { "" };
                let how = format!("by key: {} of {}{how}", slices.len(), self.recipe.sliced_by());
                match self.by_key(&slices, after, adding).await {
                    Ok(Some(done)) => return Ok((done, how, None)),
                    Ok(None) => Reason::SlicesNotApart,
                    Err(error) => fall_back(error)?,
                }
            }
        };
        tracing::debug!(table = %self.recipe.model.table, %why, "evaluating in full");
        let done = if matches!(self.recipe.model.write, Write::Snapshot { .. }) {
            self.periods(EVER, false).await?
        } else {
            self.whole_table(EVER).await?
        };
        Ok((done, format!("full: {why}"), self.gold.fell_back(&self.recipe, why)))
    }

    async fn by_key(
        &self,
        slices: &Arc<KeySet>,
        after: Micros,
        adding: Option<(TableName, ChangedRows)>,
    ) -> Result<Option<Done>> {
        let rows = match adding {
            Some((table, changed)) => self.adjusted(slices, table, changed).await?,
            None => self.part(Some(slices), after).await?.stream(&self.gold.engine, &self.recipe).await?,
        };
        self.slices(slices, rows).await
    }

    async fn target(&self, rows: Option<&RecordBatch>) -> Result<Target> {
        let (gold, recipe) = (self.gold, &self.recipe);
        let members = gold.members(recipe, gold.now, rows, &mut Past::default()).await?;
        Ok(Target {
            engine: gold.engine.clone(),
            recipe: Arc::clone(recipe),
            folder: gold.context.tables.folder(&recipe.model.table),
            members,
            cluster: gold.context.executor(&recipe.model.table).cluster,
            is_past: false,
        })
    }

    /// The table's rows now, within `slices` if there are any. One that keeps history goes on from its stored rows at `after`.
    async fn part(&self, slices: Option<&Arc<KeySet>>, after: Micros) -> Result<Part> {
        let (gold, recipe, mut past) = (self.gold, &self.recipe, Past::default());
        let mapping = slices
            .map_or(Ok(recipe.mapping.clone()), |slices| recipe.mapping.restricted(&|parts| slices.holds(parts)))?;
        let Some(ancestry) = &self.ancestry else {
            return gold.evaluate(recipe, &mapping, gold.now, &mut past).await.map(Part::present);
        };
        let mut before = if after == EVER { None } else { Some(recipe.unlink(&gold.stored(recipe).await?)?) };
        if let Some(slices) = slices {
            before = before.map(|rows| rows.filter(slices.holds(columns(recipe.slice_columns())))).transpose()?;
        }
        let replay = Replay {
            recipe: Arc::clone(recipe),
            moments: gold.moments(ancestry, after, gold.now).await?,
            ends_now: true,
        };
        gold.with_history(replay, &mapping, before, &mut past).await
    }

    /// The same for slices whose stored totals lack only the `changed` rows of one table.
    async fn adjusted(&self, slices: &Arc<KeySet>, table: TableName, changed: ChangedRows) -> Result<Rows> {
        let (gold, recipe) = (self.gold, &self.recipe);
        let mapping = recipe.mapping.restricted(&|parts| slices.holds(parts))?;
        let stored =
            recipe.unlink(&gold.stored(recipe).await?)?.filter(slices.holds(columns(recipe.slice_columns())))?;
        let mut old = gold.tables_at(&mapping, gold.now, &mut Past::default()).await?;
        let mut new = old.clone();
        old.insert(table.clone(), memory_plan(changed.old)?.build()?);
        new.insert(table, memory_plan(changed.new)?.build()?);
        let rows = recipe.without_null_references(mapping.adjusted(stored.build()?, &old, &new)?)?;
        Part::present(rows).stream(&gold.engine, recipe).await
    }

    async fn whole_table(&self, after: Micros) -> Result<Done> {
        let (gold, target, part) = (self.gold, self.target(None).await?, self.part(None, after).await?);
        let mut written = match gold.whole_table_on_cluster(&target, &part).await? {
            Some(written) => target.with_unknown_row(written).await?,
            None if self.ancestry.is_none() => self.evaluate_now(&target, part.rows.build()?).await?,
            None => target.write_table(vec![part.stream(&gold.engine, &self.recipe).await?], false).await?,
        };
        if let Err(duplicates) = target.check_unique(&mut written).await {
            written.rows.discard().await;
            return Err(duplicates);
        }
        let before = self.gold.context.tables.published(&self.recipe.model.table).await.ok();
        self.replace(before, Vec::new(), written).await
    }

    /// In ranges where that pays, else in one plan, and else with joins that can spill.
    async fn evaluate_now(&self, target: &Target, rows: LogicalPlan) -> Result<Written> {
        let (gold, recipe) = (self.gold, &self.recipe);
        if let Some(ranges) = gold.ranges(&recipe.mapping, gold.engine.threads.max(2)).await? {
            let tables = gold.tables_at(&recipe.mapping, gold.now, &mut Past::default()).await?;
            let mut parts = Vec::new();
            for range in ranges {
                let part = Part::present(rows_in(&range, recipe, gold.now, &tables)?.into());
                let (engine, recipe) = (gold.engine.serial(), Arc::clone(recipe));
                parts.push(
                    futures::stream::once(async move { part.stream(&engine, &recipe).await }).try_flatten().boxed(),
                );
            }
            let keys_are_apart = recipe.mapping.slice.as_ref().is_some_and(|slice| slice.follows_key);
            // A range's condition may fail on a row that the mapping itself would have filtered out.
            match target.write_table(parts, keys_are_apart).await {
                Err(Error::Engine(_) | Error::OutOfMemory(_)) => {
                    tracing::debug!(table = %recipe.model.table, "ranges failed")
                }
                written => return written,
            }
        }
        match self.evaluate_in(&gold.engine, target, &rows).await {
            Err(Error::OutOfMemory(_)) => self.evaluate_in(&gold.engine.spilling(), target, &rows).await,
            written => written,
        }
    }

    async fn evaluate_in(&self, engine: &Engine, target: &Target, rows: &LogicalPlan) -> Result<Written> {
        let admitted = |rows| Treatment::Admit { past: None }.apply(engine, &self.recipe, rows);
        target.write_table(engine.streams(rows).await?.into_iter().map(admitted).collect(), false).await
    }

    async fn periods(&self, from: Micros, relink: bool) -> Result<Done> {
        let (gold, recipe, target) = (self.gold, &self.recipe, self.target(None).await?);
        let times = snapshot_times(&recipe.model.write, from, gold.now);
        if from == EVER {
            let written = gold.write_periods(&target, None, times, &mut Past::default()).await?;
            return self
                .replace(gold.context.tables.published(&recipe.model.table).await.ok(), Vec::new(), written)
                .await;
        }
        let is_taken_again = column(TAKEN).gt_eq(literal(from));
        let (replaced, untouched) =
            gold.stored(recipe).await?.split_by(&is_taken_again.clone().or(datafusion::prelude::lit(relink)));
        let kept = recipe.unlink(&replaced)?.filter(!is_taken_again)?;
        let written = gold.write_periods(&target, Some(kept), times, &mut Past::default()).await?;
        self.replace(Some(replaced), untouched.files, written).await
    }

    /// Puts the written files in place of `before`, unless they hold the same rows.
    async fn replace(&self, before: Option<Snapshot>, untouched: Vec<Arc<DataFile>>, written: Written) -> Result<Done> {
        let Written { rows: mut after, audit, .. } = written;
        let (context, table) = (&self.gold.context, &self.recipe.model.table);
        let (executor, folder) = (context.executor(table), context.tables.folder(table));
        let all_added = (Counts { added: after.rows() as u64, ..Counts::default() }, Some(Difference::UNKNOWN));
        let (counts, difference) = match before
            .map(|before| if self.is_sound { before.with_schema(Arc::clone(&after.schema)) } else { before })
        {
            Some(before) if self.is_sound || before.rows() > 0 => {
                let (counts, difference) =
                    compare(&executor, &folder, &before, &after, &self.recipe.identity()).await?;
                if self.is_sound && difference.is_none() {
                    std::mem::replace(&mut after, before).discard().await;
                }
                (counts, difference)
            }
            _ => all_added,
        };
        after.files.extend(untouched);
        Ok(Done { change: Change::new(after, difference), counts, audit })
    }

    /// `None` where the slices cannot be replaced on their own.
    async fn slices(&self, slices: &Arc<KeySet>, mut rows: Rows) -> Result<Option<Done>> {
        let (gold, recipe) = (self.gold, &self.recipe);
        let (mut batches, mut audit, mut bytes) = (Vec::new(), Audit::default(), 0);
        while let Some((batch, more)) = rows.try_next().await? {
            audit.add(more);
            bytes += bytes_of(&batch);
            batches.push(conform(&batch, &recipe.unlinked)?);
            if bytes > gold.engine.change_bytes {
                return Ok(None);
            }
        }
        let (unlinked, stored) =
            (concat_batches(&recipe.unlinked, &std::mem::take(&mut batches))?, gold.stored(recipe).await?);
        if recipe.has_unknown_key(&unlinked)?
            || !recipe.model.keeps_key_history() && !self.has_unique_keys(&unlinked, &stored, slices).await?
        {
            return Ok(None);
        }
        let target = self.target(Some(&unlinked)).await?;
        let new = recipe.admit_linked(recipe.link(&unlinked, target.members.sets().await?)?, false, &mut audit)?;
        let slice = recipe.slice_columns().to_vec();
        let patch = Patch::of_slices(Arc::clone(slices), slice, new.clone(), recipe.identity());
        let (after, old) = patch.apply(&gold.engine, &stored, &target.folder).await?;
        if recipe.has_unknown_key(&old)? {
            return Ok(None);
        }
        let digest = Digest::new(&recipe.identity(), &names_of(&after.visible_schema()));
        let comparison = digest.of_rows([&old])?.compare(digest.of_rows([&new])?);
        let rows = ChangedRows { old: comparison.among(&old)?, new: comparison.among(&new)? };
        let difference = (comparison.differing_keys() > 0)
            .then(|| difference(comparison.counts, comparison.columns.clone(), Some(rows)));
        Ok(Some(Done { change: Change::new(after, difference), counts: comparison.counts, audit }))
    }

    async fn has_unique_keys(&self, rows: &RecordBatch, stored: &Snapshot, slices: &Arc<KeySet>) -> Result<bool> {
        let (recipe, key) = (&self.recipe, &self.recipe.model.key);
        recipe.check_unique(rows)?;
        if key.is_empty() || recipe.mapping.slice.as_ref().is_some_and(|slice| slice.follows_key) {
            return Ok(true);
        }
        let elsewhere = KeySet::new(columns_of(rows, key)?)?
            .holds(columns(key))
            .and(!slices.holds(columns(recipe.slice_columns())));
        let clashes = recipe.unlink(stored)?.filter(elsewhere)?.project(columns(key))?.limit(0, Some(1))?;
        Ok(self.gold.engine.collect(&clashes.build()?).await?.num_rows() == 0)
    }
}
