//! What a run is asked to do, and what it tells of itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::{DateTime, Utc};
use medal_plan::{Plan, TableName};
use serde::{Deserialize, Serialize};

use crate::cluster::ClusterWork;
use crate::{Arrival, Verdict, Warning};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// What `medal.runs` calls this run.
    pub command: String,
    pub clock: DateTime<Utc>,
    /// The run's time. By default the clock, kept after the previous run's.
    pub at: Option<DateTime<Utc>>,
    /// The plan to deploy. By default the deployed one runs.
    pub deploy: Option<Plan>,
    /// Refuse unless the deployed plan has this id, or there is none and this is empty.
    pub replaces: Option<String>,
    /// By default, every table. A source's three tables go together.
    pub select: Option<BTreeSet<TableName>>,
    /// Leave these, and all that is made from them, as they are.
    pub skip: BTreeSet<TableName>,
    /// Look for new arrivals.
    pub land: bool,
    /// Derive these again, however current they are.
    pub rebuild: BTreeSet<TableName>,
    /// Verdicts on arrivals, each named by its path or id.
    pub decide: Vec<(String, Verdict)>,
    /// Work in a scratch folder, and write nothing to the lake. The result cannot be committed.
    pub aside: bool,
    /// An erasure to add to those that the lake has recorded.
    pub(crate) erase: Option<std::sync::Arc<crate::upkeep::Erasing>>,
    /// Where a raw file is gone, take the bronze rows that this run left.
    pub(crate) rows_of_run: Option<u64>,
    pub(crate) keep_verdicts: bool,
    /// Evaluate models without the optional optimisations, so that a fault in one of those shows.
    pub(crate) second_opinion: bool,
    /// Without `land`, still look for the arrivals of a source that has never had any.
    pub(crate) land_first: bool,
}

impl Request {
    /// To load what is new.
    pub fn new(command: &str, clock: DateTime<Utc>) -> Self {
        Self {
            command: command.to_owned(),
            clock,
            at: None,
            deploy: None,
            replaces: None,
            select: None,
            skip: BTreeSet::new(),
            land: true,
            rebuild: BTreeSet::new(),
            decide: Vec::new(),
            erase: None,
            rows_of_run: None,
            aside: false,
            keep_verdicts: false,
            second_opinion: false,
            land_first: false,
        }
    }
}

/// Hears of each step while the run goes on.
pub trait Progress: Send + Sync {
    fn started(&self, _table: &TableName) {}
    fn finished(&self, _step: &StepReport) {}
}

/// Hears nothing.
impl Progress for () {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub read: u64,
    pub rejected: u64,
    pub added: u64,
    pub changed: u64,
    pub deleted: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.read += more.read;
        self.rejected += more.rejected;
        self.added += more.added;
        self.changed += more.changed;
        self.deleted += more.deleted;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Done,
    Failed,
    /// Left as it was, because a table that it is made from failed or has a held arrival.
    Waiting,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    pub table: TableName,
    pub status: Status,
    #[serde(flatten)]
    pub counts: Counts,
    /// The strategy and its reason; or why the step failed or waits.
    pub how: Option<String>,
    /// How many rows broke each.
    pub broken_expectations: BTreeMap<String, u64>,
    pub warnings: Vec<String>,
    /// Those of `warnings` that tell of something left out or assumed, and that `medal status` repeats.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warning_details: Vec<Warning>,
    /// The step found no new arrival, and is reported only for its warnings.
    #[serde(skip)]
    pub only_looked: bool,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub elapsed: Duration,
    /// `None` for a step that was never meant for a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterWork>,
}

fn seconds<S: serde::Serializer>(elapsed: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(elapsed.as_millis() as f64 / 1000.0)
}

impl StepReport {
    pub(crate) fn new(table: &TableName) -> Self {
        let (counts, how, broken_expectations, warnings, elapsed, cluster) = Default::default();
        Self {
            table: table.clone(),
            status: Status::Done,
            counts,
            how,
            broken_expectations,
            warnings,
            warning_details: Vec::new(),
            only_looked: false,
            elapsed,
            cluster,
        }
    }

    pub(crate) fn warn(&mut self, warning: Warning) {
        self.warnings.push(warning.to_string());
        self.warning_details.push(warning);
    }

    pub(crate) fn not_done(table: &TableName, status: Status, why: String) -> Self {
        Self { status, how: Some(why), ..Self::new(table) }
    }
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub run: u64,
    pub at: DateTime<Utc>,
    /// It changes the deployed plan, and so is published whole or not at all.
    pub deploys: bool,
    /// One for each table that was not up to date, in dependency order.
    pub steps: Vec<StepReport>,
    pub dropped: Vec<TableName>,
    pub held: Vec<Arrival>,
    /// The sources whose latest load is older than their `freshness`, each with that load if it has one.
    pub stale: Vec<(String, Option<DateTime<Utc>>)>,
}

impl Report {
    /// The warnings that may come and go though nothing lands.
    pub fn landing_warnings(&self) -> impl Iterator<Item = &Warning> {
        self.steps
            .iter()
            .flat_map(|step| step.warning_details.iter().filter(|warning| warning.is_rechecked || step.only_looked))
    }

    pub fn has_failures(&self) -> bool {
        self.steps.iter().any(|step| step.status == Status::Failed)
    }
}
