//! Loading a lake, and reading it.
#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod arrivals;
mod debezium;
mod example;
mod gold;
mod imported;
mod query;
mod readers;
mod silver;
mod warnings;
