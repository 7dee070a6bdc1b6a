//! What a mapping returns at each of several moments, as rows with the spans in which it does.

use datafusion::logical_expr::LogicalPlanBuilder;
use futures::TryStreamExt;
use medal_common::Result;
use medal_incremental::{FROM, Mapping, TO};
use medal_table::{Sink, Snapshot, conform, widen, with_system_columns};

use super::evaluate::{Past, during};
use super::history::Replay;
use super::models::Gold;
use super::part::{Part, Treatment};
use super::recipe::Recipe;

impl Gold {
    /// The table's rows after `replay`'s moments, given its rows before them. `is_sliced` if the mapping has few rows.
    pub(super) async fn with_history(
        &self,
        replay: Replay,
        mapping: &Mapping,
        before: Option<LogicalPlanBuilder>,
        is_sliced: bool,
        past: &mut Past,
    ) -> Result<Part> {
        let observed = self.observe(&replay, mapping, is_sliced, past).await?;
        replay.over(observed.into_iter().chain(before))
    }

    /// What the mapping returns at each moment, as rows with spans.
    async fn observe(
        &self,
        Replay { recipe, moments, ends_now }: &Replay,
        mapping: &Mapping,
        is_sliced: bool,
        past: &mut Past,
    ) -> Result<Option<LogicalPlanBuilder>> {
        let Some((last, earlier)) = moments.split_last() else { return Ok(None) };
        if let Some(first) = earlier.first()
            && let Some(rows) = self.over_time(recipe, mapping, *first, is_sliced.then_some(moments)).await?
        {
            return Ok(Some(rows));
        }
        let schema = replay_schema(recipe)?;
        let mut sink = Sink::new(&self.engine, self.context.scratch.folder(), &schema);
        for moment in earlier {
            let rows = during(self.evaluate(recipe, mapping, *moment, past).await?, *moment, moment + 1)?;
            let mut rows = self.engine.stream(&rows.build()?).await?;
            while let Some(batch) = rows.try_next().await? {
                sink.push(conform(&batch, &schema)?).await?;
            }
        }
        // Nothing that the mapping reads changes after its last moment, and gold as it is now is already built.
        let latest = during(
            self.evaluate(recipe, mapping, if *ends_now { self.now } else { *last }, past).await?,
            *last,
            last + 1,
        )?;
        Ok(Some(widen(latest, &schema)?.union(widen(sink.finish().await?.scan()?, &schema)?.build()?)?))
    }
}

fn replay_schema(recipe: &Recipe) -> Result<datafusion::arrow::datatypes::SchemaRef> {
    with_system_columns(&recipe.unlinked, &[(FROM, "bigint"), (TO, "bigint")])
}

impl Replay {
    /// `inputs` have spans where they are the mapping's rows, and none where they are the table's.
    pub fn over(self, inputs: impl Iterator<Item = LogicalPlanBuilder>) -> Result<Part> {
        let schema = replay_schema(&self.recipe)?;
        let mut all = None::<LogicalPlanBuilder>;
        for input in inputs {
            let input = widen(input, &schema)?;
            all = Some(if let Some(all) = all { all.union(input.build()?)? } else { input });
        }
        let rows = all.map_or_else(|| Snapshot::empty(schema).scan(), Ok)?;
        Ok(Part { rows, treatment: Treatment::Fold { moments: self.moments, ends_now: self.ends_now } })
    }
}
