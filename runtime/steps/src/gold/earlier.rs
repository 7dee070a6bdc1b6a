//! A mapping's tables as they were at its last refresh, made from the present ones and their changes.

use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use medal_common::Result;
use medal_incremental::{Mapping, TableRead, Tables};
use medal_table::{ChangedRows, KeySet, columns, columns_of, conform, memory_plan};

use super::changes::Changes;

/// They are right in the columns that the mapping reads. `None` unless every change is known row by row.
pub(super) fn tables_before(mapping: &Mapping, present: &Tables, changes: &Changes) -> Result<Option<Tables>> {
    let mut tables = present.clone();
    for (table, rows) in tables.iter_mut().filter(|(table, _)| changes.rows.contains_key(*table)) {
        let Some((changed, read)) = changes.exact.get(table).zip(mapping.reads.get(table)) else { return Ok(None) };
        let Some(before) = undone(rows, changed, read)? else { return Ok(None) };
        *rows = before;
    }
    Ok(Some(tables))
}

/// `None` for a table whose rows cannot be told apart.
pub(super) fn undone(present: &LogicalPlan, changed: &ChangedRows, read: &TableRead) -> Result<Option<LogicalPlan>> {
    let identity = read.facts.identity().into_iter().flatten().map(|name| spelled(present, &name));
    let Some(identity) = identity.collect::<Option<Vec<_>>>().filter(|identity| !identity.is_empty()) else {
        return Ok(None);
    };
    let schema = Arc::clone(present.schema().inner());
    let added = KeySet::new(columns_of(&conform(&changed.new, &schema)?, &identity)?)?;
    let stayed = LogicalPlanBuilder::from(present.clone()).filter(!added.holds(columns(&identity)))?;
    Ok(Some(stayed.union(memory_plan(conform(&changed.old, &schema)?)?.build()?)?.build()?))
}

/// The table's own spelling of a column whose name is in lower case.
pub(super) fn spelled(table: &LogicalPlan, name: &str) -> Option<String> {
    table.schema().fields().iter().map(|field| field.name()).find(|own| own.to_lowercase() == name).cloned()
}
