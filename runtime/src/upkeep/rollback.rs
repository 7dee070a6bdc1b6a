//! Undoing a deployment. Tables are a function of the arrivals and the plan, so deploying the earlier plan again gives
//! the tables that the lake would have had without it, and keeps all that has landed since.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use medal_plan::{Layer, Source};

use super::UpkeepError;
use crate::run::Run;
use crate::run::log::arrivals_table;
use crate::{Arrival, Contents, Lake, Request, Result};

#[non_exhaustive]
pub struct Rollback {
    /// The run whose deployment is undone.
    pub undoes: u64,
    /// The run that first deployed the plan which returns.
    pub returns_to: u64,
    pub request: Request,
}

impl Lake {
    /// To undo the deployment that `run` made, by default the latest, and every later one.
    pub async fn rollback(&self, run: Option<u64>, clock: DateTime<Utc>) -> Result<Rollback> {
        self.required_plan().await?;
        let deployments = self.texts(DEPLOYMENTS).await?;
        let deployments = deployments.into_iter().filter_map(|[run, plan]| Some((run.parse::<u64>().ok()?, plan)));
        let steps = deployments.tuple_windows().collect_vec();
        let undoable = || steps.iter().map(|(_, (run, _))| *run);
        let undoes = run.or(undoable().next_back()).filter(|_| !steps.is_empty()).ok_or(UpkeepError::OnlyDeployment)?;
        let ((returns_to, plan), _) = (steps.iter().find(|(_, (run, _))| *run == undoes))
            .ok_or_else(|| UpkeepError::NotADeployment { run: undoes, deployments: undoable().join(", ") })?;
        let request = Request {
            deploy: Some(self.plan_with_id(plan).await?),
            replaces: self.head.as_ref().map(|head| head.plan.clone()),
            land: false,
            rows_of_run: Some(undoes - 1),
            ..Request::new("rollback", clock)
        };
        Ok(Rollback { undoes, returns_to: *returns_to, request })
    }
}

const DEPLOYMENTS: &str = "
    select run, plan
    from   (select run, plan, lag(plan) over (order by run) as previous from medal.runs where table_name is null) runs
    where  not previous <=> plan
    order by run";

/// A source's bronze as it was before a deployment, which a cast back from its present types might not give.
pub(crate) struct Earlier {
    lake: Lake,
    contents: HashMap<i64, Contents>,
}

impl Earlier {
    /// `None` unless the run is a rollback, and those versions are still kept.
    pub async fn of(run: &Run, source: &Source) -> Result<Option<Arc<Self>>> {
        let Some(number) = run.request.rows_of_run else { return Ok(None) };
        let created = |lake: &Lake| lake.state(&source.table(Layer::Bronze)).map(|state| state.created);
        let is_same_table = |then: &Lake| created(then).is_some() && created(then) == created(&run.lake);
        let needed = [source.table(Layer::Bronze), source.table(Layer::Quarantine), arrivals_table()];
        let is_kept = |then: &Lake| needed.iter().all(|table| run.lake.still_has(then, table));
        let Some(lake) = run.lake.at_run(number).await?.filter(is_same_table).filter(is_kept) else { return Ok(None) };
        let contents = lake.arrivals().await?.into_iter().map(|arrival| (arrival.id, arrival.contents)).collect();
        Ok(Some(Arc::new(Self { lake, contents })))
    }

    /// The lake that holds the arrival's earlier rows, and the arrival as it then was.
    pub fn recall(&self, arrival: &Arrival) -> Option<(&Lake, Arrival)> {
        Some((&self.lake, Arrival { contents: self.contents.get(&arrival.id)?.clone(), ..arrival.clone() }))
    }
}
