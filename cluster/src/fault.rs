//! Ballista reports a failed task as text, quoted several times over. A fault is packed so as to come through whole.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use datafusion::error::DataFusionError;
use medal_runtime::Error;
use medal_runtime::cluster::Fault;

const START: &str = "<medal-fault:";
const END: char = '>';

pub fn pack(fault: &Fault) -> DataFusionError {
    DataFusionError::Execution(format!("{START}{}{END}", BASE64.encode(serde_json::json!(fault).to_string())))
}

pub fn unpack(message: &str) -> Option<Fault> {
    let (packed, _) = message.split_once(START)?.1.split_once(END)?;
    serde_json::from_slice(&BASE64.decode(packed).ok()?).ok()
}

/// A fault may quote rows, which are for the driver's user and not for a cluster's logs.
pub fn without_faults(message: &str) -> &str {
    message.split_once(START).map_or(message, |(before, _)| before)
}

/// Ballista tries a task again after an I/O error, and runs an earlier stage again after a failed fetch.
pub fn for_ballista(error: Error) -> DataFusionError {
    match error {
        Error::Engine(cause) if unpack(&cause.to_string()).is_some() => cause,
        Error::Engine(cause) if is_ballistas(&cause) => cause,
        Error::Store(_) => std::io::Error::other(pack(&error.into()).to_string()).into(),
        other => pack(&other.into()),
    }
}

fn is_ballistas(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::External(cause) if cause.is::<ballista_core::error::BallistaError>())
}
