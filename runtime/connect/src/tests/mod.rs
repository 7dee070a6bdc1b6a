//! Pulls from real servers, which `.ci/servers start` provides. Without them, these tests skip.

mod certificates;
mod databases;
mod kafka;
mod snapshots;
mod watermarks;

use medal_common::{ExtractError, Warning};
use medal_plan::Source;
use medal_read::testing::{Outcome, read_file, skip};

use crate::pull_and_warn;

fn setting(name: &str) -> Option<String> {
    std::env::var(name).inspect_err(|_| skip(&format!("{name} is not set"))).ok()
}

/// A name that no earlier run has used on the same server.
fn fresh_name() -> String {
    format!("t{}", uuid::Uuid::new_v4().simple())
}

/// Pulls as a run does, keeping the position.
struct Puller {
    source: Source,
    position: Option<String>,
    /// Of the last pull.
    warnings: Vec<Warning>,
}

impl Puller {
    fn new(source: Source) -> Self {
        Self { source, position: None, warnings: Vec::new() }
    }

    /// Each warning of the last pull, as its code and count.
    fn warned(&self) -> Vec<String> {
        self.warnings.iter().map(|warning| format!("{} {}", warning.code, warning.count)).collect()
    }

    async fn try_pull(&mut self) -> Result<Option<Outcome>, ExtractError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        self.warnings.clear();
        let pulled = pull_and_warn(&self.source, self.position.as_deref(), file.path(), &mut self.warnings).await?;
        let Some(pulled) = pulled else { return Ok(None) };
        self.position = pulled.position;
        Ok(Some(read_file(&self.source, &format!("a.{}", pulled.extension), file.path(), 1_000).unwrap()))
    }

    /// The new rows, sorted. `None` if there was nothing new.
    async fn rows(&mut self) -> Option<Vec<String>> {
        let mut outcome = self.try_pull().await.unwrap()?;
        assert_eq!(outcome.rejects, []);
        outcome.rows.sort();
        Some(outcome.rows)
    }

    async fn assert_fails(&mut self, words: &str) {
        let error = self.try_pull().await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert!(!format!("{error} {error:?}").contains("s3cret"), "{error}");
    }
}
