//! Replaces some rows of a table by rewriting only the files that hold them, and in those only the columns that differ.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, Scalar, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::{gt_eq, lt_eq};
use datafusion::arrow::compute::{
    SortColumn, concat_batches, filter_record_batch, interleave, lexsort_to_indices, not, take_record_batch,
};
use datafusion::arrow::datatypes::SchemaRef;
use futures::future::try_join_all;
use itertools::Itertools;
use medal_common::{Error, Result};
use medal_store::Folder;

use crate::encoded::Encoded;
use crate::engine::{Engine, column, spawn};
use crate::file::{DataFile, bounds};
use crate::hash::key_hashes;
use crate::keys::KeySet;
use crate::rows::columns_of;
use crate::snapshot::Snapshot;
use crate::stats::Bound;
use crate::write::{Sink, write_file};

#[derive(Clone)]
pub struct Patch {
    /// The rows to take out: those whose `columns` make one of these keys.
    remove: Arc<KeySet>,
    columns: Vec<String>,
    /// Those rows themselves, in the order that made `remove`, where the caller has them.
    known: Option<RecordBatch>,
    add: RecordBatch,
    /// The columns on which files should keep narrow ranges.
    cluster: Vec<String>,
    /// The columns by which a new row is put in an old one's place. With none, all of them.
    identity: Vec<String>,
}

impl Patch {
    /// Puts `add` in place of all the rows whose `columns` make one of these `slices`.
    pub fn of_slices(slices: Arc<KeySet>, columns: Vec<String>, add: RecordBatch, identity: Vec<String>) -> Self {
        Self { remove: slices, cluster: columns.clone(), columns, known: None, add, identity }
    }

    /// Puts `add` in place of `rows`, which `identity` tells from all others.
    pub fn of_known_rows(
        rows: RecordBatch,
        identity: Vec<String>,
        add: RecordBatch,
        cluster: Vec<String>,
    ) -> Result<Self> {
        let remove = KeySet::new(columns_of(&rows, &identity)?)?;
        Ok(Self { remove, columns: identity.clone(), known: Some(rows), add, cluster, identity })
    }

    pub fn adding(&self, add: RecordBatch) -> Self {
        Self { add, ..self.clone() }
    }

    /// The patched table, and the rows taken out.
    pub async fn apply(self, engine: &Engine, table: &Snapshot, folder: &Folder) -> Result<(Snapshot, RecordBatch)> {
        let (touched, mut after) =
            table.split_by(&self.remove.holds(self.columns.iter().map(|name| column(name)).collect()));
        let (mut homeless, mut rewrites) = (BooleanBuffer::new_set(self.add.num_rows()), Vec::new());
        for file in touched.files {
            let inside = &self.within_bounds(&file)? & &homeless;
            homeless = &homeless ^ &inside;
            let share = self.adding(filter_record_batch(&self.add, &inside.into())?);
            rewrites.push(spawn(share.rewrite(engine.clone(), file, Arc::clone(&table.schema), folder.clone())));
        }
        let homeless = filter_record_batch(&self.add, &homeless.into())?;
        after.files.extend(self.write_clustered(engine, homeless, &table.schema, folder).await?);
        let mut removed = Vec::new();
        for (files, rows) in try_join_all(rewrites).await? {
            after.files.extend(files);
            removed.push(rows);
        }
        Ok((after, concat_batches(&table.schema, &removed)?))
    }

    fn within_bounds(&self, file: &Arc<DataFile>) -> Result<BooleanBuffer> {
        let mut inside = BooleanBuffer::new_set(self.add.num_rows());
        for (name, values) in self.cluster.iter().zip(columns_of(&self.add, &self.cluster)?) {
            let [least, greatest] = [Bound::Least, Bound::Greatest]
                .map(|bound| bounds(std::slice::from_ref(file), name, values.data_type(), bound));
            if least.is_valid(0) && greatest.is_valid(0) {
                let (above, below) = (gt_eq(&values, &Scalar::new(least))?, lt_eq(&values, &Scalar::new(greatest))?);
                inside = &inside & &(above.values() & below.values());
                inside = values.nulls().map_or(inside.clone(), |nulls| &inside & nulls.inner());
            }
        }
        Ok(inside)
    }

