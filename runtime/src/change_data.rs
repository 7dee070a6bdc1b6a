//! The rows that differ between two states of a table, in the form of Delta's change data feed.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::Schema;
use futures::TryStreamExt;
use medal_common::{Counts, Result};
use medal_lake::{CHANGE_DATA, Published};
use medal_plan::{Layer, Load, Plan, TableName, Write, system};
use medal_store::Folder;
use medal_table::{Change, DataFile, Digest, Engine, Sink, Snapshot, columns_of, key_hashes, with_system_columns};

use crate::load_log::arrivals_table;

/// The column that tells how a row changed. Only a table with no change data feed can have taken Delta's name for it.
pub(crate) fn change_type(schema: &Schema) -> String {
    let mut name = "_change_type".to_owned();
    while schema.fields().iter().any(|field| field.name().eq_ignore_ascii_case(&name)) {
        name.insert(0, '_');
    }
    name
}

/// The columns that tell a table's rows apart, if any do.
pub(crate) fn identity(plan: &Plan, table: &TableName) -> Vec<String> {
    let versions = |key: &[String]| [key, &[system::VALID_FROM.to_owned()]].concat();
    match (plan.model(table), plan.source_of(table)) {
        (Some(model), _) if model.is_type_2() => versions(&model.key),
        (Some(model), _) if !matches!(model.write, Write::Snapshot { .. }) => model.key.clone(),
        (_, Some(_)) if table.layer != Layer::Silver => vec![system::ARRIVAL.to_owned(), system::ROW.to_owned()],
        (_, Some(source)) if source.load != Load::Append => versions(&source.versioning.key),
        _ if *table == arrivals_table() => vec!["id".to_owned()],
        _ => Vec::new(),
    }
}

/// Each side without the files that both have.
pub(crate) fn unshared(old: &Snapshot, new: &Snapshot) -> [Snapshot; 2] {
    [(old, new), (new, old)].map(|(side, other)| {
        let theirs: HashSet<_> = other.files.iter().map(|file| file.version()).collect();
        side.with_files(side.files.iter().filter(|file| !theirs.contains(&file.version())).cloned())
    })
}

/// Writes the rows that differ, each with its [`change_type`], to `folder`. Both sides have one schema.
pub(crate) async fn write_changes(
    engine: &Engine,
    [old, new]: &[Snapshot; 2],
    key: &[String],
    folder: &Folder,
) -> Result<(Snapshot, Counts)> {
    let names: Vec<String> = new.schema.fields().iter().map(|field| field.name().clone()).collect();
    let key = if key.iter().all(|part| names.contains(part)) { key } else { &[] };
    let digest = Digest::new(key, &names);
    let (before, after) = tokio::try_join!(digest.of_table(engine, old), digest.of_table(engine, new))?;
    let comparison = before.compare(after);
    let schema = with_system_columns(&new.schema, &[(change_type(&new.schema).as_str(), "string")])?;
    if comparison.differing_keys() == 0 {
        return Ok((Snapshot::empty(schema), comparison.counts));
    }

    // The differing keys of each side, which tell an update from an insert or a delete.
    let mut keys = [HashSet::new(), HashSet::new()];
    for (side, keys) in [old, new].into_iter().zip(&mut keys) {
        let mut rows = engine.stream(&side.scan()?.build()?).await?;
        while !key.is_empty()
            && let Some(batch) = rows.try_next().await?
        {
            keys.extend(key_hashes(&columns_of(&comparison.among(&batch)?, key)?)?);
        }
    }
    let mut sink = Sink::new(engine, folder, &schema);
    for (side, others, alone, paired) in
        [(old, &keys[1], "delete", "update_preimage"), (new, &keys[0], "insert", "update_postimage")]
    {
        let mut rows = engine.stream(&side.scan()?.build()?).await?;
        while let Some(batch) = rows.try_next().await? {
            let batch = comparison.among(&batch)?;
            let hashes = key_hashes(&columns_of(&batch, key)?)?;
            let kind = |row| if hashes.get(row).is_some_and(|hash| others.contains(hash)) { paired } else { alone };
            let mut values = batch.columns().to_vec();
            values.push(Arc::new(StringArray::from_iter_values((0..batch.num_rows()).map(kind))));
            sink.push(RecordBatch::try_new(Arc::clone(&schema), values)?).await?;
        }
    }
    Ok((sink.finish().await?, comparison.counts))
}

/// The change data files for a commit. With none, readers take the files that it adds and removes for the changes.
pub(crate) async fn change_feed(
    engine: &Engine,
    plan: &Plan,
    folder: &Folder,
    table: &TableName,
    before: &Published,
    change: &mut Change,
) -> Result<Vec<Arc<DataFile>>> {
    let schema = change.after.visible_schema();
    // No row can be told in new columns that lack or retype one of its own.
    let only_gains_columns = |before: &Snapshot| {
        before.schema.fields().iter().all(|field| schema.field_with_name(field.name()).is_ok_and(|now| now == &**field))
    };
    let Some(before) = before.readable(table).ok().filter(only_gains_columns) else { return Ok(Vec::new()) };
    let sides = unshared(&before, &change.after).map(|side| {
        let news = side.files.into_iter().filter(|file| !change.rearranged.contains(&file.name));
        Snapshot { schema: Arc::clone(&schema), files: news.collect() }
    });
    if sides[0].files.is_empty() {
        return Ok(Vec::new());
    }
    let (key, folder) = (identity(plan, table), folder.join(CHANGE_DATA));
    let (feed, _) = write_changes(engine, &sides, &key, &folder).await?;
    if feed.files.is_empty() {
        change.rearranged.extend(sides.iter().flat_map(|side| &side.files).map(|file| file.name.clone()));
    }
    Ok(feed.files)
}
