//! Writes silver's files, here or on an executor.

use datafusion::arrow::datatypes::SchemaRef;
use medal_common::Result;
use medal_store::Folder;
use medal_table::{Engine, Sink, Snapshot};
use serde::{Deserialize, Serialize};

use super::fold::{Folded, Tally};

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
pub(crate) struct Stored {
    old: Snapshot,
    pub open: Snapshot,
    pub closed: Snapshot,
    unsettled: Snapshot,
    pub(super) tally: Tally,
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
    pub(super) fn parts(&mut self) -> [&mut Snapshot; 4] {
        [&mut self.old, &mut self.open, &mut self.closed, &mut self.unsettled]
    }

    pub(super) async fn read(self) -> Result<Folded> {
        let (old, open, closed, unsettled) = tokio::try_join!(
            self.old.read_whole(),
            self.open.read_whole(),
            self.closed.read_whole(),
            self.unsettled.read_whole()
        )?;
        Ok(Folded { old, open, closed, unsettled, tally: self.tally })
    }
}
