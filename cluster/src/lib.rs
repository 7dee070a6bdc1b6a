//! Runs medal's heavy work on Apache DataFusion Ballista.
//!
//! ```text
//! Ballista::run ─▶ scheduler ─▶ executors:  scans ▸ shuffles ▸ WorkExec ─▶ Parquet files, and one reply a partition
//! ```
//!
//! `medal-runtime` decides what is sent, and does the work. Ballista cuts a plan into stages, places and retries their
//! tasks, and moves rows between them. This crate joins the two.

mod attempts;
mod client;
mod codec;
mod connections;
mod executor;
mod fault;
mod function;
mod host;
mod scheduler;
mod session;
mod shapes;
mod stores;
mod warnings;
mod windows;
mod work;

use std::fmt;
use std::net::SocketAddr;

pub use client::Ballista;
pub use executor::Executor;
pub use scheduler::Scheduler;
pub use warnings::forward_warnings;

/// A driver, a scheduler and executors work together only if they agree in this.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Where a scheduler listens.
#[derive(Clone, Debug)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    fn http(&self) -> String {
        format!("http://{}:{}", self.host, self.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "ballista://{}:{}", self.host, self.port)
    }
}

fn cannot_listen(address: SocketAddr, cause: &std::io::Error) -> medal_runtime::Error {
    medal_runtime::Error::Cluster(format!("cannot listen on {address} ({cause}): change --bind or --port"))
}
