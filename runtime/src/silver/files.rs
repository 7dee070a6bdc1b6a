//! Writes silver's files, here or on an executor.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::first_versions;
use super::fold::{Folded, Tally};
use crate::Result;
use crate::engine::{Engine, spawn};
use crate::store::Folder;
use crate::table::{DataFile, Encoded, Sink, Snapshot};

/// Makes a bronze file a silver one by adding the system columns, without decoding the others.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Copier {
    pub schema: SchemaRef,
    pub folder: Folder,
    pub load: i64,
}

impl Copier {
    /// `None` for a file that cannot be copied so.
    pub async fn copy(self: Arc<Self>, file: Arc<DataFile>) -> Result<Option<Arc<DataFile>>> {
        let system_columns = first_versions(Arc::new(Int64Array::from_value(self.load, file.rows())))?;
        Encoded::read(&file).await?.copy_with(system_columns, &self.schema, &self.folder).await
    }

    pub async fn copy_all(self: Arc<Self>, engine: &Engine, bronze: Snapshot) -> Result<Vec<Option<Arc<DataFile>>>> {
        let mut copies = Vec::new();
        for file in bronze.files {
            let (slot, copy) = (engine.slot().await?, Arc::clone(&self).copy(file));
            copies.push(spawn(async move {
                let _slot = slot;
                copy.await
            }));
        }
        try_join_all(copies).await
    }
}

/// Takes each part of a [`Folded`] to files of its own.
pub(super) struct Sinks {
    old: Sink,
    pub open: Sink,
    closed: Sink,
    unsettled: Sink,
    tally: Tally,
}

/// A [`Folded`] in files.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    old: Snapshot,
    pub open: Snapshot,
    pub closed: Snapshot,
    unsettled: Snapshot,
    pub tally: Tally,
}

impl Sinks {
    pub fn new(engine: &Engine, folder: &Folder, schema: &SchemaRef) -> Self {
        let [old, open, closed, unsettled] = [(); 4].map(|()| Sink::new(engine, folder, schema));
        Self { old, open, closed, unsettled, tally: Tally::default() }
    }

    pub async fn push(&mut self, chunk: Folded) -> Result<()> {
        self.tally.add(chunk.tally);
        self.old.push(chunk.old).await?;
        self.open.push(chunk.open).await?;
        self.closed.push(chunk.closed).await?;
        self.unsettled.push(chunk.unsettled).await
    }

    pub async fn finish(self) -> Result<Stored> {
        let (old, open, closed, unsettled) =
            tokio::try_join!(self.old.finish(), self.open.finish(), self.closed.finish(), self.unsettled.finish())?;
        Ok(Stored { old, open, closed, unsettled, tally: self.tally })
    }
}

impl Stored {
    pub async fn adopt(&mut self, folder: &Folder) -> Result<()> {
        try_join_all(
            [&mut self.old, &mut self.open, &mut self.closed, &mut self.unsettled].map(|part| part.adopt(folder)),
        )
        .await
        .map(drop)
    }

    pub async fn read(self) -> Result<Folded> {
        let (old, open, closed, unsettled) =
            tokio::try_join!(whole(&self.old), whole(&self.open), whole(&self.closed), whole(&self.unsettled))?;
        Ok(Folded { old, open, closed, unsettled, tally: self.tally })
    }
}

async fn whole(rows: &Snapshot) -> Result<RecordBatch> {
    let batches = try_join_all(rows.files.iter().map(|file| file.read(&rows.schema))).await?;
    Ok(concat_batches(&rows.schema, batches.iter().flatten())?)
}
