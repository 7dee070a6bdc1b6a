//! `medal maintain`.

use super::{all_rows, extract, files_in, land, loaded, people};
use crate::harness::Project;

fn live_files(project: &Project) -> Vec<u64> {
    let status: serde_json::Value =
        serde_json::from_str(&project.medal(&["status", "--format", "json"]).stdout).unwrap();
    status["tables"].as_array().unwrap().iter().map(|table| table["files"].as_u64().unwrap()).collect()
}

#[test]
fn runs_bound_their_files_and_maintenance_leaves_the_least_without_changing_a_row() {
    let project = loaded(28);
    assert!(live_files(&project).iter().all(|files| *files <= 14), "{:?}", live_files(&project));
    let rows = all_rows(&project);
    project.run("maintain").says("bronze.people").says("removed 0 files");
    assert_eq!(live_files(&project), [1, 0, 2, 1, 1]);
    project.run("diff silver.people --from 1");

    project.run("maintain --retain 0s");
    assert_eq!(all_rows(&project), rows);
    // A data file, a commit, a checkpoint and the pointer to it.
    assert_eq!(files_in(&project.path("lake/Tables/gold/dimPerson")).len(), 4);
    assert_eq!(files_in(&project.path("lake/_medal/journal")).len(), 1);
    project.exits(1, "diff silver.people --from 1").says("cleared");
    land(&project, 29).run("run").omits("full").omits("something other than medal");
    project.run("verify");
}

#[test]
fn only_versions_older_than_the_retention_go() {
    let project = loaded(3);
    for file in files_in(&project.path("lake")) {
        let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(10 * 86_400);
        std::fs::File::open(file).unwrap().set_modified(long_ago).unwrap();
    }
    land(&project, 4).run("run");
    let since_3 = project.run("diff silver.people --from 3").stdout;
    project.run("maintain --retain 11d").says("removed 0 files");
    project.run("maintain").omits("removed 0 files");
    assert_eq!(project.run("diff silver.people --from 3").stdout, since_3);
    project.exits(1, "diff silver.people --from 2").says("cleared");
}

#[test]
fn an_aged_raw_file_goes_and_never_loads_again_and_a_held_one_stays() {
    let project = people();
    land(&project, 1).write("in/2026-01-02.csv", "id,name\n").exits(1, "apply --at 2026-01-05");
    land(&project, 3).exits(1, "run");
    let rows = all_rows(&project);
    project.run("maintain").says("aged out 1 raw file");
    assert_eq!(project.rows("select id from medal.arrivals where raw_file is not null"), ["2", "3"]);
    assert_eq!(files_in(&project.path("lake/Files")).len(), 2);
    land(&project, 1).exits(1, "run");
    assert_eq!(all_rows(&project), rows);
    project.run("arrivals reject 2");
    project.run("rebuild bronze.people+");
    project.run("verify");
}

#[test]
fn it_removes_its_own_orphans_and_nothing_of_anyone_else() {
    let project = loaded(1);
    let raw = format!("lake/Files/people/{}-12345678.csv", "ab".repeat(32));
    let orphans = [
        "lake/Tables/gold/factOwed/medal-1.parquet",
        "lake/Tables/gold/never/medal-2.parquet",
        "lake/_medal/.medal-x",
        &raw,
    ];
    let foreign = [
        "lake/Files/landing/2026-01-01.csv",
        "lake/Tables/gold/theirs/_delta_log/00000000000000000000.json",
        "lake/Tables/gold/theirs/medal-3.parquet",
        "lake/Tables/gold/factOwed/part-being-written.parquet",
        "lake/Tables/dbo/t/part-1.parquet",
    ];
    orphans.iter().chain(&foreign).for_each(|path| _ = project.write(path, extract(1)));
    project.run("maintain").says("removed 4 files");
    assert!(orphans.iter().all(|path| !project.path(path).exists()));
    assert!(foreign.iter().all(|path| project.path(path).exists()));
}

#[test]
fn a_failed_deployment_leaves_no_file() {
    let project = loaded(1);
    let files = files_in(&project.path("lake"));
    land(&project, 2)
        .edit("gold/factOwed.toml", "id, amount from", "id, amount / (id - 3) as amount from")
        .exits(1, "apply");
    assert_eq!(files_in(&project.path("lake")), files);
}
