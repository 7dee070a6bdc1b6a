//! Reads a table's Delta log into a snapshot, and spells a staged change as Delta actions.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::{Field, Schema};
use deltalake_core::kernel::StructType;
use deltalake_core::kernel::engine::arrow_conversion::TryFromArrow;
use deltalake_core::logstore::{StorageConfig, default_logstore};
use deltalake_core::{DeltaTable, DeltaTableError};
use medal_plan::TableName;
use object_store::prefix::PrefixStore;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::Commit;
use crate::store::Folder;
use crate::table::{Change, DataFile, FileStats, Snapshot};
use crate::{Error, Result};

pub(crate) fn commit_file(version: u64) -> String {
    format!("_delta_log/{version:020}.json")
}

/// A Delta table at one version.
#[derive(Debug)]
pub(crate) struct Published {
    pub version: u64,
    pub snapshot: Snapshot,
    /// What another writer turned on that makes the files alone give wrong rows.
    foreign_feature: Option<&'static str>,
    metadata: Value,
    /// How to remove each file that another writer added, by name.
    removals: BTreeMap<String, Value>,
}

fn delta_table(folder: &Folder) -> Result<DeltaTable, DeltaTableError> {
    // The store is handed over ready, so the URL only carries the path, and tells whether listings have to be sorted.
    let root = if folder.local.is_some() { "file:///" } else { "medal://lake" };
    let mut url = Url::parse(root).map_err(|error| DeltaTableError::InvalidTableLocation(error.to_string()))?;
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(folder.path.parts()).push("");
    }
    let table_store = Arc::new(PrefixStore::new(Arc::clone(&folder.store), folder.path.clone()));
    Ok(DeltaTable::new(default_logstore(table_store, Arc::clone(&folder.store), &url, &StorageConfig::default())))
}

pub(crate) async fn checkpoint(folder: Folder) -> Result<(), DeltaTableError> {
    let mut table = delta_table(&folder)?;
    table.load().await?;
    deltalake_core::checkpoints::create_checkpoint(&table, None).await
}

impl Published {
    /// At `version`, else the latest. `None` if the folder holds no table.
    pub async fn load(name: &TableName, folder: &Folder, version: Option<u64>) -> Result<Option<Self>> {
        let unreadable = |cause| Error::DeltaLog { table: name.clone(), cause: Box::new(cause) };
        if folder.local.as_ref().is_some_and(|place| !place.exists()) {
            return Ok(None);
        }
        let mut table = delta_table(folder).map_err(unreadable)?;
        match table.update_incremental(version).await {
            Err(DeltaTableError::NotATable(_)) => return Ok(None),
            loaded => loaded.map_err(unreadable)?,
        }
        let state = table.snapshot().map_err(unreadable)?;
        let (mut files, mut removals, mut foreign_feature) = (Vec::new(), BTreeMap::new(), None);
        for file in state.log_data().iter() {
            let name = file.path().into_owned();
            // Other writers cut their statistics short, so only our own rule files out.
            let stats = file
                .stats()
                .filter(|_| name.starts_with(DataFile::OWN_PREFIX))
                .and_then(|stats| serde_json::from_str(&stats).ok());
            let stats = stats
                .unwrap_or_else(|| FileStats { num_records: file.num_records().unwrap_or(1), ..FileStats::default() });
            if !name.starts_with(DataFile::OWN_PREFIX) || file.deletion_vector_descriptor().is_some() {
                removals.insert(name.clone(), json!(file.remove_action(true)));
                foreign_feature = foreign_feature.or(file.deletion_vector_descriptor().map(|_| "deletion vectors"));
            }
            files.push(Arc::new(DataFile { folder: folder.clone(), name, bytes: file.size().unsigned_abs(), stats }));
        }
        if !state.metadata().partition_columns().is_empty() {
            foreign_feature = Some("partition columns");
        } else if state.metadata().configuration().get("delta.columnMapping.mode").is_some_and(|mode| mode != "none") {
            foreign_feature = Some("column mapping");
        }
        let field = |field: &Arc<Field>| {
            let data_type = medal_sql::parse_type(&medal_sql::type_name(field.data_type()))
                .unwrap_or_else(|_| field.data_type().clone());
            Field::new(field.name(), data_type, true)
        };
        let schema =
            Arc::new(Schema::new(state.snapshot().arrow_schema().fields().iter().map(field).collect::<Vec<_>>()));
        let (version, metadata) = (state.version(), json!(state.metadata()));
        Ok(Some(Self { version, snapshot: Snapshot { schema, files }, foreign_feature, metadata, removals }))
    }

