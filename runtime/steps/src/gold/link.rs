//! Points each `references` column at a member of its dimension, or else at the unknown one.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{filter, nullif};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, when};
use datafusion::prelude::{Expr, try_cast};
use futures::future::try_join_all;
use medal_common::time::Micros;
use medal_common::{Error, Result};
use medal_table::{
    ChangedRows, Engine, HashedKeys, KeySet, Snapshot, column, column_of, conform, memory_plan, schema_of, spawn,
};
use tokio::sync::OnceCell;

use super::evaluate::Past;
use super::models::Gold;
use super::recipe::{IS_UNKNOWN, Link, MEMBER, Recipe, member_hashes, member_key};

/// For each of a recipe's links, the values that have a member. They are read when first asked for, and so not at all
/// by a driver whose executors write the table.
pub(super) struct Members {
    engine: Engine,
    plans: Vec<LogicalPlan>,
    sets: OnceCell<Vec<HashedKeys>>,
}

impl Members {
    /// All the members of each link's dimension, or only those that `rows` ask for.
    pub fn new(
        engine: &Engine,
        links: &[Link],
        dimensions: Vec<LogicalPlanBuilder>,
        rows: Option<&RecordBatch>,
    ) -> Result<Arc<Self>> {
        let mut plans = Vec::new();
        for (link, mut members) in links.iter().zip(dimensions) {
            let value = try_cast(column(&link.target.column), link.unknown.data_type());
            if let Some(rows) = rows {
                let asked = KeySet::new(vec![Arc::clone(column_of(rows, &link.column)?)])?;
                members = members.filter(asked.holds(vec![value.clone()]))?;
            }
            plans.push(members.project([value])?.build()?);
        }
        Ok(Arc::new(Self { engine: engine.clone(), plans, sets: OnceCell::new() }))
    }

    pub async fn sets(&self) -> Result<&[HashedKeys]> {
        let lookup = |members: &LogicalPlan| {
            let (engine, members) = (self.engine.clone(), members.clone());
            spawn(async move { HashedKeys::of(engine.stream(&members).await?).await })
        };
        Ok(self.sets.get_or_try_init(|| try_join_all(self.plans.iter().map(lookup))).await?)
    }
}

impl Gold {
    pub(super) async fn members(
        &self,
        recipe: &Recipe,
        time: Micros,
        rows: Option<&RecordBatch>,
        past: &mut Past,
    ) -> Result<Arc<Members>> {
        let mut dimensions = Vec::new();
        for link in &recipe.links {
            let found = match rows.filter(|_| time >= self.now) {
                Some(rows) => self.members_by_hash(link, column_of(rows, &link.column)?).await?,
                None => None,
            };
            dimensions.push(match found {
                Some(found) => found,
                None => self.table_at(&link.target.table, time, past).await?,
            });
        }
        Members::new(&self.engine, &recipe.links, dimensions, rows)
    }

    /// Those of the `asked` keys that the dimension has. `None` unless all its files hold their keys' hashes.
    async fn members_by_hash(&self, link: &Link, asked: &ArrayRef) -> Result<Option<LogicalPlanBuilder>> {
        let key = self.context.catalog.model(&link.target.table).and_then(|dimension| member_key(dimension));
        let dimension = self.context.tables.current(&link.target.table).await?;
        let has_hashes = dimension.files.iter().all(|file| file.stats.null_count.get(MEMBER) == Some(&0));
        if key != Some(&link.target.column) || *asked.data_type() != DataType::Utf8 || !has_hashes {
            return Ok(None);
        }
        let (hashes, stored) = (vec![member_hashes(asked)], dimension.with_schema(schema_of([(MEMBER, "bigint")])?));
        let found = stored.scan()?.filter(KeySet::new(hashes.clone())?.holds(vec![column(MEMBER)]))?;
        let found = KeySet::new(self.engine.collect(&found.build()?).await?.columns().to_vec())?;
        let members = filter(asked, &found.contains(&hashes)?)?;
        memory_plan(RecordBatch::try_from_iter([(&link.target.column, members)])?).map(Some)
    }
}

impl Link {
    /// Conditions that between them find the stored rows which this change to the dimension links differently.
    pub fn stale_rows(&self, dimension: &ChangedRows) -> Result<Vec<Expr>> {
        let members = |rows| {
            Ok::<ArrayRef, Error>(datafusion::arrow::compute::cast(
                column_of(rows, &self.target.column)?,
                &self.unknown.data_type(),
            )?)
        };
        let only_in = |these: &ArrayRef, others: &ArrayRef| {
            let shared = KeySet::new(vec![Arc::clone(others)])?.contains(std::slice::from_ref(these))?;
            KeySet::new(vec![filter(these, &datafusion::arrow::compute::not(&shared)?)?])
        };
        let (old, new) = (members(&dimension.old)?, members(&dimension.new)?);
        let (came, went) = (only_in(&new, &old)?, only_in(&old, &new)?);
        let arrived = (!came.is_empty())
            .then(|| column(&self.missing).is_not_null().and(came.holds(vec![column(&self.missing)])));
        Ok(arrived.into_iter().chain((!went.is_empty()).then(|| went.holds(vec![column(&self.column)]))).collect())
    }
}

impl Recipe {
    pub(super) fn link(&self, unlinked: &RecordBatch, members: &[HashedKeys]) -> Result<RecordBatch> {
        let mut values = conform(unlinked, &self.stored)?.columns().to_vec();
        for (link, members) in self.links.iter().zip(members) {
            let (index, aside) = (self.stored.index_of(&link.column)?, self.stored.index_of(&link.missing)?);
            let found = members.contains(&values[index..=index])?;
            if found.false_count() > 0 {
                values[aside] = nullif(&values[index], &found)?;
                values[index] = zip(&found, &values[index], &link.unknown.to_scalar()?)?;
            }
        }
        if let Some(key) = member_key(&self.model) {
            values[self.stored.index_of(MEMBER)?] = member_hashes(&values[self.stored.index_of(key)?]);
        }
        Ok(RecordBatch::try_new(Arc::clone(&self.stored), values)?)
    }

    /// The stored rows as they were before linking, without the unknown row.
    pub(super) fn unlink(&self, stored: &Snapshot) -> Result<LogicalPlanBuilder> {
        self.unlink_rows(self.without_unknown_row(stored)?)
    }

    pub(super) fn unlink_rows(&self, stored: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
        let value = |name: &String| match self.links.iter().find(|link| link.column == *name) {
            Some(link) => Ok(when(column(&link.missing).is_not_null(), column(&link.missing))
                .otherwise(column(name))?
                .alias(name)),
            None => Ok(column(name).alias(name)),
        };
        let values: Vec<Expr> =
            self.unlinked.fields().iter().map(|field| value(field.name())).collect::<Result<_>>()?;
        Ok(stored.project(values)?)
    }

    pub(super) fn without_unknown_row(&self, stored: &Snapshot) -> Result<LogicalPlanBuilder> {
        Ok(if self.model.unknown_row { stored.scan()?.filter(column(IS_UNKNOWN).is_null())? } else { stored.scan()? })
    }
}
