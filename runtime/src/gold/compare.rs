//! How a table that was written again differs from what it replaces.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::{filter_record_batch, not};
use datafusion::arrow::datatypes::Schema;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::prelude::lit;
use futures::TryStreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::cluster::{Arrangement, Dispatch, Job, Work, per_partition};
use crate::engine::{Engine, columns};
use crate::run::Counts;
use crate::table::{ChangedRows, Difference, Digest, HIDDEN_PREFIX, Snapshot, column_of, conform};
use crate::time::EVER;

/// A guess at a changed row's size, old and new together, before any is read.
const CHANGED_ROW_BYTES: usize = 512;
const IS_OLD: &str = "_medal_is_old";

pub(super) fn names(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}

pub(super) fn difference(counts: Counts, columns: BTreeSet<String>, rows: Option<ChangedRows>) -> Difference {
    Difference { rows, only_columns: (counts.added + counts.deleted == 0).then_some(columns), since: EVER }
}

/// How two states of a table differ in the columns that they share. Any other column counts as changed.
pub(super) async fn compare(
    engine: &Engine,
    cluster: Option<&Dispatch>,
    before: &Snapshot,
    after: &Snapshot,
    identity: &[String],
) -> Result<(Counts, Option<Difference>)> {
    let (shared, redefined): (Vec<String>, Vec<String>) = names(&after.schema)
        .into_iter()
        .partition(|name| before.schema.field_with_name(name).ok() == after.schema.field_with_name(name).ok());
    let redefined = redefined.into_iter().filter(|name| !name.starts_with(HIDDEN_PREFIX)).collect_vec();
    if shared.is_empty() {
        return Ok((
            Counts { added: after.rows() as u64, deleted: before.rows() as u64, ..Counts::default() },
            Some(Difference::UNKNOWN),
        ));
    }
    let key = if identity.iter().all(|name| shared.contains(name)) { identity } else { &[] };
    let job = CompareJob { key: key.to_vec(), compared: shared };
    let (counts, mut differing, rows) = match job.on_cluster(cluster, before, after).await? {
        Some((counts, differing)) => (counts, differing, None),
        None => job.here(engine, before, after, redefined.is_empty()).await?,
    };
    let differs = counts != Counts::default() || !redefined.is_empty();
    differing.extend(redefined);
    Ok((counts, differs.then(|| difference(counts, differing, rows))))
}

/// The counts, and the columns in which some value differs.
type Summary = (Counts, BTreeSet<String>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CompareJob {
    key: Vec<String>,
    compared: Vec<String>,
}

impl CompareJob {
    /// With `find_rows`, also those that differ, if they are few.
    async fn here(
        &self,
        engine: &Engine,
        before: &Snapshot,
        after: &Snapshot,
        find_rows: bool,
    ) -> Result<(Counts, BTreeSet<String>, Option<ChangedRows>)> {
        let digest = Digest::new(&self.key, &self.compared);
        let (old, new) = tokio::try_join!(digest.of_table(engine, before), digest.of_table(engine, after))?;
        let (comparison, mut rows) = (old.compare(new), None);
        let are_few = (1..=engine.change_bytes / CHANGED_ROW_BYTES).contains(&comparison.differing_keys());
        if find_rows && before.rows() > 0 && are_few {
            let (old, new) = tokio::try_join!(
                comparison.in_table(engine, before, usize::MAX),
                comparison.in_table(engine, after, usize::MAX)
            )?;
            rows = Some(ChangedRows { old: conform(&old, &after.schema)?, new });
        }
        Ok((comparison.counts, comparison.columns, rows))
    }

    async fn on_cluster(
        &self,
        cluster: Option<&Dispatch>,
        before: &Snapshot,
        after: &Snapshot,
    ) -> Result<Option<Summary>> {
        let is_flat =
            |name: &&String| after.schema.field_with_name(name).is_ok_and(|field| !field.data_type().is_nested());
        let identity = if self.key.is_empty() { &self.compared } else { &self.key };
        let together = identity.iter().filter(is_flat).cloned().collect_vec();
        let Some(cluster) = cluster.filter(|_| !together.is_empty()) else { return Ok(None) };
        let marked = |table: &Snapshot, is_old: bool| {
            let values = columns(&self.compared).into_iter().chain([lit(is_old).alias(IS_OLD)]);
            Ok::<_, crate::Error>(table.scan()?.project(values)?)
        };
        let both = marked(before, true)?.union(marked(after, false)?.build()?)?.build()?;
        let arrangement = Arrangement { together: &together, ..Arrangement::default() };
        let add = |(mut counts, mut differing): Summary, (more, columns): Summary| {
            counts += more;
            differing.extend(columns);
            (counts, differing)
        };
        let parts = cluster.rows(Job::Compare(self.clone()), &both, arrangement).await?;
        Ok(parts.map(|parts| parts.into_iter().fold(Summary::default(), add)))
    }

    pub fn prepare(self) -> Work {
        per_partition(Digest::new(&self.key, &self.compared), compare_partition)
    }
}

async fn compare_partition(digest: Arc<Digest>, mut both: SendableRecordBatchStream) -> Result<Summary> {
    let (mut old, mut new) = (Digest::clone(&digest), Digest::clone(&digest));
    while let Some(batch) = both.try_next().await? {
        let is_old = column_of(&batch, IS_OLD)?.as_boolean();
        old.add(&filter_record_batch(&batch, is_old)?)?;
        new.add(&filter_record_batch(&batch, &not(is_old)?)?)?;
    }
    let comparison = old.compare(new);
    Ok((comparison.counts, comparison.columns))
}