    /// The files that replace this one, and the rows that it loses.
    async fn rewrite(
        self,
        engine: Engine,
        file: Arc<DataFile>,
        schema: SchemaRef,
        folder: Folder,
    ) -> Result<(Vec<Arc<DataFile>>, RecordBatch)> {
        let slot = engine.slot().await?;
        let mut encoded = Encoded::read(&file).await?;
        let (goes, removed) = self.rows_to_remove(&encoded, &schema)?;
        if removed.num_rows() == self.add.num_rows() {
            let Some(changed) = self.changed_columns(&encoded, &goes, &removed)? else {
                return Ok((vec![file], removed));
            };
            match encoded.copy_with(changed, &schema, &folder).await? {
                Some(copy) => return Ok((vec![copy], removed)),
                None => encoded = Encoded::read(&file).await?,
            }
        }
        let mut kept = encoded.decode(&schema, Some(&not(&goes)?))?;
        drop(encoded);
        kept.push(self.add.clone());
        let files = match kept.iter().map(RecordBatch::num_rows).sum::<usize>() {
            0 => Vec::new(),
            rows if rows <= engine.file_rows * 3 / 2 => vec![write_file(&folder, &schema, kept).await?],
            _ => {
                drop(slot);
                self.write_clustered(&engine, concat_batches(&schema, &kept)?, &schema, &folder).await?
            }
        };
        Ok((files, removed))
    }

    /// Which of the file's rows go, and those rows in order.
    fn rows_to_remove(&self, file: &Encoded, schema: &SchemaRef) -> Result<(BooleanArray, RecordBatch)> {
        let indices: Vec<usize> = self.columns.iter().map(|name| schema.index_of(name)).try_collect()?;
        let (mut goes, mut found) = (Vec::new(), Vec::new());
        for keys in file.decode(&Arc::new(schema.project(&indices)?), None)? {
            for index in (0..keys.num_rows()).map(self.remove.finder(keys.columns())?) {
                goes.push(index.is_some());
                found.extend(index);
            }
        }
        let goes = BooleanArray::from(goes);
        let removed = match &self.known {
            Some(known) => take_record_batch(known, &UInt32Array::from(found))?,
            None => file.decode_whole(schema, Some(&goes))?,
        };
        Ok((goes, removed))
    }

    /// The whole of each column that differs once every added row is in the place of a removed one. `None` if none does.
    fn changed_columns(
        &self,
        file: &Encoded,
        goes: &BooleanArray,
        removed: &RecordBatch,
    ) -> Result<Option<RecordBatch>> {
        // Any pairing gives the right rows. Pairing like with like leaves most columns as they are.
        let in_order = |rows: &RecordBatch| {
            let identity =
                if self.identity.is_empty() { rows.columns().to_vec() } else { columns_of(rows, &self.identity)? };
            Ok::<_, Error>(key_hashes(&identity)?.into_iter().zip(0_u32..).sorted_unstable().map(|(_, row)| row))
        };
        let successors = in_order(removed)?.zip(in_order(&self.add)?).sorted_unstable().map(|(_, added)| added);
        let added = take_record_batch(&self.add, &UInt32Array::from_iter_values(successors))?;
        let differs = |index: &usize| removed.column(*index).to_data() != added.column(*index).to_data();
        let changed: Vec<usize> = (0..removed.num_columns()).filter(differs).collect();
        if changed.is_empty() {
            return Ok(None);
        }
        let (old, added) =
            (file.decode_whole(&Arc::new(removed.schema().project(&changed)?), None)?, added.project(&changed)?);
        let mut origins: Vec<(usize, usize)> = (0..old.num_rows()).map(|row| (0, row)).collect();
        goes.values().set_indices().enumerate().for_each(|(successor, row)| origins[row] = (1, successor));
        let merged = |(old, added): (&ArrayRef, &ArrayRef)| interleave(&[old, added], &origins);
        Ok(Some(RecordBatch::try_new(
            old.schema(),
            old.columns().iter().zip(added.columns()).map(merged).try_collect()?,
        )?))
    }

    async fn write_clustered(
        &self,
        engine: &Engine,
        mut rows: RecordBatch,
        schema: &SchemaRef,
        folder: &Folder,
    ) -> Result<Vec<Arc<DataFile>>> {
        if rows.num_rows() > engine.file_rows && !self.cluster.is_empty() {
            let order: Vec<_> = columns_of(&rows, &self.cluster)?
                .into_iter()
                .map(|values| SortColumn { values, options: None })
                .collect();
            rows = take_record_batch(&rows, &lexsort_to_indices(&order, None)?)?;
        }
        let mut sink = Sink::new(engine, folder, schema);
        sink.push(rows).await?;
        Ok(sink.finish().await?.files)
    }
}
