//! The stores that a plan's scans name.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use medal_runtime::cluster::Worker;
use object_store::ObjectStore;
use object_store::memory::InMemory;
use url::Url;

use crate::fault::for_ballista;

#[derive(Debug)]
pub enum Stores {
    /// A scan's URL says which location to open.
    Real,
    /// Decoding a scan asks for its store. So that a scheduler needs no access to any lake, it gets an empty one.
    Empty,
}

impl Stores {
    pub fn runtime(self) -> Result<Arc<RuntimeEnv>> {
        RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(self)).build_arc()
    }
}

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, _: &Url, _: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        match self {
            Self::Real => Worker::store(url).map_err(for_ballista),
            Self::Empty => Ok(Arc::new(InMemory::new())),
        }
    }
}
