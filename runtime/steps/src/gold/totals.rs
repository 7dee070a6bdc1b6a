//! Works out how a model's sums and counts differ, from the changed rows and those that are joined to them.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::Expr;
use itertools::Itertools;
use medal_common::Result;
use medal_incremental::{LookingUp, Mapping, Tables, bind};
use medal_plan::{TableName, system};
use medal_table::{KeySet, column, columns, memory_plan, widen};

use super::changes::Changes;
use super::earlier::{spelled, undone};
use super::models::Gold;

pub(super) struct Adjustment {
    /// A row for each group that may differ, with what is to be added to each of its totals.
    pub difference: RecordBatch,
    /// Rows that did not change themselves had to be read, since what they are joined to did.
    pub reads_joined_rows: bool,
}

impl Gold {
    /// `None` where the changes cannot be added up.
    pub(super) async fn adjustment(
        &self,
        mapping: &Mapping,
        present: &Tables,
        changes: &Changes,
    ) -> Result<Option<Adjustment>> {
        let Some(driver) = self.driver(mapping, changes).await? else { return Ok(None) };
        let (mut before, mut looked_up) = (present.clone(), changes.rows.clone());
        looked_up.remove(driver);
        for table in looked_up.keys() {
            let Some(rows) = undone(&present[table], &changes.exact[table], &mapping.reads[table])? else {
                return Ok(None);
            };
            before.insert(table.clone(), rows);
        }
        let with_driver = |others: &Tables, rows: &LogicalPlan| {
            let mut tables = others.clone();
            tables.insert(driver.clone(), rows.clone());
            tables
        };
        // First the driver's change under the other tables as they were, and then theirs under the driver as it is.
        let mut pairs = Vec::new();
        if let Some(changed) = changes.exact.get(driver).filter(|_| changes.rows.contains_key(driver)) {
            let (new, old) = (memory_plan(changed.new.clone())?.build()?, memory_plan(changed.old.clone())?.build()?);
            pairs.push([with_driver(&before, &new), with_driver(&before, &old)]);
        }
        if !looked_up.is_empty() {
            let Some(joined) = self.rows_looking_up(mapping, driver, present, &looked_up).await? else {
                return Ok(None);
            };
            pairs.push([with_driver(present, &joined), with_driver(&before, &joined)]);
        }
        let difference = self.collect_narrowed(mapping.difference_in_totals(&pairs)?).await?;
        Ok(difference.map(|difference| Adjustment { difference, reads_joined_rows: !looked_up.is_empty() }))
    }

    /// The table whose rows are added up one by one: the only one that changed, or else the largest.
    async fn driver<'a>(&self, mapping: &'a Mapping, changes: &Changes) -> Result<Option<&'a TableName>> {
        if changes.rows.is_empty() || !changes.rows.keys().all(|table| changes.exact.contains_key(table)) {
            return Ok(None);
        }
        let mut candidates = Vec::new();
        for table in mapping.reads.keys().filter(|table| mapping.adds_up(table)) {
            let changed_alone = changes.rows.keys().all(|changed| changed == table);
            candidates.push((changed_alone, self.context.tables.current(table).await?.rows(), table));
        }
        Ok(candidates.into_iter().max().map(|(.., table)| table))
    }

    /// The driver's present rows that look up a `changed` row, in memory. `None` if they are not few.
    async fn rows_looking_up(
        &self,
        mapping: &Mapping,
        driver: &TableName,
        present: &Tables,
        changed: &Tables,
    ) -> Result<Option<LogicalPlan>> {
        let Some(lookups) = mapping.looking_up(driver, changed)? else { return Ok(None) };
        let (rows, read, mut conditions) = (&present[driver], &mapping.reads[driver], Vec::new());
        for LookingUp { columns: names, keys } in lookups {
            let keys = keys.into_iter().map(|plan| bind(plan, present)).try_collect()?;
            let Some(keys) = self.collect_together(keys).await? else { return Ok(None) };
            let names = names.iter().filter_map(|name| spelled(rows, name)).collect_vec();
            conditions.push(KeySet::new(keys)?.holds(columns(&names)));
        }
        let mut joined = LogicalPlanBuilder::from(rows.clone())
            .filter(disjunction(conditions).unwrap_or(datafusion::prelude::lit(false)))?;
        if read.active_only {
            joined = joined.filter(column(system::IS_ACTIVE))?;
        }
        let used: Vec<Expr> = columns(&read.columns.iter().filter_map(|name| spelled(rows, name)).collect_vec());
        let Some(joined) = self.engine.collect_if_few(&joined.project(used)?.build()?).await? else { return Ok(None) };
        Ok(Some(widen(memory_plan(joined)?, &Arc::clone(rows.schema().inner()))?.build()?))
    }
}
