//! Small tables from text, for the tests of this crate and of those that build on it.
#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;
use medal_store::Folder;

use crate::engine::{Engine, EngineSettings};
use crate::rows::schema_of;
use crate::snapshot::Snapshot;
use crate::write::Sink;

/// Its files hold four rows, so that a few rows make several.
pub fn engine() -> Engine {
    let settings = EngineSettings {
        threads: 2,
        memory_limit: 256 << 20,
        batch_rows: 3,
        file_rows: 4,
        change_bytes: None,
        sort_merge_joins: false,
    };
    Engine::new(settings).unwrap()
}

/// From `name type` pairs, parted by semicolons.
pub fn schema(columns: &str) -> SchemaRef {
    schema_of(columns.split(';').map(|column| column.trim().split_once(' ').unwrap())).unwrap()
}

/// Each row is its values, parted by `|`. An empty one is null.
pub fn batch(schema: &SchemaRef, rows: &[&str]) -> RecordBatch {
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        let texts: StringArray =
            rows.iter().map(|row| row.split('|').nth(index).filter(|text| !text.is_empty())).collect();
        medal_sql::cast(&(Arc::new(texts) as ArrayRef), field.data_type()).unwrap()
    });
    RecordBatch::try_new(Arc::clone(schema), columns.collect()).unwrap()
}

pub async fn table(folder: &Folder, schema: &SchemaRef, rows: &[&str]) -> Snapshot {
    let mut sink = Sink::new(&engine(), folder, schema);
    sink.push(batch(schema, rows)).await.unwrap();
    sink.finish().await.unwrap()
}

/// Sorted, and in the form that [`batch`] takes.
pub fn lines(rows: &RecordBatch) -> Vec<String> {
    let texts = rows.columns().iter().map(|values| medal_sql::cast(values, &DataType::Utf8).unwrap()).collect_vec();
    let line =
        |row| texts.iter().map(|values| values.as_string::<i32>().iter().nth(row).flatten().unwrap_or("")).join("|");
    (0..rows.num_rows()).map(line).sorted().collect()
}

/// The columns that readers see.
pub async fn lines_of(table: &Snapshot) -> Vec<String> {
    lines(&table.with_schema(table.visible_schema()).read_whole().await.unwrap())
}
