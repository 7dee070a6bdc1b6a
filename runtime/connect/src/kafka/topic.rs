//! One topic of a cluster: sends each request to its partition's leader, and follows a leader that moves.

use std::collections::HashMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use medal_common::{ExtractError, PATIENCE};
use tokio::time::timeout;

use super::broker::{Access, Broker, Fetched, Leaders, Offset};
use super::fault::Fault;

pub(super) const NAME: &str = "Kafka";

const RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

pub struct Topic {
    pub name: String,
    access: Access,
    bootstrap: Vec<String>,
    leaders: Leaders,
    /// By address.
    connected: HashMap<String, Broker>,
}

impl Topic {
    pub async fn open(name: &str, bootstrap: Vec<String>, access: Access) -> Result<Self, ExtractError> {
        let mut topic =
            Self { name: name.into(), access, bootstrap, leaders: Leaders::new(), connected: HashMap::new() };
        topic.find_leaders().await?;
        Ok(topic)
    }

    pub fn partitions(&self) -> Vec<i32> {
        self.leaders.keys().copied().collect()
    }

    pub async fn offset(&mut self, partition: i32, wanted: Offset) -> Result<i64, ExtractError> {
        let (name, mut failures) = (self.name.clone(), 0);
        loop {
            match async { self.leader(partition).await?.offset(&name, partition, wanted).await }.await {
                Ok(offset) => return Ok(offset),
                Err(fault) => self.recover(fault, &mut failures).await?,
            }
        }
    }

    pub async fn fetch(&mut self, partition: i32, from: i64) -> Result<Fetched, ExtractError> {
        let (name, mut failures) = (self.name.clone(), 0);
        loop {
            match async { self.leader(partition).await?.fetch(&name, partition, from).await }.await {
                Ok(fetched) => return Ok(fetched),
                Err(fault) => self.recover(fault, &mut failures).await?,
            }
        }
    }

    /// Asks all the known brokers at once, so that one that is down costs no time.
    async fn find_leaders(&mut self) -> Result<(), ExtractError> {
        let (name, access) = (&self.name, &self.access);
        let mut attempts = Vec::new();
        for address in &self.bootstrap {
            attempts.push(Box::pin(async move {
                let mut broker = Broker::connect(address, access).await?;
                Ok::<_, Fault>((broker.leaders(name).await?, address.clone(), broker))
            }));
        }
        let answer =
            timeout(PATIENCE, futures::future::select_ok(attempts)).await.map(|answer| answer.map(|(first, _)| first));
        let answer = answer.map_err(|_| ExtractError::Silent(NAME))?;
        let (leaders, address, broker) = answer.map_err(|fault| ExtractError::connect(NAME, fault))?;
        self.leaders = leaders.ok_or_else(|| ExtractError::NoTopic(self.name.clone()))?;
        self.connected = HashMap::from([(address, broker)]);
        Ok(())
    }

    async fn leader(&mut self, partition: i32) -> Result<&mut Broker, Fault> {
        let address =
            self.leaders.get(&partition).cloned().flatten().ok_or(Fault::Refused(ResponseError::LeaderNotAvailable))?;
        let broker = match self.connected.remove(&address) {
            Some(broker) => broker,
            None => {
                timeout(PATIENCE, Broker::connect(&address, &self.access)).await.map_err(std::io::Error::from)??
            }
        };
        Ok(self.connected.entry(address).or_insert(broker))
    }

    async fn recover(&mut self, fault: Fault, failures: &mut u32) -> Result<(), ExtractError> {
        let may_pass = match &fault {
            Fault::Refused(error) => error.is_retriable(),
            Fault::Io(error) => *failures == 0 || error.kind() != std::io::ErrorKind::TimedOut,
            _ => false,
        };
        if !may_pass || *failures == RETRIES {
            return Err(ExtractError::read(NAME, fault));
        }
        tokio::time::sleep(FIRST_PAUSE * (1 << *failures)).await;
        *failures += 1;
        self.find_leaders().await
    }
}
