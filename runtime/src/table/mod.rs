//! Tables as lists of Parquet files, and the ways to read, write and compare them. Nothing here commits.

mod change;
mod chunks;
mod compact;
mod digest;
mod encoded;
mod keys;
mod patch;
mod rows;
mod scan;
mod snapshot;
mod stats;
mod write;

pub(crate) use change::{Change, ChangedRows, Difference};
pub(crate) use chunks::{chunks_of_sorted, grouped_chunks, key_groups, sorted_chunks};
pub(crate) use compact::compact;
pub(crate) use digest::{Comparison, Digest, key_hashes};
pub(crate) use encoded::Encoded;
pub(crate) use keys::{KeySet, RowOrder, first_where};
pub(crate) use patch::Patch;
pub(crate) use rows::{column_of, columns_of, conform, memory_plan, numbers, schema_of, show, timestamps, widen};
pub(crate) use snapshot::{DataFile, HIDDEN_PREFIX, Snapshot};
pub(crate) use stats::FileStats;
pub(crate) use write::{Sink, write_file};
