//! Silver for events with no key: each accepted record is one version that never ends.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use medal_plan::system;
use serde::{Deserialize, Serialize};

use super::{Derivation, first_versions};
use crate::Result;
use crate::engine::{Engine, column};
use crate::run::Counts;
use crate::store::Folder;
use crate::table::{Change, ChangedRows, Difference, KeySet, Sink, Snapshot, columns_of, conform};
use crate::time::{EVER, load_id};

/// Writes bronze records as versions.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Appender {
    data: SchemaRef,
    silver: SchemaRef,
    folder: Folder,
}

impl Appender {
    pub fn sink(&self, engine: &Engine) -> Sink {
        Sink::new(engine, &self.folder, &self.silver)
    }

    pub async fn write(&self, mut sink: Sink, mut records: SendableRecordBatchStream) -> Result<Snapshot> {
        while let Some(batch) = records.try_next().await? {
            let system_columns = first_versions(columns_of(&batch, &[system::BATCH_ID])?.remove(0))?;
            let values = [conform(&batch, &self.data)?.columns(), system_columns.columns()].concat();
            sink.push(RecordBatch::try_new(Arc::clone(&self.silver), values)?).await?;
        }
        sink.finish().await
    }
}

impl Derivation<'_> {
    /// A version names only its load, so a load that loses an arrival is written again whole.
    pub(super) async fn append(&self) -> Result<(Change, Counts)> {
        let before = self.before.clone().unwrap_or_else(|| Snapshot::empty(Arc::clone(&self.schema)));
        let withdrawn: Vec<i64> = self
            .changed
            .iter()
            .filter(|arrival| !arrival.is_accepted())
            .map(|arrival| load_id(arrival.time()))
            .collect();
        let is_new = |id: i64| self.before.is_none() || self.changed.iter().any(|changed| changed.id == id);
        let wanted: Vec<_> = self
            .accepted
            .iter()
            .copied()
            .filter(|arrival| is_new(arrival.id) || withdrawn.contains(&load_id(arrival.time())))
            .collect();

        let in_withdrawn_load =
            KeySet::new(vec![Arc::new(Int64Array::from(withdrawn))])?.holds(vec![column(system::TIMESTAMP)]);
        let (replaced, mut after) = before.split_by(&in_withdrawn_load);
        let appender =
            Appender { data: Arc::clone(&self.data), silver: Arc::clone(&self.schema), folder: self.folder.clone() };
        let mut sink = appender.sink(self.engine);
        let mut staying = self.engine.stream(&replaced.scan()?.filter(!in_withdrawn_load)?.build()?).await?;
        while let Some(batch) = staying.try_next().await? {
            sink.push(batch).await?;
        }
        let records = self.records_of(&wanted)?.build()?;
        let written = match self.append_on_cluster(&appender, &records).await? {
            Some(new) => before.with_files([sink.finish().await?.files, new].concat()),
            None => appender.write(sink, self.engine.stream(&records).await?).await?,
        };

        let mut difference = Difference::UNKNOWN;
        if self.before.is_some() {
            let old = self.engine.collect_if_few(&replaced.scan()?.build()?).await?;
            let new = self.engine.collect_if_few(&written.scan()?.build()?).await?;
            difference.rows = old.zip(new).map(|(old, new)| ChangedRows { old, new });
            difference.since = self.changed.iter().map(|arrival| arrival.time()).min().unwrap_or(EVER);
        }
        after.files.extend(written.files);
        let read = self.read();
        let deleted = (before.rows() as u64 + read.read).saturating_sub(after.rows() as u64);
        Ok((Change::new(after, Some(difference)), Counts { added: read.read, deleted, ..read }))
    }
}
