//! Another Delta writer may commit to a table while a run is under way, and so take the version that the run counted on.
//!
//! The run's commit cannot simply follow: it would remove files that are gone, and leave their rows in the other
//! writer's. It is written again, to lead from the table as it now is to the files that the run meant it to have. The
//! table then shows as drifted, and the next run derives it again.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt};
use medal_common::{Error, Result};
use medal_plan::Layer;
use medal_store::{Folder, REQUESTS_AT_ONCE};
use serde_json::Value;

use crate::actions;
use crate::delta::{Published, parsed};
use crate::entry::{Commit, Entry};
use crate::lakehouse::Lakehouse;
use crate::layout::commit_file;

fn changes_data(action: &Value) -> bool {
    action["add"]["dataChange"] == true || action["remove"]["dataChange"] == true
}

impl Commit {
    /// The commit to write in place of this one, whose version is taken. `None` if that has been done.
    pub(crate) async fn rebased(&self, folder: &Folder) -> Result<Option<Self>> {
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
        let wanted: HashSet<_> = meant.snapshot.files.iter().map(|file| file.version()).collect();
        let (kept, unwanted): (Vec<_>, Vec<_>) = (latest.snapshot.files.iter())
            .partition(|file| wanted.contains(&file.version()) && !latest.has_deleted_rows(file));
        actions.extend(unwanted.into_iter().map(|file| actions::remove_action(Some(&latest), file, clock, is_news)));

        let kept: HashSet<&str> = kept.into_iter().map(|file| file.name.as_str()).collect();
        let own_adds: HashMap<&str, &Value> =
            of_kind("add").filter_map(|add| Some((add["add"]["path"].as_str()?, add))).collect();
        for file in meant.snapshot.files.iter().filter(|file| !kept.contains(file.name.as_str())) {
            if folder.exists(&file.name).await? {
                let is_own_news = own_adds.get(file.name.as_str()).is_some_and(|add| changes_data(add));
                actions.push(actions::add_action(file, clock, is_news || is_own_news));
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

/// Fails, while there is still time to change nothing, if another writer has made one of the commits impossible.
/// An erasure cannot follow any, since that writer's files hold what is being erased.
pub async fn check_other_writers(lake: &Lakehouse, entry: &Entry, erases: bool) -> Result<()> {
    let check = |commit| check_commit(lake, commit, erases);
    let checks: Vec<_> = entry.commits.iter().map(check).collect();
    match futures::stream::iter(checks).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await {
        Err(_) if lake.has_run_after(lake.latest_run()).await? => Err(Error::Overtaken),
        checked => checked,
    }
}

async fn check_commit(lake: &Lakehouse, commit: &Commit, erases: bool) -> Result<()> {
    let folder = lake.folder(&commit.table);
    match folder.exists(&commit_file(commit.version)).await? {
        false => Ok(()),
        true if erases => Err(Error::OtherWriter(commit.table.clone())),
        true => commit.rebased(&folder).await.map(drop),
    }
}
