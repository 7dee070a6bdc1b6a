//! Replaces some rows of a table by rewriting only the files that hold them.

use std::sync::Arc;

use datafusion::arrow::array::Array;
use datafusion::arrow::array::{BooleanArray, RecordBatch, Scalar};
use datafusion::arrow::compute::kernels::cmp::{gt_eq, lt_eq};
use datafusion::arrow::compute::{
    SortColumn, and, concat_batches, filter_record_batch, lexsort_to_indices, not, prep_null_mask_filter,
    take_record_batch,
};
use futures::future::try_join_all;

use super::stats::{Bound, bounds};
use super::{DataFile, Digest, KeySet, Sink, Snapshot, columns_of, write_file};
use crate::Result;
use crate::engine::{Engine, column, spawn};
use crate::store::Folder;

#[derive(Clone)]
pub(crate) struct Patch {
    /// The rows to take out: those whose `columns` make one of these keys.
    pub remove: Arc<KeySet>,
    pub columns: Vec<String>,
    pub add: RecordBatch,
    /// The columns on which files should keep narrow ranges.
    pub cluster: Vec<String>,
}

impl Patch {
    /// The patched table, and the rows taken out.
    pub async fn apply(self, engine: &Engine, table: &Snapshot, folder: &Folder) -> Result<(Snapshot, RecordBatch)> {
        let (touched, mut after) =
            table.split_by(&self.remove.holds(self.columns.iter().map(|name| column(name)).collect()));
        let (mut homeless, mut rewrites) = (self.add.clone(), Vec::new());
        for file in touched.files {
            let inside = self.within_bounds(&homeless, &file)?;
            let share = Self { add: filter_record_batch(&homeless, &inside)?, ..self.clone() };
            homeless = filter_record_batch(&homeless, &not(&inside)?)?;
            rewrites.push(spawn(share.rewrite(engine.clone(), file, table.with_files([]), folder.clone())));
        }
        after.files.extend(write_clustered(engine, &homeless, &self.cluster, table, folder).await?.files);
        let mut removed = Vec::new();
        for (files, rows) in try_join_all(rewrites).await? {
            after.files.extend(files);
            removed.extend(rows);
        }
        Ok((after, concat_batches(&table.schema, &removed)?))
    }

    fn within_bounds(&self, rows: &RecordBatch, file: &Arc<DataFile>) -> Result<BooleanArray> {
        let mut inside = BooleanArray::from(vec![true; rows.num_rows()]);
        for (name, values) in self.cluster.iter().zip(columns_of(rows, &self.cluster)?) {
            let [least, greatest] = [Bound::Least, Bound::Greatest]
                .map(|bound| bounds(std::slice::from_ref(file), name, values.data_type(), bound));
            if least.is_valid(0) && greatest.is_valid(0) {
                inside = and(
                    &inside,
                    &and(&gt_eq(&values, &Scalar::new(least))?, &lt_eq(&values, &Scalar::new(greatest))?)?,
                )?;
            }
        }
        Ok(if inside.null_count() == 0 { inside } else { prep_null_mask_filter(&inside) })
    }

    async fn rewrite(
        self,
        engine: Engine,
        file: Arc<DataFile>,
        table: Snapshot,
        folder: Folder,
    ) -> Result<(Vec<Arc<DataFile>>, Vec<RecordBatch>)> {
        let slot = engine.slot().await?;
        let (mut kept, mut removed) = (Vec::new(), Vec::new());
        for batch in file.read(&table.schema).await? {
            let goes = self.remove.contains(&columns_of(&batch, &self.columns)?)?;
            removed.push(filter_record_batch(&batch, &goes)?);
            kept.push(filter_record_batch(&batch, &not(&goes)?)?);
        }
        let all: Vec<String> = table.schema.fields().iter().map(|field| field.name().clone()).collect();
        let digest = Digest::new(&[], &all);
        if digest.of_rows(&removed)?.compare(digest.of_rows([&self.add])?).differing_keys() == 0 {
            return Ok((vec![file], removed));
        }
        kept.push(self.add);
        let files = match kept.iter().map(RecordBatch::num_rows).sum::<usize>() {
            0 => Vec::new(),
            rows if rows <= engine.file_rows * 3 / 2 => vec![write_file(&folder, &table.schema, kept).await?],
            _ => {
                drop(slot);
                write_clustered(&engine, &concat_batches(&table.schema, &kept)?, &self.cluster, &table, &folder)
                    .await?
                    .files
            }
        };
        Ok((files, removed))
    }
}

async fn write_clustered(
    engine: &Engine,
    rows: &RecordBatch,
    cluster: &[String],
    table: &Snapshot,
    folder: &Folder,
) -> Result<Snapshot> {
    let mut sink = Sink::new(engine, folder, &table.schema);
    if rows.num_rows() > engine.file_rows && !cluster.is_empty() {
        let order: Vec<_> =
            columns_of(rows, cluster)?.into_iter().map(|values| SortColumn { values, options: None }).collect();
        sink.push(take_record_batch(rows, &lexsort_to_indices(&order, None)?)?).await?;
    } else {
        sink.push(rows.clone()).await?;
    }
    sink.finish().await
}
