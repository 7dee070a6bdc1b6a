//! Snapshots, patches and change sets, on a few rows in a scratch folder.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, Int64Array, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::prelude::{Expr, lit};
use itertools::Itertools;
use medal_store::Scratch;
use rand::prelude::*;

use crate::arrange::grow_files;
use crate::change::{Change, ChangedRows, Difference};
use crate::change_set::ChangeSet;
use crate::compact::compact;
use crate::digest::{Comparison, Digest};
use crate::engine::column;
use crate::file::DataFile;
use crate::keys::KeySet;
use crate::patch::Patch;
use crate::rows::names_of;
use crate::snapshot::Snapshot;
use crate::testing::{batch, engine, lines, lines_of, schema, table};
use crate::write::write_file;

fn people() -> SchemaRef {
    schema("id int; name string")
}

fn numbered(ids: std::ops::Range<i32>) -> Vec<String> {
    ids.map(|id| format!("{id}|n{id}")).collect()
}

fn texts(rows: &[String]) -> Vec<&str> {
    rows.iter().map(String::as_str).collect()
}

fn ids(values: impl IntoIterator<Item = Option<i32>>) -> Arc<KeySet> {
    KeySet::new(vec![Arc::new(Int32Array::from_iter(values))]).unwrap()
}

fn changed(old: &[&str], new: &[&str]) -> Difference {
    let rows = ChangedRows { old: batch(&people(), old), new: batch(&people(), new) };
    Difference { rows: Some(rows), only_columns: None, since: 5 }
}

#[tokio::test]
async fn statistics_rule_out_only_files_that_cannot_match() {
    let (scratch, mut rows) = (Scratch::new().unwrap(), numbered(0..12));
    rows.push("|nobody".into());
    let all = table(scratch.folder(), &people(), &texts(&rows)).await;
    let files = |condition: Expr| all.split_by(&condition).0.files.len();
    assert_eq!((all.files.len(), all.rows()), (4, 13));
    assert_eq!(files(column("id").gt(lit(7))), 1);
    assert_eq!(files(column("id").is_null()), 1);
    // A file of nulls has no bounds, so a set of keys cannot rule it out.
    assert_eq!(files(ids([Some(1), Some(9)]).holds(vec![column("id")])), 3);
    assert_eq!(files(ids([]).holds(vec![column("id")])), 0);
    let found = all.scan().unwrap().filter(ids([Some(5), None]).holds(vec![column("id")])).unwrap();
    assert_eq!(lines(&engine().collect(&found.build().unwrap()).await.unwrap()), ["5|n5", "|nobody"]);
}

#[tokio::test]
async fn a_column_that_a_file_lacks_is_null() {
    let scratch = Scratch::new().unwrap();
    let wider =
        table(scratch.folder(), &people(), &["1|a"]).await.with_schema(schema("id int; city string; name string"));
    assert_eq!(lines_of(&wider).await, ["1||a"]);
    assert_eq!(lines(&engine().collect(&wider.scan().unwrap().build().unwrap()).await.unwrap()), ["1||a"]);
}

#[tokio::test]
async fn a_patch_rewrites_only_the_files_whose_rows_differ() {
    let scratch = Scratch::new().unwrap();
    let before = table(scratch.folder(), &people(), &texts(&numbered(0..12))).await;
    let patch = Patch::of_slices(
        ids([Some(5), Some(9)]),
        vec!["id".into()],
        batch(&people(), &["5|x", "9|n9"]),
        vec!["id".into()],
    );
    let (after, removed) = patch.apply(&engine(), &before, scratch.folder()).await.unwrap();
    let is_kept = |file: &Arc<DataFile>| after.files.iter().any(|other| other.name == file.name);
    assert_eq!(before.files.iter().map(is_kept).collect_vec(), [true, false, true]);
    assert_eq!(lines(&removed), ["5|n5", "9|n9"]);
}

#[tokio::test]
async fn patches_give_the_rows_that_a_map_does() {
    assert_eq!(patch_at_random(false).await, 0);
    assert!(patch_at_random(true).await > 0);
}

/// Gives how often a file had a deletion vector.
async fn patch_at_random(marks_deletions: bool) -> usize {
    let (scratch, mut rng, mut marked) = (Scratch::new().unwrap(), StdRng::seed_from_u64(1), 0);
    let (mut stored, mut model) = (Snapshot::empty(people()), BTreeMap::<Option<i32>, String>::new());
    for turn in 0..40 {
        let keys = (0..rng.random_range(1..7))
            .map(|_| Some(rng.random_range(0..25)).filter(|id| *id > 0))
            .unique()
            .collect_vec();
        let mut added = Vec::new();
        for key in &keys {
            model.remove(key);
            if rng.random_bool(0.7) {
                added.push(format!("{}|v{}", key.iter().join(""), rng.random_range(0..3)));
                model.insert(*key, added[added.len() - 1].clone());
            }
        }
        let patch = Patch::of_slices(ids(keys), vec!["id".into()], batch(&people(), &texts(&added)), vec!["id".into()]);
        stored =
            patch.with_deletion_vectors(marks_deletions).apply(&engine(), &stored, scratch.folder()).await.unwrap().0;
        let wanted = model.values().cloned().sorted().collect_vec();
        assert_eq!((&lines_of(&stored).await, stored.rows()), (&wanted, wanted.len()), "turn {turn}");
        let scanned =
            stored.scan().unwrap().filter(ids((0..25).map(Some).chain([None])).holds(vec![column("id")])).unwrap();
        assert_eq!(lines(&engine().collect(&scanned.build().unwrap()).await.unwrap()), wanted, "turn {turn}");
        marked += stored.files.iter().filter(|file| file.deleted.is_some()).count();
    }
    marked
}

