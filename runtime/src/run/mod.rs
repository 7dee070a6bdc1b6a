//! One run: take the lock, stage every step, and then commit once.

mod commit;
mod context;
pub(crate) mod log;
mod report;
mod steps;
mod upstream;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use medal_plan::{Layer, TableName};

pub use commit::Staged;
pub(crate) use context::{Run, StagedTable};
pub use report::{Counts, Progress, Report, Request, Status, StepReport};

use self::steps::Steps;
use self::upstream::Borrowed;
use crate::catalog::Catalog;
use crate::store::Folder;
use crate::time::whole_seconds;
use crate::{Arrival, Error, Lake, Result, Verdict};

impl Lake {
    /// Does all of a run's work, and publishes none of it. A step that fails is in the report, and is no error here.
    pub async fn stage(&self, mut request: Request, progress: Arc<dyn Progress>) -> Result<Staged> {
        let started = Instant::now();
        if request.deploy.is_none() && self.head.is_none() {
            return Err(Error::NotDeployed(self.root.to_string()));
        }
        if let Some(cluster) = self.options.cluster.as_ref().filter(|_| !request.aside) {
            cluster.check().await?;
        }
        let (lake, lock) = if request.aside {
            (self.reopen().await?, None)
        } else {
            self.open_for_writing().await.map(|(lake, lock)| (lake, Some(lock)))?
        };
        let deployed = lake.head.as_ref().map(|head| head.plan.clone());
        if request.replaces.as_ref().is_some_and(|expected| *expected != deployed.clone().unwrap_or_default()) {
            return Err(Error::Stale);
        }
        let (plan_id, plan) = match (request.deploy.take(), &deployed) {
            (Some(plan), _) => (plan.id(), plan),
            (None, Some(id)) => (id.clone(), lake.plan_with_id(id).await?),
            (None, None) => return Err(Error::NotDeployed(lake.root.to_string())),
        };
        let known = lake.arrivals().await?;
        let run = Arc::new(Run::begin(lake, Catalog::new(plan), request, progress, &known).await?);
        let deploys = deployed.as_ref() != Some(&plan_id);

        let mut steps = Steps::new(&run, known.clone());
        steps.run_sources().await;
        steps.run_models(deploys || !run.request.rebuild.is_empty()).await;
        if let Some(leftover) = &run.lake.leftover {
            let mut report = StepReport::new(&log::runs_table());
            report.warn(leftover.warning());
            steps.reports.push(run.finished(report, Instant::now()));
        }
        let report = run.report(&steps, deploys);
        let arrivals = steps.arrivals.into_values().flatten().collect();
        Ok(Staged { run, report, plan_id, known, arrivals, started, entry: None, _lock: lock })
    }
}

impl Run {
    async fn begin(
        mut lake: Lake,
        catalog: Catalog,
        request: Request,
        progress: Arc<dyn Progress>,
        arrivals: &[Arrival],
    ) -> Result<Self> {
        if let Some(unknown) =
            request.rebuild.iter().find(|table| catalog.source(table).is_none() && catalog.model(table).is_none())
        {
            return Err(Error::UnknownTable(unknown.clone()));
        }
        let scratch = tempfile::Builder::new().prefix("medal-").tempdir().map_err(Error::io(std::env::temp_dir()))?;
        let after_previous = lake.head.as_ref().and_then(|head| head.at.checked_add_signed(TimeDelta::seconds(1)));
        let borrowed = Borrowed::find(&lake, &catalog).await?;
        // An environment's own arrivals are numbered far from those that it takes from upstream.
        let floor = if lake.upstream().is_some() { 1 << 40 } else { 0 };
        Ok(Self {
            number: lake.head.as_ref().map_or(1, |head| head.run + 1),
            token: uuid::Uuid::new_v4().to_string(),
            at: whole_seconds(request.at.unwrap_or(request.clock.max(after_previous.unwrap_or(request.clock)))),
            decisions: request
                .decide
                .iter()
                .map(|(name, verdict)| Ok((find_arrival(arrivals, name)?, *verdict)))
                .collect::<Result<_>>()?,
            drifted: lake.pin().await?,
            aside: Folder::temporary(scratch.path())?,
            next_arrival: (arrivals.last().map_or(0, |last| last.id).max(floor) + 1).into(),
            staged: BTreeMap::new().into(),
            on_cluster: BTreeMap::new().into(),
            lake,
            catalog,
            request,
            progress,
            borrowed,
            scratch,
        })
    }

    fn report(&self, steps: &Steps, deploys: bool) -> Report {
        let order: HashMap<TableName, usize> = self.catalog.plan.tables().zip(0..).collect();
        let (mut held, mut stale) = (Vec::new(), Vec::new());
        for (silver, arrivals) in steps.arrivals_by_source().filter(|(silver, _)| steps.is_wanted(silver)) {
            held.extend(arrivals.iter().filter(|arrival| arrival.verdict == Verdict::Held).cloned());
            let latest = arrivals.iter().filter(|arrival| arrival.is_accepted()).map(|arrival| arrival.as_of).max();
            if self.catalog.source(&silver).is_some_and(|source| is_stale(source, latest, self.at)) {
                stale.push((silver.name, latest));
            }
        }
        let is_kept = |table: &TableName| {
            table.layer == Layer::Medal || order.contains_key(table) && !self.borrowed.tables.contains(table)
        };
        Report {
            run: self.number,
            at: self.at,
            deploys,
            steps: steps.reports.iter().cloned().sorted_by_key(|step| order.get(&step.table)).collect(),
            dropped: self
                .lake
                .head
                .iter()
                .flat_map(|head| head.tables.keys())
                .filter(|table| !is_kept(table))
                .cloned()
                .collect(),
            held: held.into_iter().sorted_by_key(|arrival| (arrival.as_of, arrival.id)).collect(),
            stale,
        }
    }
}

/// Whether a source with this latest load is older at `time` than its `freshness` allows.
pub(crate) fn is_stale(source: &medal_plan::Source, latest: Option<DateTime<Utc>>, time: DateTime<Utc>) -> bool {
    let too_old = |limit: u64| {
        latest.is_none_or(|latest| u64::try_from((time - latest).num_seconds()).is_ok_and(|age| age > limit))
    };
    source.limits.freshness_seconds.is_some_and(too_old)
}

/// A path names its held arrival, else its only one that no correction has replaced.
fn find_arrival(arrivals: &[Arrival], name: &str) -> Result<i64> {
    let path = name.strip_prefix("./").unwrap_or(name).replace('\\', "/");
    let from_path =
        arrivals.iter().filter(|arrival| arrival.path == path && arrival.verdict != Verdict::Superseded).collect_vec();
    let held = from_path.iter().copied().filter(|arrival| arrival.verdict == Verdict::Held).collect_vec();
    match if held.is_empty() { from_path } else { held }.as_slice() {
        [arrival] => Ok(arrival.id),
        [] => name
            .parse()
            .ok()
            .filter(|id| arrivals.iter().any(|arrival| arrival.id == *id))
            .ok_or_else(|| Error::UnknownArrival(name.to_owned())),
        several => Err(Error::AmbiguousArrival {
            name: name.to_owned(),
            ids: several.iter().map(|arrival| arrival.id).join(", "),
        }),
    }
}
