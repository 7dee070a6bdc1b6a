//! Runs a medal plan against a Delta lakehouse.
//!
//! ```text
//!          ┌─ each source, side by side ─┐   ┌─ each model, once its inputs are ─┐
//! lock ─▶  land ▸ type ▸ judge ▸ version  ─▶  find work ▸ evaluate ▸ audit ▸ link  ─▶ journal ─▶ Delta logs
//! ```
//!
//! A step turns table snapshots into a staged change, which later steps read. Nothing is visible until
//! [`Staged::commit`] creates the run's journal entry. This crate sees only the plan, reads no clock, and prints nothing.
//!
//! ```
//! use medal_runtime::{Lake, Location, Options, Request};
//!
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! let folder = tempfile::tempdir().unwrap();
//! let location = Location { lake: "lake".into(), project_dir: folder.path().into(), ..Location::default() };
//! let lake = Lake::open(&location, &Options::default()).await?;
//!
//! let mut request = Request::new("apply", chrono::DateTime::UNIX_EPOCH);
//! request.deploy = Some(medal_plan::Plan::empty("acme"));
//! lake.stage(request, std::sync::Arc::new(())).await?.commit().await?;
//! assert!(lake.reopen().await?.deployed_plan().await?.is_some());
//! # Ok::<(), medal_runtime::Error>(()) }).unwrap();
//! ```

mod catalog;
pub mod cluster;
pub mod draft;
mod engine;
mod error;
pub mod extract;
mod gold;
mod lake;
mod memory;
mod options;
mod query;
pub mod read;
pub mod review;
mod run;
mod silver;
mod source;
mod store;
mod table;
mod time;
pub mod upkeep;
mod verify;
mod warning;

pub use error::{Error, Result};
pub use lake::Lake;
pub use options::{Location, Options, StoreWrapper};
pub use query::Answer;
pub use run::{Counts, Progress, Report, Request, Staged, Status, StepReport};
pub use source::{Arrival, Contents, Verdict};
pub use store::StoreError;
pub use verify::{Breach, BreachKind, Verification};
pub use warning::Warning;
