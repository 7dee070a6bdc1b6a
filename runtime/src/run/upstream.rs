//! What an environment reads from its upstream lake instead of building it.

use std::collections::{BTreeMap, BTreeSet};

use medal_plan::{Layer, TableName};

use crate::catalog::Catalog;
use crate::{Arrival, Lake, Result};

#[derive(Default)]
pub(crate) struct Borrowed {
    /// The tables that are defined as they are upstream, from tables that are too.
    pub tables: BTreeSet<TableName>,
    /// By silver table, for every source that upstream has. A changed one is derived from these, and lands nothing.
    pub arrivals: BTreeMap<TableName, Vec<Arrival>>,
}

impl Borrowed {
    pub async fn find(lake: &Lake, catalog: &Catalog) -> Result<Self> {
        let mut borrowed = Self::default();
        let Some(upstream) = lake.upstream() else { return Ok(borrowed) };
        let theirs = Catalog::new(upstream.required_plan().await?);
        let mut arrivals = super::log::by_source(upstream.arrivals().await?);
        for source in catalog.sources() {
            let silver = source.table(Layer::Silver);
            let Some(same_name) = theirs.source(&silver) else { continue };
            if same_name.silver_fingerprint == source.silver_fingerprint {
                borrowed
                    .tables
                    .extend([Layer::Bronze, Layer::Quarantine, Layer::Silver].map(|layer| source.table(layer)));
            }
            borrowed.arrivals.insert(silver.clone(), arrivals.remove(&silver).unwrap_or_default());
        }
        for model in catalog.models() {
            let is_same = theirs.model(&model.table).is_some_and(|theirs| theirs.fingerprint == model.fingerprint);
            if is_same && model.dependencies().all(|table| borrowed.tables.contains(table)) {
                borrowed.tables.insert(model.table.clone());
            }
        }
        Ok(borrowed)
    }
}
