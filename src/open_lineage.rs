//! Tells an OpenLineage server of each step of a run, where `OPENLINEAGE_URL` names one.

use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use medal_compiler::{Lineage, StepOutcome, Storage};
use medal_runtime::{EndedRun, Publisher, Status};
use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(5);

fn setting(name: &str) -> Option<String> {
    std::env::var(format!("OPENLINEAGE_{name}")).ok().filter(|value| !value.is_empty())
}

pub struct OpenLineage {
    url: String,
}

impl OpenLineage {
    /// `None` where there is nobody to tell.
    pub fn from_environment() -> Option<Self> {
        let is_off = setting("DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let (server, path) =
            (setting("URL").filter(|_| !is_off)?, setting("ENDPOINT").unwrap_or("api/v1/lineage".into()));
        Some(Self { url: format!("{}/{}", server.trim_end_matches('/'), path.trim_start_matches('/')) })
    }

    async fn post(&self, events: Vec<Value>) -> reqwest::Result<()> {
        let client = reqwest::Client::builder().timeout(PATIENCE).build()?;
        for event in events {
            let request =
                setting("API_KEY").into_iter().fold(client.post(&self.url), |post, key| post.bearer_auth(key));
            request.json(&event).send().await?.error_for_status()?;
        }
        Ok(())
    }
}

#[async_trait]
impl Publisher for OpenLineage {
    async fn publish(&self, run: &EndedRun<'_>) -> Result<(), String> {
        self.post(events(run)).await.map_err(|error| {
            let cause =
                error.status().map_or("it could not be reached".to_owned(), |status| format!("it answered {status}"));
            format!("the server at OPENLINEAGE_URL was not told of this run: {cause}")
        })
    }
}

fn events(run: &EndedRun) -> Vec<Value> {
    let (location, now) = (run.location, Utc::now());
    let storage = Storage { lake: location.lake.clone(), layers: location.layers.clone() };
    let jobs = Lineage::of(run.plan).to_open_lineage(&storage, &location.project_dir.to_string_lossy(), now);
    let steps = run.report.steps.iter().filter(|step| step.status != Status::Waiting).filter_map(|step| {
        let name = step.table.to_string();
        let mut job = jobs.iter().find(|event| event["job"]["name"] == name.as_str())?.clone();
        setting("NAMESPACE").into_iter().for_each(|namespace| job["job"]["namespace"] = namespace.into());
        let rows = (run.published && step.status == Status::Done).then_some(step.counts.added + step.counts.changed);
        let run_id = uuid::Uuid::new_v4().to_string();
        Some(StepOutcome { run_id, started: now - step.elapsed, ended: now, rows }.events(&job))
    });
    steps.flatten().collect()
}
