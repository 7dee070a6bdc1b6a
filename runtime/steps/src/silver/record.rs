//! One bronze record, as the fold sees it.

use medal_common::time::Micros;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub row: usize,
    pub origin: &'a Origin,
    /// By the source's clock, else its load's.
    pub time: Micros,
    pub is_delete: bool,
    pub is_insert: bool,
    pub is_snapshot_read: bool,
}

/// What the fold needs to know of an arrival.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    /// Its index among the arrivals, by load and then by path.
    pub rank: usize,
    pub time: Micros,
    pub load: i64,
    /// The columns that it has and in which a change makes a version.
    pub compared: Vec<usize>,
    pub imported: bool,
    pub path: String,
    /// The parts of the key that its path gave, such as a company. Each has a database, and a log, of its own.
    pub path_key: Vec<String>,
    /// What the fold leaves out of it has yet to be told.
    pub is_news: bool,
}
