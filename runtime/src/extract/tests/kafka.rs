use medal_plan::{Kafka, Origin};
use rskafka::client::ClientBuilder;
use rskafka::client::partition::{Compression, UnknownTopicHandling};
use rskafka::record::Record;

use super::{Puller, fresh_name, setting};
use crate::read::tests::source;

fn plain(brokers: &str, topic: &str) -> Kafka {
    let (brokers, topic) = (brokers.into(), topic.into());
    Kafka { brokers, topic, tls: false, ca_file: None, sasl: None, username: None, password: None }
}

fn puller(kafka: Kafka) -> Puller {
    let mut source = source("id int");
    source.origin = Origin::Kafka(kafka);
    source.drop = vec!["padding".into()];
    Puller { source, position: None }
}

/// Sends one batch. The mock makes a topic, with four partitions, when it is first named.
async fn produce(kafka: &Kafka, partition: i32, values: &[Option<&[u8]>]) {
    let client = ClientBuilder::new(vec![kafka.brokers.clone()]).build().await.unwrap();
    let writer = client.partition_client(&kafka.topic, partition, UnknownTopicHandling::Retry).await.unwrap();
    let record = |value: &Option<&[u8]>| Record {
        key: None,
        value: value.map(Vec::from),
        headers: Default::default(),
        timestamp: Default::default(),
    };
    writer.produce(values.iter().map(record).collect(), Compression::NoCompression).await.unwrap();
}

#[tokio::test]
async fn each_message_comes_once_for_each_committed_position() {
    let Some(brokers) = setting("MEDAL_TEST_KAFKA") else { return };
    let kafka = plain(&brokers, &fresh_name());
    let mut puller = puller(kafka.clone());
    puller.assert_fails("no topic").await;
    produce(&kafka, 0, &[Some(b"{\"id\":1}"), None, Some(b"{\n  \"id\": 2\n}")]).await;
    produce(&kafka, 3, &[Some(b"\0\0\0\0\x07{\"id\":3}")]).await;
    assert_eq!(puller.rows().await.unwrap(), ["id=1", "id=2", "id=3"]);
    assert_eq!(puller.rows().await, None);
    produce(&kafka, 0, &[Some(b"{\"id\":4}")]).await;
    let uncommitted = puller.position.clone();
    assert_eq!(puller.rows().await.unwrap(), ["id=4"]);
    puller.position = uncommitted;
    assert_eq!(puller.rows().await.unwrap(), ["id=4"]);
    puller.position = puller.position.map(|position| position.replace("\"0\":4", "\"0\":9"));
    puller.assert_fails("ends before offset 9").await;
}

#[tokio::test]
async fn a_bad_message_is_rejected_alone() {
    let Some(brokers) = setting("MEDAL_TEST_KAFKA") else { return };
    let kafka = plain(&brokers, &fresh_name());
    produce(&kafka, 0, &[Some(b"["), Some(b"\xff\x00"), Some(b""), Some(b"{\"id\":1}")]).await;
    let mut puller = puller(kafka);
    puller.source.drop.clear();
    let outcome = puller.try_pull().await.unwrap().unwrap();
    assert_eq!(outcome.rows, ["id=1"]);
    let raw = Vec::from_iter(outcome.rejects.into_iter().filter_map(|reject| reject.raw));
    assert_eq!(raw, [r#""[""#, r#""base64:/wA=""#, r#""""#]);
}

#[tokio::test]
async fn offsets_that_retention_removed_are_an_error() {
    let Some(brokers) = setting("MEDAL_TEST_KAFKA") else { return };
    let kafka = plain(&brokers, &fresh_name());
    let mut puller = puller(kafka.clone());
    produce(&kafka, 1, &[Some(b"{\"id\":1}")]).await;
    assert_eq!(puller.rows().await.unwrap(), ["id=1"]);
    // The mock keeps five megabytes of each partition.
    for _ in 0..7 {
        produce(&kafka, 1, &[Some(&vec![b' '; 1 << 20])]).await;
    }
    puller.assert_fails("of partition 1 were removed").await;
}

#[tokio::test]
async fn tls_sasl_and_every_codec() {
    let Some(brokers) = setting("MEDAL_TEST_KAFKA_SECURE") else { return };
    let secure = |sasl: &str, password: &str| Kafka {
        tls: true,
        ca_file: setting("MEDAL_TEST_CA"),
        sasl: Some(sasl.into()),
        username: Some("medal".into()),
        password: Some(password.into()),
        ..plain(&brokers, "compressed")
    };
    let password = "${env:MEDAL_TEST_PASSWORD}";
    for sasl in ["plain", "scram-sha-256", "scram-sha-512"] {
        let codecs = ["gzip", "lz4", "snappy", "zstd"].map(|codec| format!("codec={codec:?}"));
        assert_eq!(puller(secure(sasl, password)).rows().await.unwrap(), codecs);
    }
    let (mut wrong, mut untrusting) =
        (puller(secure("scram-sha-512", "s3cret2")), puller(Kafka { ca_file: None, ..secure("plain", password) }));
    tokio::join!(wrong.assert_fails("SaslAuthenticationFailed"), untrusting.assert_fails("`ca_file`"));
}
