//! What passes between a driver and its executors is JSON, with any Arrow values inside it in base64.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use medal_common::{Error, Result};
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| Error::Cluster(format!("a task cannot be sent: {cause}")))
}

pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| Error::Cluster(format!("a task or its reply cannot be read: {cause}")))
}

/// A few values of any types.
#[derive(Clone, Debug)]
pub struct Columns(pub Vec<ArrayRef>);

impl Serialize for Columns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = |values: &ArrayRef| {
            let batch = RecordBatch::try_from_iter([("", ArrayRef::clone(values))])?;
            let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
            writer.write(&batch)?;
            Ok::<_, ArrowError>(BASE64_STANDARD.encode(writer.into_inner()?))
        };
        self.0.iter().map(text).collect::<Result<Vec<_>, _>>().map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Columns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = |text: String| {
            let bytes = BASE64_STANDARD.decode(text).ok()?;
            StreamReader::try_new(bytes.as_slice(), None).ok()?.next()?.ok()?.columns().first().cloned()
        };
        let columns: Option<_> = Vec::<String>::deserialize(deserializer)?.into_iter().map(values).collect();
        columns.map(Self).ok_or_else(|| D::Error::custom("its values are not Arrow"))
    }
}
