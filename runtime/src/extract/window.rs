//! A summary of the rows that the next pull will read again, by which it knows those that have already landed.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A position is stored with every commit, so a larger window keeps only its count and sum.
const MOST_LISTED: usize = 1_024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Window {
    count: u64,
    sum: u64,
    /// The hash of each row, if there are few.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    listed: Vec<u64>,
}

impl Window {
    pub fn add(&mut self, hash: u64) {
        (self.count, self.sum) = (self.count + 1, self.sum.wrapping_add(hash));
        if self.count <= MOST_LISTED as u64 { self.listed.push(hash) } else { self.listed.clear() }
    }

    pub fn has_same_rows(&self, other: &Self) -> bool {
        (self.count, self.sum) == (other.count, other.sum)
    }

    pub fn unlisted(self) -> Self {
        Self { listed: Vec::new(), ..self }
    }

    /// How many rows have each hash, unless there were too many to list.
    pub fn rows(&self) -> Option<HashMap<u64, usize>> {
        (self.listed.len() as u64 == self.count).then(|| itertools::Itertools::counts(self.listed.iter().copied()))
    }
}

pub fn row_hash(row: &[Option<&[u8]>]) -> u64 {
    let mut digest = Sha256::new();
    for cell in row {
        digest.update(cell.map_or(u32::MAX, |bytes| bytes.len() as u32).to_le_bytes());
        digest.update(cell.unwrap_or_default());
    }
    digest.finalize().iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}
