//! Spells a staged change as Delta actions.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::Schema;
use deltalake_core::kernel::StructType;
use deltalake_core::kernel::engine::arrow_conversion::TryFromArrow;
use medal_common::{Error, Result};
use medal_plan::{TableName, properties};
use medal_table::{Change, DataFile};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::delta::Published;
use crate::entry::Commit;
use crate::layout::CHANGE_DATA;

/// What a Delta table says of itself beyond its columns' names and types.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Description {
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
        self.properties.get(properties::CHANGE_FEED).is_some_and(|value| value == "true")
    }

    /// Fails if the table, or its change data feed, could not be read. An undeclared column is not known until it arrives.
    pub fn check_columns(&self, table: &TableName, schema: &Schema) -> Result<()> {
        for field in schema.fields().iter().filter(|field| field.data_type().is_nested()) {
            let described = StructType::try_from_arrow(&Schema::new([Arc::clone(field)]));
            if !described.is_ok_and(|column| serde_json::from_str::<StructType>(&json!(column).to_string()).is_ok()) {
                return Err(Error::NestedColumn { table: table.clone(), column: field.name().clone() });
            }
        }
        let mut names = schema.fields().iter().map(|field| field.name());
        match names.find(|name| self.has_change_feed() && properties::is_change_feed_column(name)) {
            Some(column) => Err(Error::ChangeFeedColumn { table: table.clone(), column: column.clone() }),
            None => Ok(()),
        }
    }

    fn metadata(&self, schema: &Schema, clock: i64) -> Result<Value> {
        let mut configuration = self.properties.clone();
        for (_, text) in configuration.iter_mut().filter(|(name, _)| properties::RETENTIONS.contains(&name.as_str())) {
            *text = properties::portable_retention(text).unwrap_or_else(|| text.clone());
        }
        let mut columns = json!(StructType::try_from_arrow(schema)?);
        for (column, field) in columns["fields"].as_array_mut().into_iter().flatten().zip(schema.fields()) {
            column["nullable"] = json!(!self.not_null.contains(field.name()));
            column["metadata"] =
                self.comments.get(field.name()).map_or(json!({}), |comment| json!({ "comment": comment }));
        }
        Ok(json!({
            "id": uuid::Uuid::new_v4().to_string(),
            "description": self.text,
            "format": { "provider": "parquet", "options": {} },
            "schemaString": columns.to_string(),
            "partitionColumns": [],
            "configuration": configuration,
            "createdTime": clock,
        }))
    }
}

/// The run that makes a commit.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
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
        let (clock, schema) = (writer.clock.timestamp_millis(), change.after.visible_schema());
        let mut actions = describe(before, &schema, description.metadata(&schema, clock)?);
        actions.extend(file_actions(before, change, clock));
        actions.extend(feed.iter().map(|file| {
            let path = format!("{CHANGE_DATA}/{}", file.name);
            json!({ "cdc": { "path": path, "partitionValues": {}, "size": file.bytes, "dataChange": false } })
        }));
        if actions.is_empty() {
            return Ok(None);
        }
        before.map_or(Ok(()), |before| before.protocol.check_writable(table))?;
        description.check_columns(table, &schema)?;
        let info = json!({ "commitInfo": {
            "timestamp": clock, "operation": if before.is_some() { "WRITE" } else { "CREATE TABLE" },
            "operationParameters": {}, "engineInfo": concat!("medal/", env!("CARGO_PKG_VERSION")), "txnId": writer.token,
        } });
        let transaction = json!({ "txn": { "appId": "medal", "version": writer.run } });
        let actions = [info, transaction].iter().chain(&actions).map(|action| format!("{action}\n")).collect();
        Ok(Some(Self { table: table.clone(), version: before.map_or(0, |before| before.version + 1), actions }))
    }
}

/// The actions that give a table this metadata, and the protocol that it needs.
pub(crate) fn describe(before: Option<&Published>, schema: &Schema, mut metadata: Value) -> Vec<Value> {
    let (old_protocol, mut actions) = (before.map(|before| &before.protocol), Vec::new());
    let has_change_feed = metadata["configuration"][properties::CHANGE_FEED] == "true";
    let mut protocol = old_protocol.cloned().unwrap_or_default().raised_for(schema, has_change_feed);
    if metadata["configuration"][properties::DELETION_VECTORS] == "true" {
        protocol = protocol.with_deletion_vectors();
    }
    if old_protocol != Some(&protocol) {
        actions.push(json!({ "protocol": protocol }));
    }
    let old = before.map(|before| &before.metadata);
    if let Some(old) = old {
        (metadata["id"], metadata["createdTime"]) = (old["id"].clone(), old["createdTime"].clone());
    }
    let parts = ["description", "schemaString", "configuration", "partitionColumns"];
    if old.is_none_or(|old| parts.iter().any(|part| old[part] != metadata[part])) {
        actions.push(json!({ "metaData": metadata }));
    }
    actions
}

fn file_actions(before: Option<&Published>, change: &Change, clock: i64) -> Vec<Value> {
    let old_files = before.map_or(&[][..], |before| &before.snapshot.files);
    let [old, new] =
        [old_files, &change.after.files].map(|files| files.iter().map(|file| file.version()).collect::<HashSet<_>>());
    let is_news = |file: &DataFile| !change.rearranged.contains(&file.name);
    let removed = old_files.iter().filter(|file| !new.contains(&file.version()));
    let added = change.after.files.iter().filter(|file| !old.contains(&file.version()));
    let removes = removed.map(|file| remove_action(before, file, clock, is_news(file)));
    removes.chain(added.map(|file| add_action(file, clock, is_news(file)))).collect()
}

pub(crate) fn remove_action(from: Option<&Published>, file: &DataFile, clock: i64, is_news: bool) -> Value {
    let mut remove = from.and_then(|table| table.removals.get(&file.name)).cloned().unwrap_or_else(
        || json!({ "path": file.name, "extendedFileMetadata": true, "partitionValues": {}, "size": file.bytes }),
    );
    remove["deletionTimestamp"] = json!(clock);
    remove["dataChange"] = json!(is_news);
    json!({ "remove": with_deletions(remove, file) })
}

pub(crate) fn add_action(file: &DataFile, clock: i64, is_news: bool) -> Value {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');
    let add = json!({
        "path": utf8_percent_encode(&file.name, ESCAPED).to_string(), "partitionValues": {}, "size": file.bytes,
        "modificationTime": clock, "dataChange": is_news, "stats": serde_json::to_string(&file.stats).ok(),
    });
    json!({ "add": with_deletions(add, file) })
}

/// A log knows a file by its path and its deletion vector together.
fn with_deletions(mut action: Value, file: &DataFile) -> Value {
    if let Some(deleted) = &file.deleted {
        action["deletionVector"] = json!(deleted);
    }
    action
}
