//! Files that a run could not remove. They do not hold up later runs, each of which tries again and warns.

use futures::StreamExt;
use itertools::Itertools;
use medal_plan::TableName;
use serde::{Deserialize, Serialize};

use super::{Entry, Lake, REQUESTS_AT_ONCE, Sweep, delta};
use crate::Warning;
use crate::store::Folder;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Leftover {
    sweep: Sweep,
    dropped: Vec<TableName>,
    /// Why the latest try failed.
    #[serde(skip)]
    cause: String,
}

impl Leftover {
    /// What is still to be removed once `entry` is committed. A table that is made again uses the names in its log again.
    pub fn after(mut self, entry: &Entry) -> Self {
        self.dropped.retain(|table| !entry.tables.contains_key(table));
        for commit in entry.commits.iter().filter(|commit| commit.version == 0) {
            let log = format!("{}/{}", commit.table.name, delta::LOG);
            self.sweep.tables.entry(commit.table.layer).or_default().retain(|path| !path.starts_with(&log));
        }
        self
    }

    pub fn warning(&self) -> Warning {
        let count = self.sweep.files() + self.dropped.len();
        let what = format!("old files or dropped tables that an earlier run could not remove are still there: {count}");
        let help = "let medal delete in the lake, and the next run removes them";
        let warning = Warning::new("not-removed", count as u64, what, help);
        if self.cause.is_empty() { warning } else { warning.such_as(&self.cause) }
    }
}

impl Lake {
    /// Removes what `head` was to remove and may not have. `None` if that leaves nothing.
    pub(super) async fn finish_removing(&self, head: &Entry) -> Option<Leftover> {
        let mut left = head.leftover.clone().unwrap_or_default();
        if self.unfinished {
            left.dropped.extend(head.dropped.iter().cloned());
            left.sweep.absorb(head.sweep.clone());
        }
        left.cause = self.remove(&left.dropped, &left.sweep, head).await.err()?.to_string();
        for (layer, files) in &mut left.sweep.tables {
            keep_existing(files, &self.layer_folder(*layer)).await;
        }
        keep_existing(&mut left.sweep.raw, &self.raw_files()).await;
        keep_existing(&mut left.sweep.control, &self.control()).await;
        Some(left)
    }
}

async fn keep_existing(names: &mut Vec<String>, folder: &Folder) {
    let check = |name: String| async move { folder.exists(&name).await.unwrap_or(true).then_some(name) };
    let checks = std::mem::take(names).into_iter().unique().map(check).collect_vec();
    names.extend(
        futures::stream::iter(checks).buffered(REQUESTS_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten(),
    );
}
