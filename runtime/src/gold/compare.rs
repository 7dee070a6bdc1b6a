//! How a table that was written again differs from what it replaces.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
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
use crate::store::Folder;
use crate::table::{ChangedRows, Comparison, Difference, Digest, HIDDEN_PREFIX, Sink, Snapshot, column_of, conform};
use crate::time::EVER;

/// A guess at a changed row's size, old and new together, before any is read.
const CHANGED_ROW_BYTES: usize = 512;
/// Every task that looks for their rows is sent them all.
const MOST_KEYS_SENT: usize = 1 << 18;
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
    folder: &Folder,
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
    let finds_rows = redefined.is_empty() && before.rows() > 0;
    let comparer = Comparer {
        key: key.to_vec(),
        compared: shared,
        most_keys: if finds_rows { engine.change_bytes / CHANGED_ROW_BYTES } else { 0 },
    };
    let (comparison, rows) = match comparer.on_cluster(cluster, folder, before, after).await? {
        Some(found) => found,
        None => comparer.here(engine, before, after).await?,
    };
    let rows = rows.map(|[old, new]| conform(&old, &after.schema).map(|old| ChangedRows { old, new })).transpose()?;
    let Comparison { counts, mut columns, .. } = comparison;
    let differs = counts != Counts::default() || !redefined.is_empty();
    columns.extend(redefined);
    Ok((counts, differs.then(|| difference(counts, columns, rows))))
}

/// With the old and the new rows that differ, if they are few.
type Found = (Comparison, Option<[RecordBatch; 2]>);

#[derive(Clone, Serialize, Deserialize)]
struct Comparer {
    key: Vec<String>,
    compared: Vec<String>,
    /// Beyond so many differing keys, their rows are not looked for.
    most_keys: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CompareJob(Kind);

#[derive(Serialize, Deserialize)]
enum Kind {
    /// Its rows are both states', with all of each key's in one partition.
    Compare(Comparer),
    /// Writes to the folder those of its rows that differ.
    Find(Comparison, Folder),
}

impl Comparer {
    fn digest(&self) -> Digest {
        Digest::new(&self.key, &self.compared)
    }

    async fn here(&self, engine: &Engine, before: &Snapshot, after: &Snapshot) -> Result<Found> {
        let digest = self.digest();
        let (old, new) = tokio::try_join!(digest.of_table(engine, before), digest.of_table(engine, after))?;
        let comparison = old.compare(new);
        if !(1..=self.most_keys).contains(&comparison.differing_keys()) {
            return Ok((comparison, None));
        }
        let find = |table| comparison.in_table(engine, table, usize::MAX);
        let rows = tokio::try_join!(find(before), find(after))?.into();
        Ok((comparison, Some(rows)))
    }

    async fn on_cluster(
        &self,
        cluster: Option<&Dispatch>,
        folder: &Folder,
        before: &Snapshot,
        after: &Snapshot,
    ) -> Result<Option<Found>> {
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
        let most_keys = self.most_keys.min(MOST_KEYS_SENT) / Dispatch::partitions(before.bytes() + after.bytes());
        let job = Job::Compare(Box::new(CompareJob(Kind::Compare(Self { most_keys, ..self.clone() }))));
        let arrangement = Arrangement { together: &together, ..Arrangement::default() };
        let Some(parts) = cluster.rows::<(Comparison, bool)>(job, &both, arrangement).await? else { return Ok(None) };

        let (mut comparison, are_few) =
            (self.digest().compare(self.digest()), parts.iter().all(|(_, are_few)| *are_few));
        parts.into_iter().for_each(|(part, _)| comparison.add(part));
        if !are_few || comparison.differing_keys() == 0 {
            return Ok(Some((comparison, None)));
        }
        let find = |table| find_on_cluster(cluster, folder, &comparison, table);
        let (old, new) = tokio::try_join!(find(before), find(after))?;
        // The rows were found by their hashes, in which two builds of one version may differ.
        let are_all =
            self.digest().of_rows([&old])?.compare(self.digest().of_rows([&new])?).counts == comparison.counts;
        Ok(Some((comparison, are_all.then_some([old, new]))))
    }
}

async fn find_on_cluster(
    cluster: &Dispatch,
    folder: &Folder,
    comparison: &Comparison,
    table: &Snapshot,
) -> Result<RecordBatch> {
    let job = Job::Compare(Box::new(CompareJob(Kind::Find(comparison.clone(), folder.clone()))));
    match cluster.files(job, &table.scan()?.build()?, folder).await? {
        Some(files) => cluster.engine.collect(&table.with_files(files).scan()?.build()?).await,
        None => comparison.in_table(&cluster.engine, table, usize::MAX).await,
    }
}

impl CompareJob {
    pub fn prepare(self, engine: Engine) -> Work {
        match self.0 {
            Kind::Compare(comparer) => per_partition(comparer, compare_partition),
            Kind::Find(comparison, folder) => per_partition((comparison, engine, folder), find_in_partition),
        }
    }
}

/// The comparison, and whether it still names every key that differs.
async fn compare_partition(comparer: Arc<Comparer>, mut both: SendableRecordBatchStream) -> Result<(Comparison, bool)> {
    let (mut old, mut new) = (comparer.digest(), comparer.digest());
    while let Some(batch) = both.try_next().await? {
        let is_old = column_of(&batch, IS_OLD)?.as_boolean();
        old.add(&filter_record_batch(&batch, is_old)?)?;
        new.add(&filter_record_batch(&batch, &not(is_old)?)?)?;
    }
    let mut comparison = old.compare(new);
    let are_few = comparison.differing_keys() <= comparer.most_keys;
    if !are_few {
        comparison.forget_keys();
    }
    Ok((comparison, are_few))
}

async fn find_in_partition(
    job: Arc<(Comparison, Engine, Folder)>,
    mut rows: SendableRecordBatchStream,
) -> Result<Snapshot> {
    let (comparison, engine, folder) = &*job;
    let mut sink = Sink::new(engine, folder, &rows.schema());
    while let Some(batch) = rows.try_next().await? {
        sink.push(comparison.among(&batch)?).await?;
    }
    sink.finish().await
}
