//! How a table differs between two of its revisions, in files.
//!
//! A reader that was left behind needs every change since its cursor, so one set can be followed by the next.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use futures::future::try_join_all;
use medal_common::time::Micros;
use medal_common::{Error, Result};
use medal_store::Folder;

use crate::change::{ChangedRows, Difference};
use crate::engine::Engine;
use crate::file::DataFile;
use crate::rows::conform;
use crate::snapshot::Snapshot;
use crate::write::Sink;

/// A set with more files than this is written again, without the rows that came and went.
const MOST_FILES: usize = 32;

/// A [`Difference`] whose rows are in files.
#[derive(Clone, Debug)]
pub struct ChangeSet {
    /// `None` where they were too many to follow.
    pub rows: Option<RowFiles>,
    pub only_columns: Option<BTreeSet<String>>,
    pub since: Micros,
}

/// A row may be on both sides, if one change added it and a later one removed it.
#[derive(Clone, Debug)]
pub struct RowFiles {
    pub old: Vec<Arc<DataFile>>,
    pub new: Vec<Arc<DataFile>>,
    /// Of both sides, once they are decoded.
    pub bytes: usize,
}

impl ChangeSet {
    /// Keeps only the columns of `schema`.
    pub async fn write(engine: &Engine, difference: &Difference, schema: &SchemaRef, folder: &Folder) -> Result<Self> {
        let side = |rows| async move {
            let mut sink = Sink::new(engine, folder, schema);
            sink.push(conform(rows, schema)?).await?;
            sink.finish().await.map(|written| written.files)
        };
        let mut rows = None;
        if let Some(changed) = &difference.rows {
            let (old, new) = tokio::try_join!(side(&changed.old), side(&changed.new))?;
            rows = Some(RowFiles { old, new, bytes: changed.bytes() });
        }
        Ok(Self { rows, only_columns: difference.only_columns.clone(), since: difference.since })
    }

    /// Under the table's present `schema`. `None` if one of its files is gone.
    pub async fn read(&self, engine: &Engine, schema: &SchemaRef) -> Result<Option<Difference>> {
        let mut difference = Difference { rows: None, only_columns: self.only_columns.clone(), since: self.since };
        if let Some(rows) = self.rows.as_ref().filter(|rows| rows.bytes <= engine.change_bytes) {
            if try_join_all(self.files().map(|file| file.folder.exists(&file.name))).await?.contains(&false) {
                return Ok(None);
            }
            let [old, new] =
                [&rows.old, &rows.new].map(|files| Snapshot { schema: Arc::clone(schema), files: files.clone() });
            let (old, new) = tokio::try_join!(old.read_whole(), new.read_whole())?;
            difference.rows = Some(ChangedRows { old, new }.net()?);
        }
        Ok(Some(difference))
    }

    /// This change and the next as one. No file is read.
    pub fn then(self, next: Self) -> Self {
        let both = |(first, next): (RowFiles, RowFiles)| RowFiles {
            old: [first.old, next.old].concat(),
            new: [first.new, next.new].concat(),
            bytes: first.bytes.saturating_add(next.bytes),
        };
        Self {
            rows: self.rows.zip(next.rows).map(both),
            only_columns: self.only_columns.zip(next.only_columns).map(|(first, next)| &first | &next),
            since: self.since.min(next.since),
        }
    }

    /// The same change in few files, or in none if it has grown too large to follow. So a set stays small however many
    /// changes it gathers.
    pub async fn bounded(self, engine: &Engine, schema: &SchemaRef, folder: &Folder) -> Result<Self> {
        if self.files().count() <= MOST_FILES && self.rows.as_ref().is_none_or(|rows| rows.bytes <= engine.change_bytes)
        {
            return Ok(self);
        }
        match self.read(engine, schema).await {
            Ok(Some(difference)) => Self::write(engine, &difference, schema, folder).await,
            Err(error @ Error::Store(_)) => Err(error),
            // The rows only save work, so a damaged file must not stop every later run.
            Ok(None) | Err(_) => Ok(Self { rows: None, ..self }),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<DataFile>> {
        self.rows.iter().flat_map(|rows| rows.old.iter().chain(&rows.new))
    }
}
