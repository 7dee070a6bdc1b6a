//! Passes on what Ballista has to warn of, such as an executor that is lost or a task that is tried again.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use log::{Level, LevelFilter, Metadata, Record};
use medal_runtime::cluster::Fault;

use crate::fault::{unpack, without_faults};

struct Forward(OnceLock<fn(String)>);

static FORWARD: Forward = Forward(OnceLock::new());

static LOST_POLLS: AtomicU64 = AtomicU64::new(0);

/// How many of this process's polls of a scheduler have failed. Ballista tells of them only in its log.
pub(crate) fn lost_polls() -> u64 {
    LOST_POLLS.load(Ordering::Relaxed)
}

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
        if message.starts_with("Executor poll work loop failed") {
            LOST_POLLS.fetch_add(1, Ordering::Relaxed);
        }
        // Every driver and executor asks for the scheduler's version by being refused.
        let is_greeting = matches!(unpack(&message), Some(Fault::OtherVersion(_)));
        if let Some(to) = self.0.get().filter(|_| self.enabled(record.metadata()) && !is_greeting) {
            to(format!("ballista: {}", without_faults(&message)));
        }
    }

    fn flush(&self) {}
}
