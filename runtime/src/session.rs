//! A lake, with the engine and the options that work on it.

use std::sync::Arc;

use medal_common::Result;
use medal_lake::{Lakehouse, Location};
use medal_table::Engine;

use crate::options::Options;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Session {
    pub lake: Lakehouse,
    pub engine: Engine,
    pub options: Arc<Options>,
}

impl Session {
    pub async fn open(location: &Location, options: &Options) -> Result<Self> {
        let engine = Engine::new(options.into())?;
        let lake = Lakehouse::open(location, options.wrap_store.as_ref(), options.threads).await?;
        Ok(Self { lake, engine, options: Arc::new(options.clone()) })
    }

    pub fn on(&self, lake: Lakehouse) -> Self {
        Self { lake, engine: self.engine.clone(), options: Arc::clone(&self.options) }
    }
}
