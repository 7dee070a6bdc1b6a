//! A connection to one broker, and the requests that reading needs.

use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::Encodable;
use kafka_protocol::protocol::HeaderVersion;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiVersionsRequest, FetchRequest, ListOffsetsRequest, MetadataRequest, RequestHeader, ResponseHeader,
    SaslAuthenticateRequest, SaslHandshakeRequest, TopicName,
};
use kafka_protocol::protocol::Request;
use medal_common::PATIENCE;
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::fault::{Fault, check};

/// In place of a replica's id.
const CONSUMER: i32 = -1;
const READ_COMMITTED: i8 = 1;
const FETCH_BYTES: i32 = 4 << 20;
const FETCH_WAIT_MILLISECONDS: i32 = 500;

/// What every connection to a cluster needs.
#[derive(Default)]
pub struct Access {
    pub tls: Option<TlsConnector>,
    /// A SASL mechanism, and the credentials.
    pub login: Option<(&'static str, Arc<SASLConfig>)>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Broker {
    stream: Box<dyn Stream>,
    /// The latest version that it takes of each request.
    versions: HashMap<i16, i16>,
    sent: i32,
}

/// Each partition, with the `host:port` of its leader if it has one.
pub type Leaders = BTreeMap<i32, Option<String>>;

#[derive(Clone, Copy)]
pub enum Offset {
    First,
    /// The first of the oldest transaction that is still open, or else the end.
    LastStable,
    End,
}

#[derive(Default)]
pub struct Fetched {
    pub batches: Bytes,
    /// The producer and first offset of each aborted transaction that reaches into the batches.
    pub aborted: Vec<(i64, i64)>,
}

impl Broker {
    pub async fn connect(address: &str, access: &Access) -> Result<Self, Fault> {
        let plain = TcpStream::connect(address).await?;
        plain.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match &access.tls {
            Some(tls) => {
                let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
                Box::new(tls.connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, plain).await?)
            }
            None => Box::new(plain),
        };
        let mut broker = Self { stream, versions: HashMap::new(), sent: 0 };
        let reply = broker.ask(0, ApiVersionsRequest::default()).await?;
        check(reply.error_code)?;
        broker.versions = reply.api_keys.iter().map(|api| (api.api_key, api.max_version)).collect();
        if let Some((mechanism, credentials)) = &access.login {
            broker.log_in(mechanism, Arc::clone(credentials)).await?;
        }
        Ok(broker)
    }

    /// The latest of these versions that the broker takes.
    fn version_of<R: Request>(&self, usable: RangeInclusive<i16>) -> Result<i16, Fault> {
        let latest = self.versions.get(&R::KEY).filter(|latest| *latest >= usable.start());
        latest.map(|latest| *latest.min(usable.end())).ok_or(Fault::TooOld)
    }

    async fn ask<R: Request>(&mut self, version: i16, request: R) -> Result<R::Response, Fault> {
        self.sent = self.sent.wrapping_add(1);
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let header = header.with_correlation_id(self.sent).with_client_id(Some("medal".into()));
        let mut message = Vec::new();
        let encoded = header.encode(&mut message, R::header_version(version));
        encoded
            .and_then(|()| request.encode(&mut message, version))
            .map_err(|error| Fault::Request(error.to_string()))?;
        let mut reply = timeout(3 * PATIENCE, self.exchange(&message)).await.map_err(io::Error::from)??;
        let header = ResponseHeader::decode(&mut reply, R::Response::header_version(version));
        header.and_then(|_| R::Response::decode(&mut reply, version)).map_err(|_| Fault::Garbled)
    }

    async fn exchange(&mut self, message: &[u8]) -> Result<Bytes, Fault> {
        self.stream.write_all(&[&(message.len() as u32).to_be_bytes(), message].concat()).await?;
        self.stream.flush().await?;
        let length = self.stream.read_u32().await?;
        if length < 4 || self.stream.read_i32().await? != self.sent {
            return Err(Fault::Garbled);
        }
        let mut reply = self.sent.to_be_bytes().to_vec();
        (&mut self.stream).take(u64::from(length - 4)).read_to_end(&mut reply).await?;
        if reply.len() == length as usize {
            Ok(reply.into())
        } else {
            Err(Fault::Io(io::ErrorKind::UnexpectedEof.into()))
        }
    }

