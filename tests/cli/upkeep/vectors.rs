//! Deletion vectors: a project that has them holds the same rows as one that does not, for medal and for other readers.

use serde_json::{Value, json};

use super::{SECRET, TABLES, assert_nowhere, extract, files_holding, people};
use crate::harness::{Outcome, Project, python, repository};

const VECTORS: &str = "\"delta.enableDeletionVectors\" = true\n";

fn with_properties(properties: &str) -> Project {
    let (project, properties) =
        (people(), format!("[properties]\n\"delta.enableChangeDataFeed\" = true\n{properties}"));
    project.edit("sources/people.toml", "[silver]", &format!("{properties}[silver]"));
    for model in ["gold/dimPerson.toml", "gold/factOwed.toml"] {
        project.edit(model, "[write]", &format!("{properties}[write]"));
    }
    project
}

/// With enough people who never change for a file to be worth keeping.
fn land(project: &Project, day: usize) -> &Project {
    let steady: String = (100..160).map(|id| format!("{id},n{id},,green,{id}\n")).collect();
    project.write(&format!("in/2026-01-{day:02}.csv"), extract(day) + &steady)
}

fn derived_rows(project: &Project) -> Vec<Vec<String>> {
    TABLES[2..].iter().map(|table| project.rows(&format!("select * from {table}"))).collect()
}

fn script(name: &str, project: &Project, table: &str, arguments: &[&str]) -> Option<Value> {
    let mut python = python()?;
    python.arg(repository().join("tests").join(name)).arg(project.path(&format!("lake/Tables/{table}")));
    let outcome = Outcome::of(python.args(arguments));
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    Some(serde_json::from_str(&outcome.stdout).unwrap())
}

/// How many of the fact's files have a vector, once every reader has given the rows that medal does.
fn vectors(project: &Project) -> Option<u64> {
    let found = script("read_with_deletion_vectors.py", project, "gold/factOwed", &["Id", "Amount"])?;
    let rows = json!(project.rows("select id, amount from gold.factOwed"));
    assert_eq!((&found["polars"], &found["deltalake"]), (&rows, &rows));
    found["vectors"].as_u64()
}

#[test]
fn rows_diffs_and_the_feed_are_those_of_a_table_without() {
    let [plain, marked] = ["", VECTORS].map(with_properties);
    for (day, words) in [(1, "apply"), (2, "run"), (4, "run"), (3, "run"), (4, "maintain --retain 1d"), (5, "run")] {
        for project in [&plain, &marked] {
            land(project, day).run(words);
        }
        assert_eq!(derived_rows(&marked), derived_rows(&plain), "after day {day}");
    }
    for table in ["silver.people", "gold.factOwed"] {
        let diff = |project: &Project| project.run(&format!("diff {table} --from 2 --format csv")).stdout;
        assert!(diff(&plain).contains("update_postimage"));
        assert_eq!(diff(&marked), diff(&plain), "{table}");
    }
    marked.run("verify");
    let Some(count) = vectors(&marked) else { return };
    assert_eq!((count > 0, vectors(&plain)), (true, Some(0)));
    for table in ["silver/people", "gold/dimPerson", "gold/factOwed"] {
        let changes =
            |project| script("describe_with_deltalake.py", project, table, &["1"]).unwrap()["changes"].clone();
        assert_eq!(changes(&marked), changes(&plain), "{table}");
    }
}

#[test]
fn a_checkpoint_keeps_them_and_maintain_clears_them_once_they_are_turned_off() {
    let project = with_properties(VECTORS);
    land(&project, 1).run("apply");
    land(&project, 2).run("run");
    let rows = derived_rows(&project);
    project.run("maintain --retain 0s");
    assert_eq!(derived_rows(&project), rows);
    land(&project, 3).run("run");
    assert!(vectors(&project).is_none_or(|count| count > 0));

    let rows = derived_rows(&project);
    project.edit("gold/factOwed.toml", VECTORS, "").run("apply");
    project.run("maintain --retain 0s");
    assert_eq!(derived_rows(&project), rows);
    assert!(vectors(&project).is_none_or(|count| count == 0));
}

#[test]
fn an_erasure_reaches_the_rows_that_are_only_marked_as_deleted() {
    let project = with_properties(VECTORS);
    land(&project, 1).run("apply");
    land(&project, 2).run("run");
    assert!(!files_holding(&project.path("lake/Tables/gold"), SECRET).is_empty());
    project.run("erase people --key 2");
    assert_nowhere(&project, SECRET);
    project.run("verify");
}
