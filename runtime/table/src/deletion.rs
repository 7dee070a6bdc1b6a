//! Deletion vectors: rows that stay in a file, and no longer count. medal keeps each vector in the Delta log itself.

use datafusion::arrow::array::BooleanBufferBuilder;
use datafusion::arrow::buffer::BooleanBuffer;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// Starts a vector in Roaring's portable format.
const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();

/// As a Delta action spells one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    storage_type: Inline,
    path_or_inline_dv: String,
    size_in_bytes: usize,
    pub cardinality: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Inline {
    #[serde(rename = "i")]
    InTheLog,
}

impl DeletionVector {
    /// Of the rows that are not `live`.
    pub(crate) fn all_but(live: &BooleanBuffer) -> std::io::Result<Self> {
        let rows: RoaringTreemap = (!live).set_indices().map(|row| row as u64).collect();
        let mut bytes = MAGIC.to_vec();
        rows.serialize_into(&mut bytes)?;
        let size_in_bytes = bytes.len();
        bytes.resize(size_in_bytes.next_multiple_of(4), 0);
        let cardinality = live.len() - live.count_set_bits();
        Ok(Self { storage_type: Inline::InTheLog, path_or_inline_dv: z85::encode(bytes), size_in_bytes, cardinality })
    }

    /// Which of a file's `rows` still count. `None` if the vector is damaged.
    pub(crate) fn live(&self, rows: usize) -> Option<BooleanBuffer> {
        let bytes = z85::decode(&self.path_or_inline_dv).ok()?;
        let deleted = RoaringTreemap::deserialize_from(bytes.strip_prefix(&MAGIC)?).ok()?;
        let mut live = BooleanBufferBuilder::new(rows);
        live.append_n(rows, true);
        for row in deleted {
            live.set_bit(usize::try_from(row).ok().filter(|row| *row < rows)?, false);
        }
        Some(live.finish())
    }
}
