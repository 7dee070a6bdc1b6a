//! Folds a table's keys in ranges, each of which one task has to itself. One machine sorts all the keys instead.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::partition;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::Expr;
use futures::TryStreamExt;
use medal_common::Result;
use medal_store::Folder;
use medal_table::{Engine, Snapshot, chunks_of_sorted, column_of, columns, conform};
use serde::{Deserialize, Serialize};

use super::derivation::Derivation;
use super::files::{Sinks, Stored};
use super::ranges::{Cuts, SampleKeys};
use super::script::{Replay, Script};
use crate::executor::{Arrangement, Functions, Job};

const RANGE: &str = "_medal_range";

/// A partition has several ranges, which need not be neighbours, so no file of open versions may span two.
#[derive(Serialize, Deserialize)]
pub(crate) struct FoldRanges {
    script: Script,
    folder: Folder,
    cuts: Cuts,
}

impl Job for FoldRanges {
    const NAME: &str = "fold";

    type Input = SendableRecordBatchStream;
    type Output = Stored;
    type Prepared = (Arc<Replay>, Engine, Folder);

    fn prepare(self, engine: Engine, functions: &mut Functions) -> Result<Self::Prepared> {
        functions.add(self.cuts.function());
        Ok((self.script.compile(&engine)?, engine, self.folder))
    }

    async fn run(prepared: Arc<Self::Prepared>, sorted: Self::Input) -> Result<Self::Output> {
        let (replay, engine, folder) = &*prepared;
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

    fn written<'a>(&'a self, output: &'a mut Self::Output) -> Vec<(&'a mut Snapshot, &'a Folder)> {
        output.parts().map(|part| (part, &self.folder)).into()
    }
}

impl Derivation<'_> {
    /// `rows` has the span's records, and at most `versions` others. `None` where the driver is to do the work.
    pub(super) async fn fold_on_cluster(
        &self,
        replay: &Replay,
        rows: &LogicalPlanBuilder,
        versions: usize,
    ) -> Result<Option<Vec<Stored>>> {
        let Some(cluster) = &self.executor.cluster else { return Ok(None) };
        let key = &self.source.versioning.key;
        let sampler = SampleKeys::new(self.engine, versions + self.records_within(replay.span) as usize);
        let keys = rows.clone().project(columns(key))?.build()?;
        let Some(samples) = cluster.rows(&sampler, &keys, Arrangement::default()).await? else {
            return Ok(None);
        };
        let cuts = sampler.cuts(self.engine, Arc::clone(keys.schema().inner()), samples).await?;

        let (range_of, mut functions) = (cuts.function(), Functions::default());
        let own = rows.schema().columns().into_iter().map(Expr::Column);
        let ranged = rows.clone().project(own.chain([range_of.call(columns(key)).alias(RANGE)]))?.build()?;
        functions.add(range_of);
        let fold = FoldRanges { script: replay.script.clone(), folder: self.folder.clone(), cuts };
        let arrangement = Arrangement { together: &[RANGE.to_owned()], sorted: key, functions };
        cluster.rows(&fold, &ranged, arrangement).await
    }
}
