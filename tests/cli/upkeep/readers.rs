//! Comments, properties and the change data feed, as Python's `deltalake` reads them.

use serde_json::{Value, json};

use super::{land, loaded};
use crate::harness::{Outcome, Project, python, repository};

const FEED: &str = "[properties]\n\"delta.enableChangeDataFeed\" = true\nsteward = \"finance\"\n\n";

fn describe(project: &Project, table: &str, from: u64) -> Option<Value> {
    let mut python = python()?;
    python
        .arg(repository().join("tests/describe_with_deltalake.py"))
        .arg(project.path(&format!("lake/Tables/{table}")));
    let outcome = Outcome::of(python.arg(from.to_string()));
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    Some(serde_json::from_str(&outcome.stdout).unwrap())
}

#[test]
fn the_feed_holds_exactly_the_changes_between_versions() {
    let project = loaded(1);
    project.edit("gold/factOwed.toml", "[write]", &format!("{FEED}[write]"));
    project.edit("gold/factOwed.toml", "\"decimal(9,2)\"", "{ type = \"decimal(9,2)\", description = \"In euros\" }");
    project.edit("gold/factOwed.toml", "kind", "description = \"What each owes\"\nkind");
    project.edit("gold/dimPerson.toml", "[write]", &format!("{FEED}[write]"));
    project.edit("sources/people.toml", "[silver]", &format!("{FEED}[silver]")).run("apply");
    land(&project, 3).run("run");
    land(&project, 2).run("run");
    project.run("rebuild silver.people+");
    project.run("maintain");
    land(&project, 4).run("run");

    let Some(fact) = describe(&project, "gold/factOwed", 1) else { return };
    assert_eq!((&fact["description"], &fact["comments"]), (&json!("What each owes"), &json!({ "Amount": "In euros" })));
    assert_eq!(fact["properties"], json!({ "delta.enableChangeDataFeed": "true", "steward": "finance" }));
    assert_eq!(fact["changes"], json!({ "delete": 2, "insert": 2, "update_postimage": 2, "update_preimage": 2 }));
    for table in ["silver/people", "gold/dimPerson"] {
        assert!(describe(&project, table, 1).unwrap()["changes"]["update_postimage"].as_u64() > Some(2));
    }

    project.run("erase people --key 2");
    let erased_at = describe(&project, "gold/factOwed", 1000).unwrap()["version"].as_u64().unwrap();
    land(&project, 5).run("run");
    let changes = describe(&project, "gold/factOwed", erased_at + 1).unwrap()["changes"].clone();
    assert_eq!(changes, json!({ "delete": 1, "insert": 1, "update_postimage": 1, "update_preimage": 1 }));
}

#[test]
fn a_property_that_would_make_readers_misread_the_table_is_refused() {
    let project = super::people();
    project.edit("gold/factOwed.toml", "[write]", "[properties]\n\"delta.columnMapping.mode\" = \"name\"\n\n[write]");
    project.exits(1, "validate").says("delta.columnMapping.mode").says("delta.enableChangeDataFeed");
    project.edit("gold/factOwed.toml", "delta.columnMapping.mode", "delta.enableChangeDataFeed");
    project.exits(1, "validate").says("true or false");
}

#[test]
fn the_names_that_a_feed_adds_are_refused_only_in_a_table_that_has_one() {
    for name in ["_change_type", "_Commit_Version", "_commit_timestamp"] {
        let project = super::people();
        project.edit("sources/people.toml", "[silver]", &format!("{name} = 'string'\n{FEED}[silver]"));
        project.edit("gold/factOwed.toml", "[mapping]", &format!("{name} = 'int'\n{FEED}[mapping]"));
        let told = project.exits(1, "validate");
        assert_eq!(told.stderr.matches(&format!("adds a column `{name}` itself")).count(), 2, "{}", told.stderr);
    }

    let project = Project::one_source();
    project.write("in/2026-01-01.csv", "id,name,amount,_change_type\n1,a,1,x\n").run("apply");
    project.write("in/2026-01-02.csv", "id,name,amount,_change_type\n1,a,1,y\n").run("run");
    project
        .run("diff bronze.t --from 1 --format csv")
        .says("__change_type,id,name,amount,_change_type,")
        .says("insert,1,a,1.00,y,");
    project.edit("sources/t.toml", "[silver]", &format!("{FEED}[silver]"));
    project.exits(1, "apply").says("silver.t has a column `_change_type`");
    project.edit("sources/t.toml", "[bronze.columns]", "[bronze]\ndrop = ['_change_type']\n[bronze.columns]");
    project.run("apply --allow-destructive");
}
