//! Keeps a table's changes with the commit, for as long as a reader has yet to catch up with them.
//!
//! In an ordinary run every reader does, and nothing is written.

use std::collections::{HashMap, HashSet};

use medal_common::Result;
use medal_lake::{CHANGE_SETS, Entry, KeptChange, TableState};
use medal_plan::TableName;
use medal_steps::TableView;
use medal_table::ChangeSet;

use super::state::Run;

/// Brings the kept changes of each table in `entry` up to date, and has the entry remove the files that go.
pub(super) async fn keep_changes(run: &Run, entry: &mut Entry) -> Result<()> {
    let mut awaited = HashMap::<TableName, HashSet<String>>::new();
    // The old rows of a change would hold what is being erased.
    let cursors = entry.tables.values().filter(|_| run.request.erase.is_none()).map(|state| &state.cursor);
    for (input, revision) in cursors.flat_map(|cursor| &cursor.inputs) {
        if entry.tables.get(input).is_some_and(|state| state.revision != *revision) {
            awaited.entry(input.clone()).or_default().insert(revision.clone());
        }
    }
    for (table, state) in &mut entry.tables {
        let Some(old) = run.lake().state(table) else { continue };
        state.changes = match awaited.get(table) {
            Some(revisions) => changes_to_keep(run, table, old, revisions).await?,
            None => Vec::new(),
        };
        let kept: HashSet<String> = state.change_files().collect();
        for path in old.change_files().filter(|path| !kept.contains(path)) {
            entry.sweep.tables.entry(table.layer).or_default().push(format!("{}/{path}", table.name));
        }
    }
    Ok(())
}

/// One for each of the `awaited` revisions from which the changes are known.
async fn changes_to_keep(
    run: &Run,
    table: &TableName,
    old: &TableState,
    awaited: &HashSet<String>,
) -> Result<Vec<KeptChange>> {
    let (engine, folder) = (&run.session.engine, run.lake().folder(table));
    let mut sets = Vec::new();
    old.changes.iter().for_each(|kept| follow(&mut sets, awaited, &kept.from, kept.open(&folder)));
    if sets.is_empty() && !awaited.contains(&old.revision) {
        return Ok(Vec::new());
    }
    let Some(difference) = run.tables.difference(table).await? else {
        return Ok(sets.into_iter().map(|(from, set)| KeptChange::new(from, set)).collect());
    };
    if difference.is_unknown() {
        return Ok(Vec::new());
    }
    let (schema, folder) = (run.tables.current(table).await?.visible_schema(), folder.join(CHANGE_SETS));
    follow(&mut sets, awaited, &old.revision, ChangeSet::write(engine, &difference, &schema, &folder).await?);
    let mut kept = Vec::new();
    for (from, set) in sets {
        kept.push(KeptChange::new(from, set.bounded(engine, &schema, &folder).await?));
    }
    Ok(kept)
}

/// Adds the change that starts at `from`. Unless a reader stands there, it is part of the one before.
fn follow<'a>(sets: &mut Vec<(&'a str, ChangeSet)>, awaited: &HashSet<String>, from: &'a str, set: ChangeSet) {
    if awaited.contains(from) {
        sets.push((from, set));
    } else if let Some((start, earlier)) = sets.pop() {
        sets.push((start, earlier.then(set)));
    }
}
