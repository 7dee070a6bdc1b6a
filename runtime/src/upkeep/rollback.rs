//! Undoing a deployment. Tables are a function of the arrivals and the plan, so deploying the earlier plan again gives
//! the tables that the lake would have had without it, and keeps all that has landed since.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use medal_common::{Result, UpkeepError};

use crate::query::query_texts;
use crate::request::Request;
use crate::session::Session;

#[non_exhaustive]
pub struct Rollback {
    /// The run whose deployment is undone.
    pub undoes: u64,
    /// The run that first deployed the plan which returns.
    pub returns_to: u64,
    pub request: Request,
}

pub(crate) async fn rollback(session: &Session, run: Option<u64>, clock: DateTime<Utc>) -> Result<Rollback> {
    session.lake.required_plan().await?;
    let deployments = query_texts(session, DEPLOYMENTS).await?;
    let deployments = deployments.into_iter().filter_map(|[run, plan]| Some((run.parse::<u64>().ok()?, plan)));
    let steps = deployments.tuple_windows().collect_vec();
    let undoable = || steps.iter().map(|(_, (run, _))| *run);
    let undoes = run.or(undoable().next_back()).filter(|_| !steps.is_empty()).ok_or(UpkeepError::OnlyDeployment)?;
    let ((returns_to, plan), _) = (steps.iter().find(|(_, (run, _))| *run == undoes))
        .ok_or_else(|| UpkeepError::NotADeployment { run: undoes, deployments: undoable().join(", ") })?;
    let request = Request {
        deploy: Some(session.lake.plan_with_id(plan).await?),
        replaces: session.lake.head.as_ref().map(|head| head.plan.clone()),
        land: false,
        rows_of_run: Some(undoes - 1),
        ..Request::new("rollback", clock)
    };
    Ok(Rollback { undoes, returns_to: *returns_to, request })
}

const DEPLOYMENTS: &str = "
    select run, plan
    from   (select run, plan, lag(plan) over (order by run) as previous from medal.runs where table_name is null) runs
    where  not previous <=> plan
    order by run";
