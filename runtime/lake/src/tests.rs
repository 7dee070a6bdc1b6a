//! Committing, publishing and sweeping, on a lake of one table in a scratch folder.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use chrono::DateTime;
use medal_common::{Cursor, Error};
use medal_plan::{Layer, Plan, TableName};
use medal_store::Scratch;
use medal_table::testing::{batch, engine, lines, lines_of, schema, table};
use medal_table::{Change, ChangeSet, ChangedRows, Difference};
use serde_json::json;

use crate::actions::{Description, Writer};
use crate::conflict::check_other_writers;
use crate::entry::{Commit, Entry, FORMAT_VERSION};
use crate::journal::entry_file;
use crate::kept::KeptChange;
use crate::lakehouse::{Lakehouse, Location};
use crate::layout::{CHANGE_SETS, commit_file};
use crate::sweep::{Retention, find_sweep};
use crate::writing::{commit, open_for_writing};

fn name() -> TableName {
    TableName::new(Layer::Gold, "t")
}

async fn open(scratch: &Scratch) -> Lakehouse {
    let location = Location { lake: "lake".into(), project_dir: scratch.path().into(), ..Location::default() };
    Lakehouse::open(&location, None, 1).await.unwrap()
}

/// The next run, which puts these rows in place of the table's.
async fn entry(lake: &Lakehouse, rows: &[&str]) -> Entry {
    let (run, token) = (lake.latest_run() + 1, uuid::Uuid::new_v4().to_string());
    let change = Change::new(table(&lake.folder(&name()), &schema("id int"), rows).await, None);
    let (before, writer) =
        (lake.published(&name()).await.unwrap(), Writer { run, token: &token, clock: DateTime::UNIX_EPOCH });
    let commit =
        Commit::of(&name(), before.as_deref(), &change, &[], &Description::default(), writer).unwrap().unwrap();
    let state = json!({ "version": commit.version, "revision": token, "description": "", "cursor": Cursor::default() });
    let entry = json!({
        "format": FORMAT_VERSION, "lake": "test", "run": run, "token": token, "at": writer.clock, "command": "run",
        "plan": Plan::empty("").id(), "tables": { "gold.t": state }, "commits": [commit], "dropped": [],
    });
    serde_json::from_value(entry).unwrap()
}

async fn run(scratch: &Scratch, rows: &[&str]) {
    let (lake, _lock) = open_for_writing(&open(scratch).await, Duration::ZERO).await.unwrap();
    commit(&lake, &entry(&lake, rows).await, &Plan::empty(""), Vec::new()).await.unwrap();
}

async fn rows(scratch: &Scratch) -> Vec<String> {
    lines_of(&open(scratch).await.snapshot(&name()).await.unwrap()).await
}

#[tokio::test]
async fn of_two_runs_from_one_head_only_the_first_commits() {
    let scratch = Scratch::new().unwrap();
    run(&scratch, &["1"]).await;
    let lake = open(&scratch).await;
    let (first, second) = (entry(&lake, &["2"]).await, entry(&lake, &["3"]).await);
    commit(&lake, &first, &Plan::empty(""), Vec::new()).await.unwrap();
    assert!(matches!(commit(&lake, &second, &Plan::empty(""), Vec::new()).await, Err(Error::Overtaken)));
    assert_eq!(rows(&scratch).await, ["2"]);
    // A lake shows what it did when it was opened.
    assert_eq!(lines_of(&lake.snapshot(&name()).await.unwrap()).await, ["1"]);
}

#[tokio::test]
async fn a_run_that_stops_after_its_journal_entry_is_read_whole_and_then_finished() {
    let scratch = Scratch::new().unwrap();
    run(&scratch, &["1"]).await;
    let lake = open(&scratch).await;
    let json = json!(entry(&lake, &["2"]).await).to_string();
    assert!(lake.control().create(&entry_file(2), json.into()).await.unwrap());
    let in_delta_log = || async { lake.folder(&name()).exists(&commit_file(1)).await.unwrap() };

    assert!(open(&scratch).await.unfinished && !in_delta_log().await);
    assert_eq!(rows(&scratch).await, ["2"]);
    drop(open_for_writing(&lake, Duration::ZERO).await.unwrap());
    assert!(!open(&scratch).await.unfinished && in_delta_log().await);
}

#[tokio::test]
async fn a_commit_follows_another_writers_and_the_table_shows_as_drifted() {
    let scratch = Scratch::new().unwrap();
    run(&scratch, &["1"]).await;
    let lake = open(&scratch).await;
    let (own, theirs) = (entry(&lake, &["2"]).await, entry(&lake, &["9"]).await);
    lake.folder(&name()).write(&commit_file(1), theirs.commits[0].actions.clone().into()).await.unwrap();
    assert!(matches!(check_other_writers(&lake, &own, true).await, Err(Error::OtherWriter(_))));
    commit(&lake, &own, &Plan::empty(""), Vec::new()).await.unwrap();
    assert_eq!(rows(&scratch).await, ["2"]);
    assert_eq!(open(&scratch).await.drift().await.unwrap(), [name()]);
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let scratch = Scratch::new().unwrap();
    let lake = open(&scratch).await;
    lake.control().write(&entry_file(1), json!({ "format": FORMAT_VERSION + 1 }).to_string().into()).await.unwrap();
    assert!(matches!(lake.reopen().await, Err(Error::NewerLake { .. })));
}

#[tokio::test]
async fn a_sweep_takes_replaced_files_and_leaves_kept_changes_and_strangers() {
    let scratch = Scratch::new().unwrap();
    run(&scratch, &["1"]).await;
    let (lake, schema) = (open(&scratch).await, schema("id int"));
    let (folder, replaced) = (lake.folder(&name()), lake.snapshot(&name()).await.unwrap().files[0].name.clone());
    let rows = ChangedRows { old: batch(&schema, &["1"]), new: batch(&schema, &["2"]) };
    let difference = Difference { rows: Some(rows), ..Difference::UNKNOWN };
    let set = ChangeSet::write(&engine(), &difference, &schema, &folder.join(CHANGE_SETS)).await.unwrap();
    let orphan = table(&folder.join(CHANGE_SETS), &schema, &["7"]).await.files[0].name.clone();
    folder.write("notes.txt", "mine".into()).await.unwrap();

    let mut next = entry(&lake, &["2"]).await;
    next.tables.get_mut(&name()).unwrap().changes.push(KeptChange::new("first", set));
    let retention = Retention::For { time: Duration::ZERO, now: DateTime::UNIX_EPOCH };
    next.sweep = find_sweep(&lake, &next, &HashSet::new(), &retention).await.unwrap();
    let swept: BTreeSet<_> = next.sweep.tables[&Layer::Gold].iter().cloned().collect();
    let wanted = [replaced, format!("{CHANGE_SETS}/{orphan}"), commit_file(0)];
    assert_eq!(swept, wanted.map(|path| format!("t/{path}")).into());
    commit(&lake, &next, &Plan::empty(""), Vec::new()).await.unwrap();

    let lake = open(&scratch).await;
    let state = lake.state(&name()).unwrap();
    let kept = state.changes_since("first", &folder).unwrap().read(&engine(), &schema).await.unwrap().unwrap();
    assert_eq!(lines(&kept.rows.unwrap().new), ["2"]);
    assert!(state.changes_since("another", &folder).is_none());
}
