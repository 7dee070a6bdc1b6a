//! What a step returns: a table's next state, not yet committed, and how its rows differ.

use std::collections::BTreeSet;

use datafusion::arrow::array::RecordBatch;

use super::Snapshot;
use crate::time::{EVER, Micros};

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub after: Snapshot,
    /// `None` where only the table's description or its layout in files changed.
    pub difference: Option<Difference>,
    /// Files, added or removed, that only moved rows which were already published.
    pub rearranged: BTreeSet<String>,
}

impl Change {
    pub fn new(after: Snapshot, difference: Option<Difference>) -> Self {
        Self { after, difference, rearranged: BTreeSet::new() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Difference {
    /// The rows that differ, unless they are too many to hold.
    pub rows: Option<ChangedRows>,
    /// Where no row came or went: the only columns that differ.
    pub only_columns: Option<BTreeSet<String>>,
    /// The earliest time at which the table, as it then stood, differs.
    pub since: Micros,
}

impl Difference {
    /// Anything may differ.
    pub const UNKNOWN: Self = Self { rows: None, only_columns: None, since: EVER };
}

/// Both have the table's new schema.
#[derive(Clone, Debug)]
pub(crate) struct ChangedRows {
    pub old: RecordBatch,
    pub new: RecordBatch,
}
