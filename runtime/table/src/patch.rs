//! Replaces some rows of a table. Only the files with a row that differs are written again, and of those only the
//! columns that differ. Rows that replace none go to new files, so that what arrives together stays together.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{
    SortColumn, concat_batches, filter_record_batch, interleave, lexsort_to_indices, take_record_batch,
};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::prelude::Expr;
use futures::future::try_join_all;
use itertools::Itertools;
use medal_common::{Error, Result};
use medal_store::Folder;
use parking_lot::Mutex;

use crate::encoded::Encoded;
use crate::engine::{Condition, Engine, columns, spawn};
use crate::file::DataFile;
use crate::hash::key_hashes;
use crate::keys::{KeySet, RowOrder};
use crate::rows::columns_of;
use crate::snapshot::Snapshot;
use crate::write::{Sink, write_file};

/// A file is written again once this share of its rows is marked as deleted.
const MOST_DELETED: f64 = 0.5;

#[derive(Clone)]
pub struct Patch {
    /// True of the rows to take out.
    remove: Expr,
    /// Those rows themselves, and the set of their identities, where the caller has them.
    known: Option<(RecordBatch, Arc<KeySet>)>,
    add: RecordBatch,
    /// The columns by which new files are sorted.
    cluster: Vec<String>,
    /// The columns by which a new row is put in an old one's place. With none, all of them.
    identity: Vec<String>,
    marks_deletions: bool,
}

impl Patch {
    /// Puts `add` in place of all the rows for which `remove` is true.
    pub fn of_rows_where(remove: Expr, add: RecordBatch, identity: Vec<String>, cluster: Vec<String>) -> Self {
        Self { remove, known: None, add, cluster, identity, marks_deletions: false }
    }

    /// Puts `add` in place of all the rows whose `slice` columns make one of these `slices`.
    pub fn of_slices(slices: Arc<KeySet>, slice: Vec<String>, add: RecordBatch, identity: Vec<String>) -> Self {
        Self::of_rows_where(slices.holds(columns(&slice)), add, identity, slice)
    }

    /// Puts `add` in place of `rows`, which `identity` tells from all others.
    pub fn of_known_rows(
        rows: RecordBatch,
        identity: Vec<String>,
        add: RecordBatch,
        cluster: Vec<String>,
    ) -> Result<Self> {
        let keys = KeySet::new(columns_of(&rows, &identity)?)?;
        let patch = Self::of_rows_where(keys.holds(columns(&identity)), add, identity, cluster);
        Ok(Self { known: Some((rows, keys)), ..patch })
    }

    pub fn adding(&self, add: RecordBatch) -> Self {
        Self { add, ..self.clone() }
    }

    /// With deletion vectors, a file that loses few of its rows stays as it is.
    pub fn with_deletion_vectors(self, marks_deletions: bool) -> Self {
        Self { marks_deletions, ..self }
    }

    /// The patched table, and the rows taken out.
    pub async fn apply(self, engine: &Engine, table: &Snapshot, folder: &Folder) -> Result<(Snapshot, RecordBatch)> {
        let (touched, mut after) = table.sift_by(&self.remove).await?;
        let read: Vec<usize> =
            self.remove.column_refs().iter().map(|column| table.schema.index_of(&column.name)).try_collect()?;
        let read = Arc::new(table.schema.project(&read)?);
        let patching = Arc::new(Patching {
            condition: engine.condition(self.remove.clone(), &read)?,
            read,
            unplaced: Mutex::new(self.identities(&self.add)?.into_iter().zip(0..).into_group_map()),
            is_lone_file: touched.files.len() == 1,
            engine: engine.clone(),
            schema: Arc::clone(&table.schema),
            folder: folder.clone(),
            patch: self,
        });
        let rewrites = touched.files.into_iter().map(|file| spawn(Arc::clone(&patching).rewrite(file))).collect_vec();
        let mut removed = Vec::new();
        for (file, rows) in try_join_all(rewrites).await? {
            after.files.extend(file);
            removed.push(rows);
        }
        let mut sink = Sink::new(engine, folder, &table.schema);
        sink.push(patching.take_unplaced()?).await?;
        after.files.extend(sink.finish().await?.files);
        Ok((after, concat_batches(&table.schema, &removed)?))
    }

    fn identities(&self, rows: &RecordBatch) -> Result<Vec<u64>> {
        key_hashes(&if self.identity.is_empty() { rows.columns().to_vec() } else { columns_of(rows, &self.identity)? })
    }
}

/// What the files of one patch share.
struct Patching {
    patch: Patch,
    engine: Engine,
    schema: SchemaRef,
    folder: Folder,
    condition: Condition,
    /// The columns that the condition reads.
    read: SchemaRef,
    /// The added rows that no file has taken yet, by the hash of their identity. Any pairing gives the right rows.
    /// Pairing like with like leaves most columns as they are.
    unplaced: Mutex<HashMap<u64, Vec<u32>>>,
    is_lone_file: bool,
}

/// A row of a file that does not stay as it is.
struct Departure {
    position: usize,
    /// Its index among the rows taken out.
    old: usize,
    /// The added row that takes its place.
    successor: Option<u32>,
}

