//! Passes on what Ballista has to warn of, such as an executor that is lost or a task that is tried again.

use std::sync::OnceLock;

use log::{Level, LevelFilter, Metadata, Record};
use medal_runtime::cluster::Fault;

use crate::fault::{unpack, without_faults};

struct Forward(OnceLock<fn(String)>);

static FORWARD: Forward = Forward(OnceLock::new());

/// For the rest of the process, unless it has a logger already.
pub fn forward_warnings(to: fn(String)) {
    if FORWARD.0.set(to).is_ok() && log::set_logger(&FORWARD).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

impl log::Log for Forward {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= Level::Warn && metadata.target().starts_with("ballista")
    }

    fn log(&self, record: &Record) {
        let message = record.args().to_string();
        // Every driver and executor asks for the scheduler's version by being refused.
        let is_greeting = matches!(unpack(&message), Some(Fault::OtherVersion(_)));
        if let Some(to) = self.0.get().filter(|_| self.enabled(record.metadata()) && !is_greeting) {
            to(format!("ballista: {}", without_faults(&message)));
        }
    }

    fn flush(&self) {}
}
