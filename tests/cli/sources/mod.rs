//! Each kind of source, through to silver. The tests of servers skip unless `.ci/servers start` has run.
#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod files;
mod servers;