impl Patching {
    /// The file that replaces this one, and the rows that the patch takes out of it.
    async fn rewrite(self: Arc<Self>, file: Arc<DataFile>) -> Result<(Option<Arc<DataFile>>, RecordBatch)> {
        let _slot = self.engine.slot().await?;
        let encoded = Encoded::read(&file).await?;
        let live = file.live_rows()?;
        let (found, old) = self.find(&encoded, live.as_ref())?;
        let departures = self.departures(&found, &old)?;
        if departures.is_empty() {
            return Ok((Some(file), old));
        }
        let mut stays = BooleanBufferBuilder::new(found.len());
        stays.append_buffer(&live.clone().unwrap_or_else(|| BooleanBuffer::new_set(found.len())));
        departures.iter().for_each(|departure| stays.set_bit(departure.position, false));
        let stays = stays.finish();
        let successors: UInt32Array = departures.iter().filter_map(|departure| departure.successor).collect();

        let may_mark = self.patch.marks_deletions && file.name.starts_with(DataFile::OWN_PREFIX);
        if may_mark && stays.count_set_bits() as f64 > stays.len() as f64 * (1.0 - MOST_DELETED) {
            self.unplaced.lock().entry(0).or_default().extend(successors.values());
            return Ok((Some(Arc::new(file.with_only(&stays)?)), old));
        }
        let successors = take_record_batch(&self.patch.add, &successors)?;
        if successors.num_rows() == departures.len() && live.is_none() && encoded.is_one_group() {
            let changed = changed_columns(&encoded, &departures, &old, &successors)?;
            return Ok((encoded.copy_with(changed, &self.schema, &self.folder).await?, old));
        }
        let mut rows = encoded.decode(&self.schema, Some(&stays.into()))?;
        drop(encoded);
        rows.push(successors);
        if self.is_lone_file && file.rows() + self.patch.add.num_rows() <= self.engine.file_rows {
            rows.push(self.take_unplaced()?);
        }
        let is_left = rows.iter().any(|rows| rows.num_rows() > 0);
        Ok((if is_left { Some(write_file(&self.folder, &self.schema, rows).await?) } else { None }, old))
    }

    /// Which of the file's rows are taken out, and those rows in order.
    fn find(&self, file: &Encoded, live: Option<&BooleanBuffer>) -> Result<(BooleanBuffer, RecordBatch)> {
        let (mut found, mut read) = (BooleanBufferBuilder::new(0), Vec::new());
        for values in file.decode(&self.read, None)? {
            let holds = self.condition.holds(&values)?.values().clone();
            let holds = live.map_or(holds.clone(), |live| &holds & &live.slice(found.len(), holds.len()));
            found.append_buffer(&holds);
            read.push(filter_record_batch(&values, &holds.into())?);
        }
        let found = found.finish();
        let old = match &self.patch.known {
            _ if found.count_set_bits() == 0 => RecordBatch::new_empty(Arc::clone(&self.schema)),
            Some((known, keys)) => {
                let identities = columns_of(&concat_batches(&self.read, &read)?, &self.patch.identity)?;
                take_record_batch(
                    known,
                    &(0..found.count_set_bits()).map(keys.finder(&identities)?).collect::<UInt32Array>(),
                )?
            }
            None => file.decode_whole(&self.schema, Some(&BooleanArray::from(found.clone())))?,
        };
        Ok((found, old))
    }

    /// Pairs the old rows with added ones, and leaves out those that come back unchanged.
    fn departures(&self, found: &BooleanBuffer, old: &RecordBatch) -> Result<Vec<Departure>> {
        let identities = self.patch.identities(old)?;
        let successors = {
            let mut unplaced = self.unplaced.lock();
            identities.iter().map(|identity| unplaced.get_mut(identity)?.pop()).collect_vec()
        };
        let order = RowOrder::between(old.columns(), self.patch.add.columns())?;
        let differs = |departure: &Departure| {
            departure.successor.is_none_or(|successor| order.compare(departure.old, successor as usize).is_ne())
        };
        let paired = found.set_indices().zip(successors).enumerate();
        Ok(paired.map(|(old, (position, successor))| Departure { position, old, successor }).filter(differs).collect())
    }

    fn take_unplaced(&self) -> Result<RecordBatch> {
        let rows: UInt32Array = self.unplaced.lock().drain().flat_map(|(_, rows)| rows).sorted_unstable().collect();
        let rows = take_record_batch(&self.patch.add, &rows)?;
        if self.patch.cluster.is_empty() {
            return Ok(rows);
        }
        let sort_by = |values| SortColumn { values, options: None };
        let order = columns_of(&rows, &self.patch.cluster)?.into_iter().map(sort_by).collect_vec();
        Ok(take_record_batch(&rows, &lexsort_to_indices(&order, None)?)?)
    }
}

/// The whole of each column that differs once every successor is in its place.
fn changed_columns(
    file: &Encoded,
    departures: &[Departure],
    old: &RecordBatch,
    successors: &RecordBatch,
) -> Result<RecordBatch> {
    let order = RowOrder::between(old.columns(), successors.columns())?;
    let differs = |column: &usize| {
        departures
            .iter()
            .enumerate()
            .any(|(successor, departure)| order.column_differs(*column, departure.old, successor))
    };
    let changed = (0..old.num_columns()).filter(differs).collect_vec();
    let (stored, successors) =
        (file.decode_whole(&Arc::new(old.schema().project(&changed)?), None)?, successors.project(&changed)?);
    let mut origins: Vec<(usize, usize)> = (0..stored.num_rows()).map(|row| (0, row)).collect();
    departures.iter().enumerate().for_each(|(successor, departure)| origins[departure.position] = (1, successor));
    let merged = |(stored, new): (&ArrayRef, &ArrayRef)| interleave(&[stored as &dyn Array, new], &origins);
    let columns = stored.columns().iter().zip(successors.columns()).map(merged).try_collect()?;
    RecordBatch::try_new(stored.schema(), columns).map_err(Error::from)
}
