//! Moves rows between files for a table's readers: sorts them, and keeps the files few. No row changes.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, make_comparator};
use datafusion::arrow::compute::{SortOptions, sort_to_indices};
use futures::TryStreamExt;
use itertools::Itertools;
use medal_common::Result;
use medal_store::Folder;

use crate::change::Change;
use crate::engine::{Engine, column};
use crate::file::{DataFile, bounds};
use crate::snapshot::Snapshot;
use crate::stats::Bound;
use crate::write::{Sink, write_file};

/// The table's rows in new files, sorted by these columns. The sort can spill.
pub async fn sorted_files(engine: &Engine, table: &Snapshot, by: &[String], folder: &Folder) -> Result<Snapshot> {
    let sorted = table.scan()?.sort(by.iter().map(|name| column(name).sort(true, true)))?;
    let (mut rows, mut sink) = (engine.stream(&sorted.build()?).await?, Sink::new(engine, folder, &table.schema));
    while let Some(batch) = rows.try_next().await? {
        sink.push(batch).await?;
    }
    sink.finish().await
}

impl Snapshot {
    /// How many rows are in files that would have to go for the others not to overlap in this column.
    pub fn rows_out_of_order(&self, name: &str) -> Result<usize> {
        let data_type = self.schema.field_with_name(name)?.data_type();
        let [least, greatest] =
            [Bound::Least, Bound::Greatest].map(|bound| bounds(&self.files, name, data_type, bound));
        let compare = make_comparator(&least, &greatest, SortOptions::default())?;
        let (mut last, mut rows) = (None, 0);
        for file in sort_to_indices(&greatest, None, None)?.values().iter().map(|file| *file as usize) {
            match last {
                Some(last) if least.is_valid(file) && compare(file, last).is_lt() => rows += self.files[file].rows(),
                _ => last = Some(file),
            }
        }
        Ok(rows)
    }
}

/// Where a table has more than `most` files, merges neighbours in the column `along` until it has about half as many.
pub async fn grow_files(
    engine: &Engine,
    change: &mut Change,
    published: &Snapshot,
    folder: &Folder,
    most: usize,
    along: Option<&str>,
) -> Result<()> {
    let table = change.after.clone();
    if table.files.len() <= most {
        return Ok(());
    }
    let order = match along {
        Some(name) => sort_to_indices(&table.least_values(name)?, None, None)?.values().to_vec(),
        None => (0..).take(table.files.len()).collect(),
    };
    let standing = Standing::of(published);
    let (rows, bytes) = (table.rows().div_ceil(most.div_ceil(3)), engine.change_bytes as u64 / 2);
    let mut runs: [Vec<Snapshot>; 2] = Default::default();
    for file in order.into_iter().map(|file| &table.files[file as usize]) {
        let Some(was_published) = standing.was_published(file) else { continue };
        let own = &mut runs[usize::from(was_published)];
        match own.last_mut().filter(|run| run.rows() + file.rows() <= rows && run.bytes() + file.bytes <= bytes) {
            Some(run) => run.files.push(Arc::clone(file)),
            None => own.push(table.with_files([Arc::clone(file)])),
        }
    }
    for (runs, was_published) in runs.into_iter().zip([false, true]) {
        for run in runs.into_iter().filter(|run| run.files.len() > 1) {
            let mut batches = Vec::new();
            for file in &run.files {
                batches.extend(file.read(&table.schema).await?);
            }
            let merged = write_file(folder, &table.schema, batches).await?;
            change.rearrange(run.files, vec![merged], was_published).await;
        }
    }
    Ok(())
}

/// A table's published files.
pub(crate) struct Standing<'a> {
    names: HashSet<&'a str>,
    versions: HashSet<crate::file::FileVersion<'a>>,
}

impl<'a> Standing<'a> {
    pub fn of(published: &'a Snapshot) -> Self {
        let names = published.files.iter().map(|file| file.name.as_str()).collect();
        Self { names, versions: published.files.iter().map(|file| file.version()).collect() }
    }

    /// `None` for a published file that has just lost rows. It is both old and new, and so is left where it is.
    pub fn was_published(&self, file: &DataFile) -> Option<bool> {
        let is_same = self.versions.contains(&file.version());
        (is_same == self.names.contains(file.name.as_str())).then_some(is_same)
    }
}

impl Change {
    /// Puts `new` files in place of `old` ones, which hold the same rows.
    pub async fn rearrange(&mut self, old: Vec<Arc<DataFile>>, new: Vec<Arc<DataFile>>, were_published: bool) {
        let names: HashSet<String> = old.iter().map(|file| file.name.clone()).collect();
        self.after.files.retain(|file| !names.contains(&file.name));
        if were_published {
            self.rearranged.extend(names.into_iter().chain(new.iter().map(|file| file.name.clone())).collect_vec());
        } else {
            self.after.with_files(old).discard().await;
        }
        self.after.files.extend(new);
    }
}
