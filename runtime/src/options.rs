//! What a run may use, and whom it tells.

use std::sync::Arc;
use std::time::Duration;

use medal_steps::Cluster;
use medal_store::StoreWrapper;
use medal_table::EngineSettings;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::publisher::Publisher;

#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    pub threads: usize,
    /// Bytes for sorts, joins and aggregates, which spill beyond it.
    pub memory_limit: usize,
    /// How long to wait for another run to finish.
    pub lock_timeout: Duration,
    /// Rows in an Arrow batch.
    pub batch_rows: usize,
    /// Rows in a Parquet file.
    pub file_rows: usize,
    /// Bytes of changed rows beyond which a step stops following them one by one. By default, from `memory_limit`.
    pub change_bytes: Option<usize>,
    /// Join by sorting from the start, as a step otherwise does once a hash join has run out of memory.
    pub sort_merge_joins: bool,
    pub wrap_store: Option<StoreWrapper>,
    /// Where heavy steps run. By default, here.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// Each hears of every run that ends, in this order.
    pub publishers: Vec<Arc<dyn Publisher>>,
}

impl Default for Options {
    /// Sized for this machine, or for its container.
    fn default() -> Self {
        let system =
            System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
        let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        Self {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            memory_limit: usize::try_from(memory / 2).unwrap_or(usize::MAX),
            lock_timeout: Duration::ZERO,
            batch_rows: 8192,
            file_rows: 1 << 18,
            change_bytes: None,
            sort_merge_joins: false,
            wrap_store: None,
            cluster: None,
            publishers: Vec::new(),
        }
    }
}

impl From<&Options> for EngineSettings {
    fn from(
        &Options { threads, memory_limit, batch_rows, file_rows, change_bytes, sort_merge_joins, .. }: &Options,
    ) -> Self {
        Self { threads, memory_limit, batch_rows, file_rows, change_bytes, sort_merge_joins }
    }
}
