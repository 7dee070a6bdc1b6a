//! A summary of the rows that the next pull will read again, by which it knows those that have already landed.

use base64::prelude::Engine;
use std::collections::HashMap;

use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Window {
    pub count: u64,
    sum: u64,
    /// The hash of each row, unless there are too many.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    listed: Vec<u64>,
    /// The same in base64, which takes half the room.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    packed: String,
}

impl Window {
    /// A window of more than `most_listed` rows keeps only its count and sum.
    pub fn add(&mut self, hash: u64, most_listed: u64) {
        (self.count, self.sum) = (self.count + 1, self.sum.wrapping_add(hash));
        if self.count <= most_listed { self.listed.push(hash) } else { self.listed.clear() }
    }

    pub fn has_same_rows(&self, other: &Self) -> bool {
        (self.count, self.sum) == (other.count, other.sum)
    }

    pub fn packed(self) -> Self {
        let bytes = self.listed.iter().flat_map(|hash| hash.to_le_bytes()).collect_vec();
        Self { listed: Vec::new(), packed: BASE64_STANDARD.encode(bytes), ..self }
    }

    /// How many rows have each hash, unless there were too many to list.
    pub fn rows(&self) -> Option<HashMap<u64, usize>> {
        let bytes = BASE64_STANDARD.decode(&self.packed).ok()?;
        let unpacked = bytes.as_chunks().0.iter().map(|hash| u64::from_le_bytes(*hash));
        let is_whole = (self.listed.len() + unpacked.len()) as u64 == self.count;
        is_whole.then(|| self.listed.iter().copied().chain(unpacked).counts())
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