#[tokio::test]
async fn bloom_filters_rule_out_files_of_guids_and_outlast_a_patch() {
    let (scratch, schema) = (Scratch::new().unwrap(), schema("id string; name string"));
    let guid =
        |row: u128| uuid::Uuid::from_u128(row.wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835)).to_string();
    let mut stored = Snapshot::empty(Arc::clone(&schema));
    for start in [0, 5000, 10_000] {
        let rows = (start..start + 5000).map(|row| format!("{}|old", guid(row))).collect_vec();
        stored.files.push(write_file(scratch.folder(), &schema, vec![batch(&schema, &texts(&rows))]).await.unwrap());
    }
    let keys = |rows: &[u128]| {
        KeySet::new(vec![Arc::new(StringArray::from_iter_values(rows.iter().copied().map(guid)))]).unwrap()
    };
    let add = batch(&schema, &[&format!("{}|new", guid(7000))]);
    let patch = Patch::of_slices(keys(&[7000]), vec!["id".into()], add, vec!["id".into()]);
    let (stored, removed) = patch.apply(&engine(), &stored, scratch.folder()).await.unwrap();
    assert_eq!(removed.num_rows(), 1);
    for (rows, files) in [(&[7000][..], 1), (&[1, 14_999], 2), (&[20_000, 20_001], 0)] {
        let condition = keys(rows).holds(vec![column("id")]);
        let (by_statistics, by_filter) = (stored.split_by(&condition).0, stored.sift_by(&condition).await.unwrap().0);
        assert_eq!((by_statistics.files.len(), by_filter.files.len()), (3, files), "{rows:?}");
    }
}

#[tokio::test]
async fn a_condition_on_days_rules_out_the_files_that_span_none_of_them() {
    let scratch = Scratch::new().unwrap();
    let days = ["01-05", "01-06", "01-07", "02-01", "02-10", "02-11", "02-12", "02-28", "03-01", "03-02", "03-03"];
    for (kind, time) in [("date", ""), ("timestamp", " 13:00:00")] {
        let (schema, rows) = (schema(&format!("at {kind}")), days.map(|day| format!("2026-{day}{time}")));
        let all = table(scratch.folder(), &schema, &[&texts(&rows)[..], &[""]].concat()).await;
        let files = |sql: &str| {
            let condition = medal_sql::plan_expression(sql, &schema, &BTreeMap::new()).unwrap().0;
            all.split_by(&condition).0.files.len()
        };
        assert_eq!(files("month(at) = 2"), 2, "{kind}");
        assert_eq!(files("date_trunc('month', at) = timestamp '2026-03-01'"), 1, "{kind}");
        assert_eq!(files("coalesce(year(at), 0) = 0"), 1, "{kind}");
        // Neither a condition that can fail nor one on the hour is tried.
        assert_eq!(files("1 / (day(at) - 20) > 5"), 3, "{kind}");
        assert_eq!(files("hour(at) = 13"), if kind == "date" { 0 } else { 3 });
    }
}

#[test]
fn whole_numbers_are_found_whether_they_lie_close_or_far_apart() {
    let asked: ArrayRef =
        Arc::new(Int64Array::from(vec![Some(i64::MIN), Some(-3), Some(0), None, Some(7), Some(8), Some(i64::MAX)]));
    for (keys, found) in [
        (vec![-3, 7], vec![1, 4]),
        (vec![i64::MIN, 7, i64::MAX], vec![0, 4, 6]),
        (vec![0], vec![2]),
        (vec![i64::MAX], vec![6]),
    ] {
        let set = KeySet::new(vec![Arc::new(Int64Array::from(keys))]).unwrap();
        assert_eq!(set.contains(std::slice::from_ref(&asked)).unwrap().values().set_indices().collect_vec(), found);
    }
}

