//! Versions silver on a cluster. Each way returns `None` where the driver is to do the work.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::partition;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::Expr;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::Derivation;
use super::append::Appender;
use super::files::{Copier, Sinks, Stored};
use super::ranges::{Cuts, Sampler};
use super::replay::{Replay, Script};
use crate::Result;
use crate::cluster::{Arrangement, Functions, Job, Work, per_partition, per_task};
use crate::engine::{Engine, columns};
use crate::store::Folder;
use crate::table::{DataFile, Snapshot, chunks_of_sorted, column_of, conform};

const RANGE: &str = "_medal_range";

#[derive(Serialize, Deserialize)]
pub(crate) struct SilverJob(Kind);

#[derive(Serialize, Deserialize)]
enum Kind {
    Copy(Copier),
    Append(Appender),
    Sample(Sampler),
    Fold { script: Box<Script>, folder: Folder, cuts: Cuts },
}

fn job(kind: Kind) -> Job {
    Job::Silver(Box::new(SilverJob(kind)))
}

impl Derivation<'_> {
    pub(super) async fn copy_on_cluster(
        &self,
        copier: &Copier,
        bronze: &Snapshot,
    ) -> Result<Option<Vec<Option<Arc<DataFile>>>>> {
        let Some(cluster) = self.cluster.as_ref().filter(|cluster| cluster.is_heavy(bronze.bytes())) else {
            return Ok(None);
        };
        let mut copies: Vec<Option<_>> =
            cluster.tasks(job(Kind::Copy(copier.clone())), &bronze.files, bronze.bytes()).await?;
        for copy in &mut copies {
            let mut written = bronze.with_files(copy.take());
            written.adopt(&self.folder).await?;
            *copy = written.files.pop();
        }
        Ok(Some(copies))
    }

    pub(super) async fn append_on_cluster(
        &self,
        appender: &Appender,
        records: &LogicalPlan,
    ) -> Result<Option<Vec<Arc<DataFile>>>> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        cluster.files(job(Kind::Append(appender.clone())), records, &self.folder).await
    }

    /// `rows` has the span's records, and at most `versions` others.
    pub(super) async fn fold_on_cluster(
        &self,
        replay: &Replay,
        rows: &LogicalPlanBuilder,
        versions: usize,
    ) -> Result<Option<Vec<Stored>>> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        let key = &self.source.versioning.key;
        let sampler = Sampler::new(self.engine, versions + self.records_within(replay.span) as usize);
        let keys = rows.clone().project(columns(key))?.build()?;
        let Some(samples) = cluster.rows(job(Kind::Sample(sampler)), &keys, Arrangement::default()).await? else {
            return Ok(None);
        };
        let cuts = sampler.cuts(self.engine, Arc::clone(keys.schema().inner()), samples).await?;

        let (range_of, mut functions) = (cuts.function(), Functions::default());
        let own = rows.schema().columns().into_iter().map(Expr::Column);
        let ranged = rows.clone().project(own.chain([range_of.call(columns(key)).alias(RANGE)]))?.build()?;
        functions.add(range_of);
        let fold = job(Kind::Fold { script: Box::new(replay.script.clone()), folder: self.folder.clone(), cuts });
        let arrangement = Arrangement { together: &[RANGE.to_owned()], sorted: key, functions };
        let mut parts = cluster.rows::<Stored>(fold, &ranged, arrangement).await?;
        for part in parts.iter_mut().flatten() {
            part.adopt(&self.folder).await?;
        }
        Ok(parts)
    }
}

impl SilverJob {
    pub fn prepare(self, engine: Engine, functions: &mut Functions) -> Result<Work> {
        Ok(match self.0 {
            Kind::Copy(copier) => per_task(copier, Copier::copy),
            Kind::Append(appender) => per_partition((engine, appender), append),
            Kind::Sample(sampler) => per_partition(sampler, Sampler::sample),
            Kind::Fold { script, folder, cuts } => {
                functions.add(cuts.function());
                per_partition((script.compile(&engine)?, engine, folder), fold_ranges)
            }
        })
    }
}

async fn append(job: Arc<(Engine, Appender)>, records: SendableRecordBatchStream) -> Result<Snapshot> {
    let (engine, appender) = &*job;
    appender.write(appender.sink(engine), records).await
}

/// A partition has several ranges, which need not be neighbours, so no file of open versions may span two.
async fn fold_ranges(job: Arc<(Arc<Replay>, Engine, Folder)>, sorted: SendableRecordBatchStream) -> Result<Stored> {
    let (replay, engine, folder) = &*job;
    let (mut sinks, mut latest) = (Sinks::new(engine, folder, &replay.silver), None);
    let mut chunks = chunks_of_sorted(engine, sorted, &replay.source.versioning.key);
    while let Some(chunk) = chunks.try_next().await? {
        let ranges = column_of(&chunk, RANGE)?;
        for rows in partition(std::slice::from_ref(ranges))?.ranges() {
            let range = ranges.as_primitive::<UInt64Type>().value(rows.start);
            if latest.replace(range) != Some(range) {
                sinks.open.close_file().await?;
            }
            sinks.push(replay.fold_sorted(&conform(&chunk.slice(rows.start, rows.len()), &replay.rows)?)?).await?;
        }
    }
    sinks.finish().await
}