    pub fn readable(&self, table: &TableName) -> Result<Snapshot> {
        match self.foreign_feature {
            Some(feature) => Err(Error::ForeignFeature { table: table.clone(), feature }),
            None => Ok(self.snapshot.clone()),
        }
    }
}

/// What a Delta table says of itself beyond its columns' names and types.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Description {
    pub text: Option<String>,
    pub comments: BTreeMap<String, String>,
    pub not_null: Vec<String>,
    pub properties: BTreeMap<String, String>,
}

impl Description {
    pub fn hash(&self) -> String {
        hex::encode(&Sha256::digest(json!(self).to_string())[..8])
    }

    fn metadata(&self, schema: &Schema, before: Option<&Value>, clock: i64) -> Result<Value> {
        let mut columns = json!(StructType::try_from_arrow(schema)?);
        for (column, field) in columns["fields"].as_array_mut().into_iter().flatten().zip(schema.fields()) {
            column["nullable"] = json!(!self.not_null.contains(field.name()));
            column["metadata"] =
                self.comments.get(field.name()).map_or(json!({}), |comment| json!({ "comment": comment }));
        }
        Ok(json!({
            "id": before.map_or_else(|| json!(uuid::Uuid::new_v4().to_string()), |before| before["id"].clone()),
            "description": self.text,
            "format": { "provider": "parquet", "options": {} },
            "schemaString": columns.to_string(),
            "partitionColumns": [],
            "configuration": self.properties,
            "createdTime": before.map_or(json!(clock), |before| before["createdTime"].clone()),
        }))
    }
}

impl Commit {
    /// The commit that takes `table` from `before` to `change.after`. `None` if they are the same.
    pub fn of(
        table: &TableName,
        before: Option<&Published>,
        change: &Change,
        description: &Description,
        (run, token): (u64, &str),
        clock: DateTime<Utc>,
    ) -> Result<Option<Self>> {
        let clock = clock.timestamp_millis();
        let mut actions = Vec::new();
        if before.is_none() {
            actions.push(json!({ "protocol": { "minReaderVersion": 1, "minWriterVersion": 2 } }));
        }
        let old_metadata = before.map(|before| &before.metadata);
        let metadata = description.metadata(&change.after.visible_schema(), old_metadata, clock)?;
        if old_metadata.is_none_or(|old| {
            ["description", "schemaString", "configuration", "partitionColumns"]
                .iter()
                .any(|part| old[part] != metadata[part])
        }) {
            actions.push(json!({ "metaData": metadata }));
        }
        let old_files = before.map_or(&[][..], |before| &before.snapshot.files);
        let names = |files: &[Arc<DataFile>]| files.iter().map(|file| file.name.clone()).collect::<HashSet<_>>();
        let (old_names, new_names) = (names(old_files), names(&change.after.files));
        let is_news = |file: &DataFile| !change.rearranged.contains(&file.name);
        for file in old_files.iter().filter(|file| !new_names.contains(&file.name)) {
            let mut remove = before.and_then(|before| before.removals.get(&file.name)).cloned().unwrap_or_else(|| {
                json!({ "path": file.name, "extendedFileMetadata": true, "partitionValues": {}, "size": file.bytes })
            });
            remove["deletionTimestamp"] = json!(clock);
            remove["dataChange"] = json!(is_news(file));
            actions.push(json!({ "remove": remove }));
        }
        for file in change.after.files.iter().filter(|file| !old_names.contains(&file.name)) {
            let stats = serde_json::to_string(&file.stats).ok();
            actions.push(json!({ "add": {
                "path": file.name, "partitionValues": {}, "size": file.bytes, "modificationTime": clock,
                "dataChange": is_news(file), "stats": stats,
            } }));
        }
        if actions.is_empty() {
            return Ok(None);
        }
        let info = json!({ "commitInfo": {
            "timestamp": clock, "operation": if before.is_some() { "WRITE" } else { "CREATE TABLE" }, "operationParameters": {},
            "engineInfo": concat!("medal/", env!("CARGO_PKG_VERSION")), "txnId": token,
        } });
        let transaction = json!({ "txn": { "appId": "medal", "version": run } });
        let actions = [info, transaction].iter().chain(&actions).map(|action| format!("{action}\n")).collect();
        Ok(Some(Self { table: table.clone(), version: before.map_or(0, |before| before.version + 1), actions }))
    }
}