    async fn log_in(&mut self, mechanism: &'static str, credentials: Arc<SASLConfig>) -> Result<(), Fault> {
        fn failed(error: impl ToString) -> Fault {
            Fault::Login(error.to_string())
        }
        check(self.ask(1, SaslHandshakeRequest::default().with_mechanism(mechanism.into())).await?.error_code)?;
        let mechanism = Mechname::parse(mechanism.as_bytes()).map_err(failed)?;
        let mut session = SASLClient::new(credentials).start_suggested(&[mechanism]).map_err(failed)?;
        let mut challenge = None::<Bytes>;
        loop {
            let mut message = Vec::new();
            let state = session.step(challenge.as_deref(), &mut message).map_err(failed)?;
            if state.has_sent_message() {
                let reply = self.ask(0, SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await?;
                check(reply.error_code)?;
                challenge = Some(reply.auth_bytes);
            }
            if state.is_finished() {
                return Ok(());
            }
        }
    }

    /// `None` if there is no such topic that this user can see.
    pub async fn leaders(&mut self, topic: &str) -> Result<Option<Leaders>, Fault> {
        let version = self.version_of::<MetadataRequest>(1..=8)?;
        let wanted = vec![MetadataRequestTopic::default().with_name(Some(named(topic)))];
        let request = match version {
            // In these, to ask for a topic by name is to create it, so we ask for all.
            ..4 => MetadataRequest::default().with_topics(None),
            _ => MetadataRequest::default().with_topics(Some(wanted)).with_allow_auto_topic_creation(false),
        };
        let reply = self.ask(version, request).await?;
        let Some(found) = reply.topics.iter().find(|found| found.name == Some(named(topic))) else { return Ok(None) };
        match check(found.error_code) {
            Err(Fault::Refused(ResponseError::UnknownTopicOrPartition | ResponseError::TopicAuthorizationFailed)) => {
                return Ok(None);
            }
            other => other?,
        }
        let address = |id| {
            let broker = reply.brokers.iter().find(|broker| broker.node_id == id)?;
            let (host, port) = (broker.host.as_str(), broker.port);
            Some(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
        };
        Ok(Some(found.partitions.iter().map(|own| (own.partition_index, address(own.leader_id))).collect()))
    }

    pub async fn offset(&mut self, topic: &str, partition: i32, wanted: Offset) -> Result<i64, Fault> {
        let (isolation, time) = match wanted {
            Offset::First => (READ_COMMITTED, -2),
            Offset::LastStable => (READ_COMMITTED, -1),
            Offset::End => (0, -1),
        };
        let partition = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(time);
        let topic = ListOffsetsTopic::default().with_name(named(topic)).with_partitions(vec![partition]);
        let request = ListOffsetsRequest::default().with_replica_id(CONSUMER.into()).with_isolation_level(isolation);
        let reply = self.ask(self.version_of::<ListOffsetsRequest>(2..=3)?, request.with_topics(vec![topic])).await?;
        let found = reply.topics.iter().flat_map(|topic| &topic.partitions).next().ok_or(Fault::Garbled)?;
        check(found.error_code)?;
        if found.offset < 0 { Err(Fault::Refused(ResponseError::OffsetNotAvailable)) } else { Ok(found.offset) }
    }

    pub async fn fetch(&mut self, topic: &str, partition: i32, from: i64) -> Result<Fetched, Fault> {
        let partition = FetchPartition::default().with_partition(partition).with_fetch_offset(from);
        let partitions = vec![partition.with_partition_max_bytes(FETCH_BYTES)];
        let request = FetchRequest::default()
            .with_topics(vec![FetchTopic::default().with_topic(named(topic)).with_partitions(partitions)])
            .with_isolation_level(READ_COMMITTED)
            .with_max_wait_ms(FETCH_WAIT_MILLISECONDS)
            .with_min_bytes(1)
            .with_max_bytes(FETCH_BYTES);
        // A broker sends zstd only from version 10 on.
        let reply = self.ask(self.version_of::<FetchRequest>(4..=10)?, request).await?;
        check(reply.error_code)?;
        // A client that is over its quota is sent nothing, and told how long to stay away.
        if let Ok(milliseconds @ 1..) = u64::try_from(reply.throttle_time_ms) {
            tokio::time::sleep(Duration::from_millis(milliseconds).min(3 * PATIENCE)).await;
        }
        let Some(found) = reply.responses.into_iter().flat_map(|topic| topic.partitions).next() else {
            return Ok(Fetched::default());
        };
        check(found.error_code)?;
        let aborted = found.aborted_transactions.into_iter().flatten().map(|own| (own.producer_id.0, own.first_offset));
        Ok(Fetched { aborted: aborted.collect(), batches: found.records.unwrap_or_default() })
    }
}

fn named(topic: &str) -> TopicName {
    TopicName(topic.to_owned().into())
}
