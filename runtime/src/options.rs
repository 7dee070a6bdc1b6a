//! What the caller decides: where the lake is, and what a run may use.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use medal_plan::Layer;
use object_store::ObjectStore;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::cluster::Cluster;

#[derive(Clone, Debug, Default)]
pub struct Location {
    /// A URL, or a path from `project_dir`.
    pub lake: String,
    /// Layers that live apart from the lake. Each holds its tables' folders directly.
    pub layers: BTreeMap<Layer, String>,
    /// The lake that lends every table which this one's plan has not changed. It is never written.
    pub upstream: Option<Box<Location>>,
    /// Where relative paths start, those of landing files too.
    pub project_dir: PathBuf,
}

/// Puts something between medal and every store that it opens, such as a fault injector.
pub type StoreWrapper = Arc<dyn Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync>;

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
        }
    }
}
