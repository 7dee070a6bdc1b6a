//! Cuts a full evaluation into ranges of the slice, where the inputs are clustered on it.
//!
//! Each range joins only its own part of each table, so memory stays flat however large they are, and the result comes
//! out clustered too.

use std::collections::BTreeMap;

use datafusion::arrow::compute::sort;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{Expr, lit};
use itertools::Itertools;
use medal_common::Result;
use medal_common::time::Micros;
use medal_incremental::{Mapping, Tables};
use medal_plan::{TableName, system};
use medal_sql::Rules;
use medal_table::{Snapshot, column};

use super::models::Gold;
use super::recipe::Recipe;

/// How much more than each table once all the ranges may read together, in percent.
const REREADING: usize = 35;
/// Each is held against every file's statistics.
const MOST_RANGES: usize = 4096;

/// The least value, and the one above the greatest.
pub(super) type Range = (Option<ScalarValue>, Option<ScalarValue>);

/// Plans the range's part of the mapping at `time`.
pub(super) fn rows_in(range: &Range, recipe: &Recipe, time: Micros, tables: &Tables) -> Result<LogicalPlan> {
    let mapping = recipe.mapping.restricted_by_first(&|value| within(range, value))?;
    Ok(recipe.bound(&mapping, time, tables)?.build()?)
}

/// The files that the range's part of the mapping may read.
pub(super) fn files_in(range: &Range, mapping: &Mapping, table: &TableName, rows: &Snapshot) -> Snapshot {
    let leading = mapping.slice.iter().flat_map(|slice| &slice.leading).filter(|(sliced, _)| sliced == table);
    let conditions = leading.filter_map(|(_, name)| Some(within(range, column(&spelled(rows, name)?)))).collect_vec();
    let is_always_sliced = mapping.reads.get(table).is_some_and(|read| read.scans == conditions.len());
    rows.pruned(conditions.into_iter().reduce(Expr::or).filter(|_| is_always_sliced).as_slice())
}

fn spelled(rows: &Snapshot, name: &str) -> Option<String> {
    rows.schema.fields().iter().map(|field| field.name().clone()).find(|own| own.to_lowercase() == name)
}

fn within((least, above): &Range, value: Expr) -> Expr {
    match (least.clone(), above.clone()) {
        (Some(least), Some(above)) => value.clone().gt_eq(lit(least)).and(value.lt(lit(above))),
        (Some(least), None) => value.gt_eq(lit(least)),
        (None, Some(above)) => value.clone().lt(lit(above)).or(value.is_null()),
        (None, None) => lit(true),
    }
}

impl Gold {
    /// At least `fewest` ranges that together give all the mapping's rows. `None` where that would not pay.
    pub(super) async fn ranges(&self, mapping: &Mapping, fewest: usize) -> Result<Option<Vec<Range>>> {
        let Some(slice) = mapping.slice.as_ref().filter(|_| self.engine.rules == Rules::All) else { return Ok(None) };
        let mut tables = BTreeMap::new();
        for (table, read) in &mapping.reads {
            let rows = self.context.tables.current(table).await?;
            tables.insert(
                table,
                if read.active_only { rows.split_by(&column(system::IS_ACTIVE).eq(lit(true))).0 } else { rows },
            );
        }
        let sliced = slice
            .leading
            .iter()
            .filter_map(|(table, name)| Some((tables.get(table)?, spelled(tables.get(table)?, name)?)))
            .collect_vec();
        let Some((largest, leader)) = sliced.iter().max_by_key(|(rows, _)| rows.rows()) else { return Ok(None) };
        let starts = sort(&largest.least_values(leader)?, None)?;
        let starts: Vec<ScalarValue> =
            (0..starts.len()).map(|index| ScalarValue::try_from_array(&starts, index)).try_collect()?;
        let starts = starts.into_iter().filter(|start| !start.is_null()).dedup().collect_vec();

        let once: usize = mapping.reads.iter().map(|(table, read)| tables[table].rows() * read.scans).sum();
        let looked_up = once.saturating_sub(sliced.iter().map(|(rows, _)| rows.rows()).sum());
        let cost = |range: &Range| {
            looked_up
                + sliced.iter().map(|(rows, name)| rows.split_by(&within(range, column(name))).0.rows()).sum::<usize>()
        };
        for files in
            std::iter::successors(Some(starts.len().div_ceil(MOST_RANGES).max(1)), |files| files.checked_mul(2))
                .take_while(|files| starts.len() >= files * fewest)
        {
            let cuts = starts.iter().step_by(files).skip(1).cloned().map(Some);
            let ranges: Vec<Range> = [None].into_iter().chain(cuts).chain([None]).tuple_windows().collect();
            let allowed = once + once * REREADING / 100;
            if ranges
                .iter()
                .try_fold(0, |so_far, range| Some(so_far + cost(range)).filter(|total| *total <= allowed))
                .is_some()
            {
                return Ok(Some(ranges));
            }
        }
        Ok(None)
    }
}
