//! Which rows a full extract speaks for, and so deletes by leaving them out.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::prelude::Expr;
use medal_plan::system;

use super::{Derivation, is_from};
use crate::Result;
use crate::engine::{Condition, column, columns};
use crate::source::Arrival;
use crate::table::KeySet;
use crate::time::{Micros, literal, load_id};

pub(super) struct Extract {
    pub time: Micros,
    pub id: i64,
    pub speaks_for: SpeaksFor,
    /// It is yet to show that it does not delete too much.
    pub on_trial: bool,
}

pub(super) enum SpeaksFor {
    Nothing,
    Everything,
    Rows(Condition),
}

impl Derivation<'_> {
    /// `parts` are the accepted arrivals of one load, and `schema` that of the rows which will be asked about.
    pub(super) async fn extract(&self, time: Micros, parts: &[&Arrival], schema: &SchemaRef) -> Result<Extract> {
        let speaks_for =
            match self.conditions(time, parts).await?.map(|conditions| conditions.into_iter().reduce(Expr::and)) {
                None => SpeaksFor::Nothing,
                Some(None) => SpeaksFor::Everything,
                Some(Some(condition)) => SpeaksFor::Rows(self.engine.condition(condition, schema)?),
            };
        Ok(Extract { time, id: load_id(time), speaks_for, on_trial: self.on_trial.contains(&time) })
    }

    async fn conditions(&self, time: Micros, parts: &[&Arrival]) -> Result<Option<Vec<Expr>>> {
        if parts.iter().any(|part| part.is_damaged()) {
            return Ok(None);
        }
        let versioning = &self.source.versioning;
        let mut conditions = Vec::new();
        if let Some(covers) = &versioning.covers {
            let parameters = BTreeMap::from([(system::LOAD_TIME_PARAMETER.to_owned(), literal(time))]);
            conditions.push(medal_sql::plan_expression(covers, &self.data, &parameters)?.0);
        }
        if !versioning.scope.is_empty() {
            let held = self.records_of(parts)?.project(columns(&versioning.scope))?.distinct()?.build()?;
            conditions.push(
                KeySet::new(self.engine.collect(&held).await?.columns().to_vec())?.holds(columns(&versioning.scope)),
            );
        }
        if parts.iter().any(|part| part.rejected > 0) {
            let Some(quarantined) = self.quarantined_keys(parts).await? else { return Ok(None) };
            conditions.push(!quarantined.holds(columns(&versioning.key)));
        }
        Ok(Some(conditions))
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
