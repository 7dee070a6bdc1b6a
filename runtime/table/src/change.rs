//! What a step returns: a table's next state, not yet committed, and how its rows differ.

use std::collections::BTreeSet;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use itertools::Itertools;
use medal_common::time::{EVER, Micros};
use medal_common::{Error, Result};

use crate::engine::bytes_of;
use crate::hash::key_hashes;
use crate::rows::conform;
use crate::snapshot::Snapshot;

#[derive(Clone, Debug)]
pub struct Change {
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
pub struct Difference {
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

    /// Whether it tells no more than that something differs.
    pub fn is_unknown(&self) -> bool {
        self.rows.is_none() && self.only_columns.is_none() && self.since == EVER
    }

    /// This difference and the next as one, with their rows under `schema`.
    pub fn then(self, next: Self, schema: &SchemaRef) -> Result<Self> {
        let both = |first: &RecordBatch, next: &RecordBatch| {
            Ok::<_, Error>(concat_batches(schema, &[conform(first, schema)?, conform(next, schema)?])?)
        };
        let rows = self.rows.zip(next.rows).map(|(first, next)| {
            ChangedRows { old: both(&first.old, &next.old)?, new: both(&first.new, &next.new)? }.net()
        });
        Ok(Self {
            rows: rows.transpose()?,
            only_columns: self.only_columns.zip(next.only_columns).map(|(first, next)| &first | &next),
            since: self.since.min(next.since),
        })
    }
}

/// Both have the table's new schema.
#[derive(Clone, Debug)]
pub struct ChangedRows {
    pub old: RecordBatch,
    pub new: RecordBatch,
}

impl ChangedRows {
    pub fn bytes(&self) -> usize {
        bytes_of(&self.old) + bytes_of(&self.new)
    }

    /// Without the rows that are on both sides. Each old row cancels one equal new row.
    pub fn net(self) -> Result<Self> {
        let (old, new) = (key_hashes(self.old.columns())?, key_hashes(self.new.columns())?);
        let without = |rows: &RecordBatch, own: &[u64], others: &[u64]| {
            let mut others = others.iter().counts();
            let is_left = |hash| others.get_mut(hash).filter(|count| **count > 0).map(|count| *count -= 1).is_none();
            filter_record_batch(rows, &own.iter().map(is_left).map(Some).collect())
        };
        Ok(Self { old: without(&self.old, &old, &new)?, new: without(&self.new, &new, &old)? })
    }
}
