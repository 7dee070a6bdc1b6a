//! Cuts a full evaluation into ranges of the slice, where the inputs are clustered on it.
//!
//! Each range joins only its own part of each table, so memory stays flat however large they are, and the result comes
//! out clustered too.

use std::collections::BTreeMap;

use datafusion::arrow::compute::sort;
use datafusion::common::ScalarValue;
use datafusion::prelude::{Expr, lit};
use itertools::Itertools;
use medal_incremental::Mapping;
use medal_plan::system;

use super::Gold;
use crate::Result;
use crate::table::Snapshot;

/// How much more than each table once all the ranges may read together, in percent.
const REREADING: usize = 35;

type Range = (Option<ScalarValue>, Option<ScalarValue>);

fn within((least, above): &Range, value: Expr) -> Expr {
    match (least.clone(), above.clone()) {
        (Some(least), Some(above)) => value.clone().gt_eq(lit(least)).and(value.lt(lit(above))),
        (Some(least), None) => value.gt_eq(lit(least)),
        (None, Some(above)) => value.clone().lt(lit(above)).or(value.is_null()),
        (None, None) => lit(true),
    }
}

impl Gold {
    /// The mapping in parts that together give all its rows. `None` where that would not pay.
    pub(super) async fn in_ranges(&self, mapping: &Mapping) -> Result<Option<Vec<Mapping>>> {
        let Some(slice) = &mapping.slice else { return Ok(None) };
        let mut tables = BTreeMap::new();
        for (table, read) in &mapping.reads {
            let rows = self.run.current(table).await?;
            tables.insert(
                table,
                if read.active_only {
                    rows.split_by(&crate::engine::column(system::IS_ACTIVE).eq(lit(true))).0
                } else {
                    rows
                },
            );
        }
        let spelled = |rows: &Snapshot, name: &str| {
            rows.schema.fields().iter().map(|field| field.name().clone()).find(|own| own.to_lowercase() == name)
        };
        let sliced = slice
            .leading
            .iter()
            .filter_map(|(table, name)| Some((tables.get(table)?, spelled(tables.get(table)?, name)?)))
            .collect_vec();
        let Some((largest, leader)) = sliced.iter().max_by_key(|(rows, _)| rows.rows()) else { return Ok(None) };
        let starts = sort(&largest.least_values(leader)?, None)?;
        let starts: Vec<ScalarValue> =
            (0..starts.len()).map(|place| ScalarValue::try_from_array(&starts, place)).try_collect()?;
        let starts = starts.into_iter().filter(|start| !start.is_null()).dedup().collect_vec();

        let once: usize = mapping.reads.iter().map(|(table, read)| tables[table].rows() * read.scans).sum();
        let looked_up = once.saturating_sub(sliced.iter().map(|(rows, _)| rows.rows()).sum());
        let cost = |range: &Range| {
            looked_up
                + sliced
                    .iter()
                    .map(|(rows, name)| rows.split_by(&within(range, crate::engine::column(name))).0.rows())
                    .sum::<usize>()
        };
        for files in std::iter::successors(Some(1_usize), |files| files.checked_mul(2))
            .take_while(|files| starts.len() >= files * self.engine.threads.max(2))
        {
            let cuts = starts.iter().step_by(files).skip(1).cloned().map(Some);
            let ranges: Vec<Range> = [None].into_iter().chain(cuts).chain([None]).tuple_windows().collect();
            let allowed = once + once * REREADING / 100;
            if ranges
                .iter()
                .try_fold(0, |so_far, range| Some(so_far + cost(range)).filter(|total| *total <= allowed))
                .is_some()
            {
                return Ok(Some(
                    ranges
                        .iter()
                        .map(|range| mapping.restricted_by_first(&|value| within(range, value)))
                        .try_collect()?,
                ));
            }
        }
        Ok(None)
    }
}
