//! Spells a staged change as Delta actions.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::Schema;
use deltalake_core::kernel::StructType;
use deltalake_core::kernel::engine::arrow_conversion::TryFromArrow;
use medal_plan::TableName;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Commit, Published};
use crate::Result;
use crate::table::{Change, DataFile};

/// The folder, in a table's, of its change data feed.
pub(crate) const CHANGE_DATA: &str = "_change_data";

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

    pub fn has_change_feed(&self) -> bool {
        self.properties.get("delta.enableChangeDataFeed").is_some_and(|value| value == "true")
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

/// The run that makes a commit.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub run: u64,
    pub token: &'a str,
    pub clock: DateTime<Utc>,
}

impl Commit {
    /// The commit that takes `table` from `before` to `change.after`, with the change data files in `feed`. `None` if
    /// they are the same.
    pub fn of(
        table: &TableName,
        before: Option<&Published>,
        change: &Change,
        feed: &[Arc<DataFile>],
        description: &Description,
        writer: Writer,
    ) -> Result<Option<Self>> {
        let (clock, mut actions) = (writer.clock.timestamp_millis(), Vec::new());
        let writer_version = if description.has_change_feed() { 4 } else { 2 };
        if before.is_none_or(|before| before.writer_version < writer_version) {
            actions.push(json!({ "protocol": { "minReaderVersion": 1, "minWriterVersion": writer_version } }));
        }
        let old_metadata = before.map(|before| &before.metadata);
        let metadata = description.metadata(&change.after.visible_schema(), old_metadata, clock)?;
        let parts = ["description", "schemaString", "configuration", "partitionColumns"];
        if old_metadata.is_none_or(|old| parts.iter().any(|part| old[part] != metadata[part])) {
            actions.push(json!({ "metaData": metadata }));
        }
        actions.extend(file_actions(before, change, clock));
        actions.extend(feed.iter().map(|file| {
            let path = format!("{CHANGE_DATA}/{}", file.name);
            json!({ "cdc": { "path": path, "partitionValues": {}, "size": file.bytes, "dataChange": false } })
        }));
        if actions.is_empty() {
            return Ok(None);
        }
        let info = json!({ "commitInfo": {
            "timestamp": clock, "operation": if before.is_some() { "WRITE" } else { "CREATE TABLE" },
            "operationParameters": {}, "engineInfo": concat!("medal/", env!("CARGO_PKG_VERSION")), "txnId": writer.token,
        } });
        let transaction = json!({ "txn": { "appId": "medal", "version": writer.run } });
        let actions = [info, transaction].iter().chain(&actions).map(|action| format!("{action}\n")).collect();
        Ok(Some(Self { table: table.clone(), version: before.map_or(0, |before| before.version + 1), actions }))
    }
}

fn file_actions(before: Option<&Published>, change: &Change, clock: i64) -> Vec<Value> {
    let old_files = before.map_or(&[][..], |before| &before.snapshot.files);
    let names = |files: &[Arc<DataFile>]| files.iter().map(|file| file.name.clone()).collect::<HashSet<_>>();
    let (old_names, new_names) = (names(old_files), names(&change.after.files));
    let is_news = |file: &DataFile| !change.rearranged.contains(&file.name);
    let removes = old_files.iter().filter(|file| !new_names.contains(&file.name)).map(|file| {
        let mut remove = before.and_then(|before| before.removals.get(&file.name)).cloned().unwrap_or_else(
            || json!({ "path": file.name, "extendedFileMetadata": true, "partitionValues": {}, "size": file.bytes }),
        );
        remove["deletionTimestamp"] = json!(clock);
        remove["dataChange"] = json!(is_news(file));
        json!({ "remove": remove })
    });
    let adds = change.after.files.iter().filter(|file| !old_names.contains(&file.name)).map(|file| {
        json!({ "add": {
            "path": file.name, "partitionValues": {}, "size": file.bytes, "modificationTime": clock,
            "dataChange": is_news(file), "stats": serde_json::to_string(&file.stats).ok(),
        } })
    });
    removes.chain(adds).collect()
}

/// The files that a commit adds, removes or describes its changes in, from the table's folder.
pub(super) fn paths(actions: &str) -> impl Iterator<Item = String> {
    #[derive(Deserialize)]
    struct Action {
        add: Option<File>,
        remove: Option<File>,
        cdc: Option<File>,
    }
    #[derive(Deserialize)]
    struct File {
        path: String,
    }
    let actions = actions.lines().filter_map(|line| serde_json::from_str::<Action>(line).ok());
    actions.filter_map(|action| action.add.or(action.remove).or(action.cdc)).map(|file| decoded(&file.path))
}

pub(super) fn decoded(path: &str) -> String {
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
}
