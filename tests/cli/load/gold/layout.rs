//! How a gold table's rows lie in its files: `cluster_by`, and what a refresh leaves untouched.

use std::fs::File;

use datafusion::arrow::array::AsArray;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use super::{LIVE, day, model};
use crate::harness::Project;

/// The actions of the latest commit to `gold.names`.
fn latest_commit(project: &Project) -> Vec<Value> {
    let log = std::fs::read_dir(project.path("lake/Tables/gold/names/_delta_log"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let latest = log.filter(|path| path.extension().is_some_and(|ending| ending == "json")).max().unwrap();
    std::fs::read_to_string(latest).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The names in each file that it added, in their order there.
fn added_names(project: &Project) -> Vec<String> {
    let names_in = |path: &str| {
        let file = File::open(project.path("lake/Tables/gold/names").join(path)).unwrap();
        let batches = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap().map(Result::unwrap);
        batches.map(|batch| batch["Name"].as_string::<i32>().iter().flatten().collect::<String>()).collect()
    };
    latest_commit(project).iter().filter_map(|action| action["add"]["path"].as_str()).map(names_in).collect()
}

fn names(write: &str) -> Project {
    let project = Project::one_source();
    model(&project, "names", "fact", "Id = 'int'\nName = 'string'", &format!("select id, name {LIVE}"), write);
    day(&project, 1, "1,d,1\n2,b,1\n3,e,1\n4,a,1\n");
    project.run("apply");
    project
}

#[test]
fn cluster_by_sorts_a_table_and_what_is_added_and_maintain_restores_the_order() {
    let project = names("key = ['Id']\ncluster_by = ['name']");
    assert_eq!(added_names(&project), ["abde"]);
    day(&project, 2, "1,d,1\n2,b,1\n3,e,1\n4,a,1\n5,f,1\n6,c,1\n");
    project.run("run").says("by key");
    assert_eq!(added_names(&project), ["cf"]);
    project.run("maintain");
    assert_eq!(added_names(&project), ["abcdef"]);
}

#[test]
fn a_new_order_is_deployed_without_changing_a_row() {
    let project = names("key = ['Id']");
    model(
        &project,
        "reader",
        "fact",
        "N = 'bigint'",
        "select count(name) as n from gold.names",
        "pattern = 'truncate-insert'",
    );
    project.run("apply");
    project.edit("gold/names.toml", "[write]", "[write]\ncluster_by = ['Name']");
    project.run("plan").says("write.cluster_by").says("no row changes").omits("gold.reader");
    project.run("apply").says("its files are sorted");
    assert_eq!(added_names(&project), ["abde"]);
    assert!(
        latest_commit(&project)
            .iter()
            .all(|action| action["add"]["dataChange"] != true && action["remove"]["dataChange"] != true)
    );
    project.run("run").omits("gold.names");

    project.edit("gold/names.toml", "['Name']", "['Nmae']");
    project.exits(1, "validate").says("Nmae").says("gold/names.toml");
}

#[test]
fn rows_that_are_evaluated_again_and_come_out_the_same_are_not_written() {
    let project = Project::one_source();
    let sql = format!("select id, name, max(amount) over (partition by name) as top {LIVE}");
    model(&project, "names", "fact", "Id = 'int'\nName = 'string'\nTop = 'decimal(9,2)'", &sql, "key = ['Id']");
    day(&project, 1, "1,a,9\n2,a,1\n3,b,1\n");
    project.run("apply");
    day(&project, 2, "1,a,9\n2,a,1\n3,b,1\n4,a,5\n");
    project.run("run").says("by key: 1 of name");
    assert_eq!(added_names(&project), ["a"]);
    assert!(latest_commit(&project).iter().all(|action| action.get("remove").is_none()));
}
