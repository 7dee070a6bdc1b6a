//! Tells an OpenLineage server of each step of a run, where `OPENLINEAGE_URL` names one.

use std::time::Duration;

use chrono::Utc;
use medal_compiler::{Lineage, StepOutcome, Storage};
use medal_runtime::{Staged, Status};
use serde_json::Value;

use crate::output::note;

const PATIENCE: Duration = Duration::from_secs(5);

fn setting(name: &str) -> Option<String> {
    std::env::var(format!("OPENLINEAGE_{name}")).ok().filter(|value| !value.is_empty())
}

pub struct Events {
    url: String,
    steps: Vec<(Value, StepOutcome)>,
}

impl Events {
    /// `None` where there is nobody to tell.
    pub fn of(staged: &Staged) -> Option<Self> {
        let is_off = staged.is_aside() || setting("DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let (server, path) =
            (setting("URL").filter(|_| !is_off)?, setting("ENDPOINT").unwrap_or("api/v1/lineage".into()));
        let (location, now) = (staged.location(), Utc::now());
        let storage = Storage { lake: location.lake.clone(), layers: location.layers.clone() };
        let jobs = Lineage::of(staged.plan()).to_open_lineage(&storage, &location.project_dir.to_string_lossy(), now);
        let steps = staged.report().steps.iter().filter(|step| step.status != Status::Waiting).filter_map(|step| {
            let name = step.table.to_string();
            let mut job = jobs.iter().find(|event| event["job"]["name"] == name.as_str())?.clone();
            setting("NAMESPACE").into_iter().for_each(|namespace| job["job"]["namespace"] = namespace.into());
            let rows = (step.status == Status::Done).then_some(step.counts.added + step.counts.changed);
            Some((
                job,
                StepOutcome { run_id: uuid::Uuid::new_v4().to_string(), started: now - step.elapsed, ended: now, rows },
            ))
        });
        Some(Self {
            url: format!("{}/{}", server.trim_end_matches('/'), path.trim_start_matches('/')),
            steps: steps.collect(),
        })
    }

    /// The run is over by now, so a server that cannot be reached is only worth a warning.
    pub async fn send(self, published: bool) {
        if let Err(error) = self.post(published).await {
            let cause =
                error.status().map_or("it could not be reached".to_owned(), |status| format!("it answered {status}"));
            note(format_args!("warning: the server at OPENLINEAGE_URL was not told of this run: {cause}"));
        }
    }

    async fn post(self, published: bool) -> reqwest::Result<()> {
        let client = reqwest::Client::builder().timeout(PATIENCE).build()?;
        for (job, outcome) in self.steps {
            for event in (StepOutcome { rows: outcome.rows.filter(|_| published), ..outcome }).events(&job) {
                let request =
                    setting("API_KEY").into_iter().fold(client.post(&self.url), |post, key| post.bearer_auth(key));
                request.json(&event).send().await?.error_for_status()?;
            }
        }
        Ok(())
    }
}
