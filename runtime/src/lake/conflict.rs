//! Another Delta writer may commit to a table while a run is under way, and so take the version that the run counted on.
//!
//! The run's commit cannot simply follow: it would remove files that are gone, and leave their rows in the other
//! writer's. It is written again, to lead from the table as it now is to the files that the run meant it to have. The
//! table then shows as drifted, and the next run derives it again.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt};
use medal_plan::Layer;
use serde_json::Value;

use super::{Commit, Entry, Lake, Published, REQUESTS_AT_ONCE, actions, delta};
use crate::store::Folder;
use crate::{Error, Result};

fn parsed(actions: &str) -> Vec<Value> {
    actions.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn changes_data(action: &Value) -> bool {
    action["add"]["dataChange"] == true || action["remove"]["dataChange"] == true
}

impl Commit {
    /// The actions of other writers from this commit's version to `latest`. `None` if this commit is among them.
    pub(super) async fn rivals(&self, folder: &Folder, latest: u64) -> Result<Option<Vec<Value>>> {
        let mut rivals = Vec::new();
        for version in self.version..=latest {
            let content = folder.read(&delta::commit_file(version)).await?;
            let found = String::from_utf8_lossy(&content);
            // The first line holds the run's token.
            if found.lines().next() == self.actions.lines().next() {
                return Ok(None);
            }
            rivals.extend(parsed(&found));
        }
        Ok(Some(rivals))
    }

    /// The commit to write in place of this one, whose version is taken. `None` if that has been done.
    pub(super) async fn rebased(&self, folder: &Folder) -> Result<Option<Self>> {
        let disturbed = || Error::OtherWriter(self.table.clone());
        let latest = Published::load(&self.table, folder, None).await?.ok_or_else(disturbed)?;
        let Some(rivals) = self.rivals(folder, latest.version).await? else { return Ok(None) };
        latest.protocol.check_writable(&self.table)?;
        let (meant, own) = (Published::as_meant(self, folder).await?, parsed(&self.actions));
        let of_kind = |kind: &'static str| own.iter().filter(move |action| action.get(kind).is_some());
        let clock = of_kind("commitInfo").find_map(|info| info["commitInfo"]["timestamp"].as_i64()).unwrap_or(0);
        let rows_were_changed = rivals.iter().any(changes_data);
        // Whether the files that the other writer made or removed stand for a change of rows.
        let is_news = rows_were_changed || of_kind("remove").any(changes_data);

        let mut actions: Vec<Value> = of_kind("txn").cloned().collect();
        actions.extend(actions::describe(Some(&latest), &meant.snapshot.schema, meant.metadata.clone()));
        let wanted: HashSet<&str> = meant.snapshot.files.iter().map(|file| file.name.as_str()).collect();
        let (kept, unwanted): (Vec<_>, Vec<_>) = (latest.snapshot.files.iter())
            .partition(|file| wanted.contains(file.name.as_str()) && !latest.has_deleted_rows(file));
        actions.extend(unwanted.into_iter().map(|file| actions::remove(Some(&latest), file, clock, is_news)));

        let kept: HashSet<&str> = kept.into_iter().map(|file| file.name.as_str()).collect();
        let own_adds: HashMap<&str, &Value> =
            of_kind("add").filter_map(|add| Some((add["add"]["path"].as_str()?, add))).collect();
        for file in meant.snapshot.files.iter().filter(|file| !kept.contains(file.name.as_str())) {
            if folder.exists(&file.name).await? {
                let is_own_news = own_adds.get(file.name.as_str()).is_some_and(|add| changes_data(add));
                actions.push(actions::add(file, clock, is_news || is_own_news));
            } else if !matches!(self.table.layer, Layer::Silver | Layer::Gold) {
                // It was vacuumed, and only silver and gold can always be derived again.
                return Err(disturbed());
            }
        }
        actions.extend(of_kind("cdc").filter(|_| !rows_were_changed).cloned());
        let lines = self.actions.lines().take(1).map(str::to_owned).chain(actions.iter().map(Value::to_string));
        let actions = lines.map(|line| line + "\n").collect();
        Ok(Some(Self { table: self.table.clone(), version: latest.version + 1, actions }))
    }
}

impl Lake {
    /// Fails, while there is still time to change nothing, if another writer has made one of the commits impossible.
    /// An erasure cannot follow any, since that writer's files hold what is being erased.
    pub(crate) async fn check_other_writers(&self, entry: &Entry, erases: bool) -> Result<()> {
        let check = |commit| self.check_commit(commit, erases);
        let checks: Vec<_> = entry.commits.iter().map(check).collect();
        match futures::stream::iter(checks).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await {
            Err(_) if self.has_run_after(self.latest_run()).await? => Err(Error::Overtaken),
            checked => checked,
        }
    }

    async fn check_commit(&self, commit: &Commit, erases: bool) -> Result<()> {
        let folder = self.folder(&commit.table);
        match folder.exists(&delta::commit_file(commit.version)).await? {
            false => Ok(()),
            true if erases => Err(Error::OtherWriter(commit.table.clone())),
            true => commit.rebased(&folder).await.map(drop),
        }
    }
}
