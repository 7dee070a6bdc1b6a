//! A Kafka topic, from the stored offsets to the end that it had when the pull began. There is no consumer group.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use medal_plan::{Kafka, Source};
use rskafka::BackoffConfig;
use rskafka::client::partition::{OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder, Credentials, SaslConfig};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{ExtractError, PATIENCE, Pulled, resolve_secrets, tls};

const NAME: &str = "Kafka";
/// Names the topic whose missing messages a person has decided to do without.
const ACCEPT_GAP: &str = "MEDAL_ACCEPT_GAP";
const FETCH_BYTES: i32 = 4 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Position {
    topic: String,
    /// The next offset to read in each partition.
    offsets: BTreeMap<i32, i64>,
}

pub async fn pull(
    source: &Source,
    kafka: &Kafka,
    position: Option<&str>,
    into: &Path,
) -> Result<Option<Pulled>, ExtractError> {
    let password = resolve_secrets(kafka.password.as_deref().unwrap_or_default())?;
    let topic = resolve_secrets(&kafka.topic)?;
    // A position of another kind, or for another topic, says nothing of this one.
    let last = position.and_then(|json| serde_json::from_str::<Position>(json).ok()).filter(|last| last.topic == topic);
    let pulled = async {
        let client = connect(kafka, &password).await?;
        let mut out = Lines { file: BufWriter::new(File::create(into)?), keeps_tombstones: source.is_debezium() };
        let offsets = read_topic(&client, &topic, last.as_ref().map(|last| &last.offsets), &mut out).await?;
        out.file.flush()?;
        Ok::<_, ExtractError>(offsets)
    };
    let help = "check `tls`, and name the brokers' authority in `ca_file`";
    let Some(offsets) = pulled.await.map_err(|error| error.with_tls_help(help).without(&password))? else {
        return Ok(None);
    };
    Ok(Some(Pulled { extension: "jsonl", position: Some(serde_json::to_string(&Position { topic, offsets })?) }))
}

async fn connect(kafka: &Kafka, password: &str) -> Result<Client, ExtractError> {
    let brokers = resolve_secrets(&kafka.brokers)?.split(',').map(|broker| broker.trim().to_owned()).collect();
    let backoff = BackoffConfig { deadline: Some(Duration::from_secs(2)), base: 2.0, ..BackoffConfig::default() };
    let mut builder = ClientBuilder::new(brokers).client_id("medal").backoff_config(backoff);
    if kafka.tls || kafka.ca_file.is_some() {
        let ca_file = kafka.ca_file.as_deref().map(resolve_secrets).transpose()?;
        builder = builder.tls_config(Arc::new(tls::verified(ca_file.as_deref())?));
    }
    if let Some(mechanism) = &kafka.sasl {
        let user = Credentials::new(resolve_secrets(kafka.username.as_deref().unwrap_or_default())?, password.into());
        builder = builder.sasl_config(match mechanism.to_lowercase().as_str() {
            "plain" => SaslConfig::Plain(user),
            "scram-sha-256" => SaslConfig::ScramSha256(user),
            "scram-sha-512" => SaslConfig::ScramSha512(user),
            _ => return Err(ExtractError::UnknownSasl(mechanism.clone())),
        });
    }
    let connected = timeout(PATIENCE, builder.build()).await.map_err(|_| ExtractError::Silent(NAME))?;
    connected.map_err(|error| ExtractError::connect(NAME, error))
}

/// The next offsets, unless none has moved.
async fn read_topic(
    client: &Client,
    topic: &str,
    last: Option<&BTreeMap<i32, i64>>,
    out: &mut Lines,
) -> Result<Option<BTreeMap<i32, i64>>, ExtractError> {
    let found = answer(client.list_topics()).await?.into_iter().find(|found| found.name == topic);
    let partitions = found.ok_or_else(|| ExtractError::NoTopic(topic.into()))?.partitions;
    let accepts_gap = std::env::var(ACCEPT_GAP).is_ok_and(|accepted| accepted == topic);
    let (mut offsets, mut has_moved) = (BTreeMap::new(), false);
    for partition in partitions {
        let reader = answer(client.partition_client(topic, partition, UnknownTopicHandling::Error)).await?;
        let first = answer(reader.get_offset(OffsetAt::Earliest)).await?;
        let end = answer(reader.get_offset(OffsetAt::Latest)).await?;
        // A partition that was added since the last pull must be read from its very start.
        let next = last.map_or(first, |last| last.get(&partition).copied().unwrap_or(0));
        let start = match next {
            _ if (first..=end).contains(&next) => next,
            _ if accepts_gap => first,
            _ if next > end => return Err(ExtractError::OffsetsRewound { topic: topic.into(), partition, next }),
            _ => return Err(ExtractError::OffsetsRemoved { topic: topic.into(), partition, next, last: first - 1 }),
        };
        read_partition(&reader, start, end, out).await?;
        offsets.insert(partition, end);
        has_moved |= end != next || start != next;
    }
    Ok(has_moved.then_some(offsets))
}

async fn read_partition(reader: &PartitionClient, start: i64, end: i64, out: &mut Lines) -> Result<(), ExtractError> {
    let mut next = start;
    while next < end {
        let (messages, high_watermark) = answer(reader.fetch_records(next, 1..FETCH_BYTES, 500)).await?;
        for message in messages.iter().filter(|message| message.offset < end) {
            out.write(message.record.value.as_deref())?;
        }
        next = match messages.last() {
            Some(last) => last.offset + 1,
            // A broker always sends the batch at the offset. This one held no message: it ended a transaction.
            None if next < high_watermark => next + 1,
            None => {
                let (topic, partition) = (reader.topic().into(), reader.partition());
                return Err(ExtractError::OffsetsRewound { topic, partition, next });
            }
        };
    }
    Ok(())
}

async fn answer<T>(request: impl Future<Output = rskafka::client::error::Result<T>>) -> Result<T, ExtractError> {
    let answered = timeout(3 * PATIENCE, request).await.map_err(|elapsed| ExtractError::read(NAME, elapsed))?;
    answered.map_err(|error| ExtractError::read(NAME, error))
}

/// One message to a line.
struct Lines {
    file: BufWriter<File>,
    keeps_tombstones: bool,
}

impl Lines {
    fn write(&mut self, value: Option<&[u8]>) -> io::Result<()> {
        match value {
            Some(value) => writeln!(self.file, "{}", line(value)),
            None if self.keeps_tombstones => writeln!(self.file, "null"),
            None => Ok(()),
        }
    }
}

/// What is not a JSON object becomes a JSON string, which is quarantined alone and cannot harm its neighbours.
fn line(value: &[u8]) -> String {
    // A schema registry's serializer puts a zero and the schema's id before the JSON.
    let json = match value {
        [0, _, _, _, _, json @ ..] if json.starts_with(b"{") => json,
        _ => value,
    };
    match std::str::from_utf8(json).map(str::trim) {
        Ok(text) if text == "null" || text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok() => {
            text.replace(['\n', '\r'], " ")
        }
        Ok(text) => serde_json::Value::from(text).to_string(),
        Err(_) => format!("\"base64:{}\"", BASE64_STANDARD.encode(value)),
    }
}
