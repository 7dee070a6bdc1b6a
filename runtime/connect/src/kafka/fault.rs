//! What can go wrong between us and a broker.

use kafka_protocol::ResponseError;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the broker answered {}{}", .0, help(.0))]
    Refused(ResponseError),
    #[error("the broker's answer is not in Kafka's protocol: check the port, and `tls`")]
    Garbled,
    #[error("the request cannot be written: {0}")]
    Request(String),
    #[error("the broker is older than Kafka 0.11")]
    TooOld,
    #[error("the login failed: {0}")]
    Login(String),
    #[error("the messages at offset {offset} {why}")]
    Batch { offset: i64, why: String },
}

impl From<bytes::TryGetError> for Fault {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Garbled
    }
}

pub fn check(code: i16) -> Result<(), Fault> {
    ResponseError::try_from_code(code).map_or(Ok(()), |error| Err(Fault::Refused(error)))
}

fn help(error: &ResponseError) -> &'static str {
    match error {
        ResponseError::OffsetOutOfRange => ", as messages were removed while they were read",
        ResponseError::TopicAuthorizationFailed => ": grant Describe and Read on the topic",
        ResponseError::UnsupportedSaslMechanism | ResponseError::IllegalSaslState => ": check `sasl`",
        ResponseError::SaslAuthenticationFailed => ": check `username` and `password`",
        _ => "",
    }
}
