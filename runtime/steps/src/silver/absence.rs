//! Which rows a full extract speaks for, and so deletes by leaving them out.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use medal_common::Result;
use medal_common::time::{Micros, load_id};
use medal_plan::system;
use medal_table::{KeySet, column, columns};

use super::derivation::{Derivation, is_from};
use super::script::{Bounds, Extract};
use crate::arrival::Arrival;

impl Derivation<'_> {
    /// `parts` are the accepted arrivals of one load.
    pub(super) async fn extract(&self, time: Micros, parts: &[&Arrival]) -> Result<Extract> {
        let bounds = self.bounds(parts).await?;
        Ok(Extract { time, id: load_id(time), bounds, on_trial: self.on_trial.contains(&time) })
    }

    async fn bounds(&self, parts: &[&Arrival]) -> Result<Option<Bounds>> {
        if parts.iter().any(|part| part.is_damaged()) {
            return Ok(None);
        }
        let (scope, mut bounds) = (&self.source.versioning.scope, Bounds::default());
        if !scope.is_empty() {
            let held = self.records_of(parts)?.project(columns(scope))?.distinct()?.build()?;
            bounds.scope = Some(KeySet::new(self.engine.collect(&held).await?.columns().to_vec())?);
        }
        if parts.iter().any(|part| part.rejected > 0) {
            let Some(quarantined) = self.quarantined_keys(parts).await? else { return Ok(None) };
            bounds.quarantined = Some(quarantined);
        }
        Ok(Some(bounds))
    }

    /// `None` if one no longer fits the key's types.
    async fn quarantined_keys(&self, parts: &[&Arrival]) -> Result<Option<Arc<KeySet>>> {
        let own = self.quarantine.scan()?.filter(is_from(parts)?)?.project([column(system::KEY)])?.build()?;
        let texts = self.engine.collect(&own).await?;
        let keys: Vec<Vec<Option<String>>> =
            texts.column(0).as_string::<i32>().iter().filter_map(|key| serde_json::from_str(key?).ok()).collect();
        let typed = self.source.versioning.key.iter().enumerate().map(|(index, name)| {
            let texts: StringArray = keys.iter().map(|key| key.get(index)?.as_deref()).collect();
            medal_sql::cast(&(Arc::new(texts) as _), self.data.field_with_name(name).ok()?.data_type()).ok()
        });
        typed.collect::<Option<_>>().map(KeySet::new).transpose()
    }
}
