//! Tells what deriving silver again has changed in the rows of an earlier release.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::Int64Array;
use futures::TryStreamExt;
use medal_common::time::load_id;
use medal_common::{Result, Warning, counted};
use medal_plan::{TableName, system};
use medal_table::{Digest, KeySet, Snapshot, column};

use super::step::SourceStep;
use crate::arrival::Arrival;

/// `None` if the earlier rows were right. What the run's own loads do is no repair, so the versions that they open, and
/// the ends of all versions, are not compared.
pub(super) async fn repairs(
    step: &SourceStep,
    silver: &TableName,
    after: &Snapshot,
    known: &[Arrival],
    arrivals: &[Arrival],
) -> Result<Option<Warning>> {
    // A table that cannot be opened is replaced all the same.
    let Ok(before) = step.context.tables.published(silver).await else { return Ok(None) };
    let accepted = |arrivals: &[Arrival]| -> BTreeSet<i64> {
        arrivals.iter().filter(|arrival| arrival.is_accepted()).map(|arrival| arrival.id).collect()
    };
    let changed = &accepted(known) ^ &accepted(arrivals);
    let new_loads = arrivals.iter().filter(|arrival| changed.contains(&arrival.id));
    let new_loads = Int64Array::from_iter_values(new_loads.map(|arrival| load_id(arrival.time())));
    let is_earlier = !KeySet::new(vec![Arc::new(new_loads)])?.holds(vec![column(system::TIMESTAMP)]);

    let shared = before.schema.fields().iter().filter(|old| {
        after.schema.field_with_name(old.name()).is_ok_and(|new| new.data_type() == old.data_type())
            && ![system::VALID_TO, system::IS_ACTIVE].contains(&old.name().as_str())
    });
    let blank = Digest::new(&[], &shared.map(|field| field.name().clone()).collect::<Vec<_>>());
    let (mut old, mut new) = (blank.clone(), blank);
    for (table, digest) in [(&before, &mut old), (after, &mut new)] {
        let mut rows = step.context.engine.stream(&table.scan()?.filter(is_earlier.clone())?.build()?).await?;
        while let Some(batch) = rows.try_next().await? {
            digest.add(&batch)?;
        }
    }
    let counts = old.compare(new).counts;
    let what = format!(
        "an earlier release of medal made this table, and deriving it again removes {} and adds {}",
        counted(counts.deleted, "version"),
        counts.added
    );
    let (count, help) =
        (counts.deleted + counts.added, format!("`medal diff {silver} --from {}` shows them", step.intake.run - 1));
    Ok((count > 0).then(|| Warning::new("repaired", count, what, help)))
}
