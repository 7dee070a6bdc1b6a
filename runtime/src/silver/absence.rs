//! Which rows a full extract speaks for, and so deletes by leaving them out.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::prelude::Expr;
use medal_plan::system;
use serde::{Deserialize, Serialize};

use super::replay::Script;
use super::{Derivation, is_from};
use crate::Result;
use crate::engine::{Condition, Engine, column, columns};
use crate::source::Arrival;
use crate::table::KeySet;
use crate::time::{Micros, literal, load_id};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Extract {
    pub time: Micros,
    pub id: i64,
    /// `None` if it speaks for no row.
    bounds: Option<Bounds>,
    /// It is yet to show that it does not delete too much.
    pub on_trial: bool,
}

/// What an extract's own records tell of the rows that it speaks for.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Bounds {
    scope: Option<Arc<KeySet>>,
    quarantined: Option<Arc<KeySet>>,
}

pub(super) enum SpeaksFor {
    Nothing,
    Everything,
    Rows(Condition),
}

impl Extract {
    pub fn speaks_for(&self, engine: &Engine, script: &Script) -> Result<SpeaksFor> {
        let Some(Bounds { scope, quarantined }) = &self.bounds else { return Ok(SpeaksFor::Nothing) };
        let (versioning, mut conditions) = (&script.source.versioning, Vec::new());
        if let Some(covers) = &versioning.covers {
            let parameters = BTreeMap::from([(system::LOAD_TIME_PARAMETER.to_owned(), literal(self.time))]);
            conditions.push(medal_sql::plan_expression(covers, &script.data, &parameters)?.0);
        }
        conditions.extend(scope.iter().map(|scope| scope.holds(columns(&versioning.scope))));
        conditions.extend(quarantined.iter().map(|keys| !keys.holds(columns(&versioning.key))));
        Ok(match conditions.into_iter().reduce(Expr::and) {
            None => SpeaksFor::Everything,
            Some(condition) => SpeaksFor::Rows(engine.condition(condition, &script.rows)?),
        })
    }
}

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
        let typed = self.source.versioning.key.iter().enumerate().map(|(place, name)| {
            let texts: StringArray = keys.iter().map(|key| key.get(place)?.as_deref()).collect();
            medal_sql::cast(&(Arc::new(texts) as _), self.data.field_with_name(name).ok()?.data_type()).ok()
        });
        typed.collect::<Option<_>>().map(KeySet::new).transpose()
    }
}
