//! Reviewing a change, and deploying it.
#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod apply;
mod data;
mod edits;
mod environments;
mod library;
mod lineage;
mod plan;
mod unit_tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::harness::{ONE_SOURCE, Project};

const PEOPLE: &str = "gold/people.toml";
const TOTAL: &str = "gold/total.toml";

/// `silver.t` feeds `gold.people`, which feeds `gold.total`. Each has a consumer. Nothing is deployed.
fn shop() -> Project {
    let project = Project::empty();
    project
        .write("sources/t.toml", ONE_SOURCE)
        .write("in/2026-01-01.csv", "id,name,amount\n1,ann,10\n2,bob,20\n3,cy,30\n");
    project.write(
        PEOPLE,
        r#"kind = "fact"
[schema]
Id = "int"
Name = "string"
Size = "string"
Amount = "decimal(9,2)"
[mapping]
sql = """
select id, name, if(amount > 25, 'big', 'small') as Size, amount as Amount
from silver.t where sys_isactive and not sys_isdeleted
"""
[write]
key = ["Id"]
"#,
    );
    project.write(
        TOTAL,
        r#"kind = "aggregate"
[schema]
Amount = "decimal(19,2)"
[mapping]
sql = "select sum(Amount) as Amount from gold.people"
[write]
pattern = "truncate-insert"
"#,
    );
    project.write("consumers/sizes.toml", "owner = \"sales\"\nreads = [\"gold.people.Size\"]\n");
    project.write("consumers/revenue.toml", "owner = \"finance\"\nreads = [\"gold.total\"]\n");
    project
}

fn deployed() -> Project {
    let project = shop();
    project.run("apply");
    project
}

fn json(project: &Project, words: &str) -> Value {
    serde_json::from_str(&project.run(&format!("{words} --format json")).stdout).unwrap()
}

/// Each as `rebuild gold.people`.
fn changes(project: &Project, words: &str) -> Vec<String> {
    let line = |change: &Value| format!("{} {}", change["action"].as_str().unwrap(), change["table"].as_str().unwrap());
    json(project, words)["changes"].as_array().unwrap().iter().map(line).collect()
}

/// Every file below a folder, with its bytes.
fn contents(project: &Project, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(project.path(folder)).into_iter().map(Result::unwrap);
    let files = files.filter(|entry| entry.file_type().is_file());
    files.map(|entry| (entry.path().to_owned(), std::fs::read(entry.path()).unwrap())).collect()
}

fn total(project: &Project) -> Vec<String> {
    project.rows("select Amount from gold.total")
}
