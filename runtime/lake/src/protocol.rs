//! A Delta table's protocol: the features that its readers and writers must know.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::{DataType, Schema};
use itertools::Itertools;
use medal_common::{Error, Result};
use medal_plan::TableName;
use serde::{Deserialize, Serialize};

const CHANGE_FEED: &str = "changeDataFeed";
const COLUMN_MAPPING: &str = "columnMapping";
const DELETION_VECTORS: &str = "deletionVectors";
pub(crate) const LOCAL_TIMESTAMPS: &str = "timestampNtz";

/// From these versions on, a protocol lists its features.
const LISTING_READER: i32 = 3;
const LISTING_WRITER: i32 = 7;

/// Before that, each writer version implies these.
const IMPLIED: [(i32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, CHANGE_FEED),
    (4, "generatedColumns"),
    (5, COLUMN_MAPPING),
    (6, "identityColumns"),
];

/// medal writes these, or they ask nothing of a writer that sets the table's schema, properties and files itself.
const ALSO_KNOWN: [&str; 6] =
    [LOCAL_TIMESTAMPS, "allowColumnDefaults", DELETION_VECTORS, "domainMetadata", "vacuumProtocolCheck", "variantType"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Protocol {
    min_reader_version: i32,
    min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    reader_features: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    writer_features: Option<BTreeSet<String>>,
}

impl Default for Protocol {
    fn default() -> Self {
        Self { min_reader_version: 1, min_writer_version: 2, reader_features: None, writer_features: None }
    }
}

impl Protocol {
    fn features(&self) -> BTreeSet<String> {
        let implied = IMPLIED.iter().filter(|(version, _)| *version <= self.min_writer_version);
        self.writer_features.clone().unwrap_or_else(|| implied.map(|(_, name)| (*name).to_owned()).collect())
    }

    /// Fails if a write by medal could break a promise that the table makes to its readers.
    pub fn check_writable(&self, table: &TableName) -> Result<()> {
        let is_known = |name: &str| ALSO_KNOWN.contains(&name) || IMPLIED.iter().any(|(_, known)| *known == name);
        let newer = (self.min_writer_version > LISTING_WRITER).then(|| format!("version {}", self.min_writer_version));
        let features = self.features().into_iter().filter(|name| !is_known(name)).chain(newer).join(", ");
        if features.is_empty() { Ok(()) } else { Err(Error::UnknownFeature { table: table.clone(), features }) }
    }

    /// The least protocol that has all that this one has, and all that such a table needs.
    pub fn raised_for(&self, schema: &Schema, has_change_feed: bool) -> Self {
        let has_local_timestamps = schema.fields().iter().any(|field| holds_local_timestamp(field.data_type()));
        let mut raised = self.clone();
        if !has_local_timestamps && self.writer_features.is_none() {
            raised.min_writer_version = self.min_writer_version.max(if has_change_feed { 4 } else { 2 });
            return raised;
        }
        let mut features = self.features();
        features.extend(has_change_feed.then(|| CHANGE_FEED.to_owned()));
        if has_local_timestamps {
            features.insert(LOCAL_TIMESTAMPS.to_owned());
            let of_readers = features.iter().filter(|name| [COLUMN_MAPPING, LOCAL_TIMESTAMPS].contains(&name.as_str()));
            raised.reader_features.get_or_insert_default().extend(of_readers.cloned());
            raised.min_reader_version = LISTING_READER;
        }
        Self { min_writer_version: LISTING_WRITER, writer_features: Some(features), ..raised }
    }

    pub fn with_deletion_vectors(self) -> Self {
        let (mut features, mut of_readers) = (self.features(), self.reader_features.unwrap_or_default());
        features.insert(DELETION_VECTORS.to_owned());
        of_readers.extend(
            features.iter().filter(|name| [COLUMN_MAPPING, DELETION_VECTORS].contains(&name.as_str())).cloned(),
        );
        Self {
            min_reader_version: LISTING_READER,
            min_writer_version: LISTING_WRITER,
            reader_features: Some(of_readers),
            writer_features: Some(features),
        }
    }
}

fn holds_local_timestamp(data_type: &DataType) -> bool {
    match data_type {
        DataType::Timestamp(_, zone) => zone.is_none(),
        DataType::List(part) | DataType::Map(part, _) => holds_local_timestamp(part.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| holds_local_timestamp(field.data_type())),
        _ => false,
    }
}
