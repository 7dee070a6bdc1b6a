//! What a step tells of itself.

use std::collections::BTreeMap;
use std::time::Duration;

use medal_common::{Counts, Result, Warning};
use medal_plan::TableName;
use serde::Serialize;

use crate::executor::ClusterWork;

/// Hears of each step while the run goes on.
pub trait Progress: Send + Sync {
    fn started(&self, _table: &TableName) {}
    fn finished(&self, _step: &StepReport) {}
}

/// Hears nothing.
impl Progress for () {}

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
    #[doc(hidden)]
    pub fn new(table: &TableName) -> Self {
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

    #[doc(hidden)]
    pub fn warn(&mut self, warning: Warning) {
        self.warnings.push(warning.to_string());
        self.warning_details.push(warning);
    }

    #[doc(hidden)]
    pub fn not_done(table: &TableName, status: Status, why: String) -> Self {
        Self { status, how: Some(why), ..Self::new(table) }
    }
}