#[tokio::test]
async fn files_grow_once_they_are_too_many_and_keep_their_order() {
    let scratch = Scratch::new().unwrap();
    let mut before = table(scratch.folder(), &people(), &texts(&numbered(0..48))).await;
    before.files.shuffle(&mut StdRng::seed_from_u64(2));
    for (most, files) in [(12, 12), (11, 4)] {
        let mut change = Change::new(before.clone(), None);
        grow_files(&engine(), &mut change, &before, scratch.folder(), most, Some("id")).await.unwrap();
        assert_eq!((change.after.files.len(), change.after.rows_out_of_order("id").unwrap()), (files, 0));
        assert_eq!(lines_of(&change.after).await, lines_of(&before).await);
        assert_eq!(change.rearranged.len(), if files == 12 { 0 } else { 16 });
    }
}

#[test]
fn a_comparison_counts_rows_and_names_columns() {
    let compare = |key: &[String], old: &[&str], new: &[&str]| {
        let digest = Digest::new(key, &names_of(&people()));
        let [old, new] = [old, new].map(|rows| digest.of_rows([&batch(&people(), rows)]).unwrap());
        let Comparison { counts, columns, .. } = old.compare(new);
        (counts.added, counts.changed, counts.deleted, columns.into_iter().join(" "))
    };
    let key = ["id".to_owned()];
    assert_eq!(compare(&key, &["1|a", "2|b"], &["2|b", "1|a"]), (0, 0, 0, String::new()));
    assert_eq!(compare(&key, &["1|a", "2|b"], &["1|b", "2|a"]), (0, 2, 0, "name".into()));
    assert_eq!(compare(&key, &["1|a", "2|"], &["2|", "3|a"]), (1, 0, 1, "id name".into()));
    assert_eq!(compare(&[], &["1|a", "1|a"], &["1|a"]), (0, 0, 1, "id name".into()));
}

#[tokio::test]
async fn compaction_keeps_the_rows_and_marks_published_files_as_no_news() {
    let (scratch, mut engine, mut published) = (Scratch::new().unwrap(), engine(), Snapshot::empty(people()));
    for row in numbered(0..3) {
        published.files.extend(table(scratch.folder(), &people(), &[&row]).await.files);
    }
    let new = table(scratch.folder(), &people(), &["3|n3"]).await;
    let mut change = Change::new(published.with_files([published.files.clone(), new.files].concat()), None);
    engine.file_rows = 100;
    compact(&engine, &mut change, &published, scratch.folder(), 3, |_| true).await.unwrap();
    assert_eq!((change.after.files.len(), change.rearranged.len()), (2, 4));
    assert_eq!(lines_of(&change.after).await, numbered(0..4));
    assert_eq!(lines_of(&published).await, numbered(0..3));
}

#[tokio::test]
async fn change_sets_in_a_row_give_only_what_differs_at_the_end() {
    let (scratch, engine, schema) = (Scratch::new().unwrap(), engine(), people());
    let first = changed(&["1|a", "3|c"], &["1|b", "2|x", "2|x", "3|d"]);
    let second = Difference { since: 2, ..changed(&["1|b", "2|x", "3|d"], &["1|e", "3|c"]) };
    let write = |difference| ChangeSet::write(&engine, difference, &schema, scratch.folder());
    let set = write(&first).await.unwrap().then(write(&second).await.unwrap());
    for both in
        [set.read(&engine, &schema).await.unwrap().unwrap(), first.clone().then(second.clone(), &schema).unwrap()]
    {
        let rows = both.rows.unwrap();
        assert_eq!(
            (lines(&rows.old), lines(&rows.new), both.since),
            (vec!["1|a".into()], vec!["1|e".into(), "2|x".into()], 2)
        );
    }
    let in_columns = |name: &str| ChangeSet { rows: None, only_columns: Some([name.to_owned()].into()), since: 9 };
    assert_eq!(in_columns("a").then(in_columns("b")).only_columns.unwrap().len(), 2);
    let vague = set.clone().then(in_columns("a"));
    assert!(vague.rows.is_none() && vague.only_columns.is_none());

    scratch.folder().delete(&set.files().next().unwrap().name).await.unwrap();
    assert!(set.read(&engine, &schema).await.unwrap().is_none());
}

#[tokio::test]
async fn a_change_set_stays_small_however_many_changes_it_gathers() {
    let (scratch, mut engine, schema) = (Scratch::new().unwrap(), engine(), people());
    let mut set = ChangeSet::write(&engine, &changed(&[], &[]), &schema, scratch.folder()).await.unwrap();
    for turn in 0..50 {
        let next = changed(&[&format!("1|v{turn}")], &[&format!("1|v{}", turn + 1)]);
        let next = ChangeSet::write(&engine, &next, &schema, scratch.folder()).await.unwrap();
        set = set.then(next).bounded(&engine, &schema, scratch.folder()).await.unwrap();
        assert!(set.files().count() <= 32);
    }
    let rows = set.read(&engine, &schema).await.unwrap().unwrap().rows.unwrap();
    assert_eq!([lines(&rows.old), lines(&rows.new)], [["1|v0"], ["1|v50"]]);
    engine.change_bytes = 1;
    assert!(set.bounded(&engine, &schema, scratch.folder()).await.unwrap().rows.is_none());
}
