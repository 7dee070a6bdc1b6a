//! Lakes and saved plans from earlier builds, made by `tests/fixtures/make`, and from later ones.

use super::{SECRET, assert_nowhere, files_in};
use crate::harness::{Project, repository};

fn fixture(name: &str) -> Project {
    let (project, folder) = (Project::empty(), repository().join("tests/fixtures").join(name));
    project.copy_in(&folder, "");
    project.copy_in(&folder.join("lake"), "lake");
    project
}

#[test]
fn a_lake_and_a_plan_of_format_1_open_and_continue() {
    let (project, teams) = (fixture("format-1"), "select * from gold.factTeams");
    project.run("status");
    assert_eq!(project.rows(teams), ["blue|10.00", "red|3.00"]);
    project.run("diff silver.people --from 2").says("3 added, 2 changed");

    project.write("in/2026-01-03.csv", format!("id,email,team,amount\n1,ann@example.com,red,20\n2,{SECRET},blue,5\n"));
    project.run("run");
    assert_eq!(project.rows("select id from medal.arrivals"), ["1", "2", "3"]);
    assert_eq!(project.rows(teams), ["blue|5.00", "red|20.00"]);
    assert_eq!(project.rows("select Team from gold.dimPerson where Id = 1"), ["blue", "red", "red"]);
    assert_nowhere(&project, SECRET);
    project.run("verify");

    project.run("apply saved.json");
    assert_eq!(project.rows(teams), ["blue|10.00", "red|40.00"]);
    project.run("maintain --retain 0s");
    project.run("rollback");
    assert_eq!(project.rows(teams), ["blue|5.00", "red|20.00"]);
}

#[test]
fn a_newer_lake_or_plan_is_refused_and_left_alone() {
    let project = fixture("format-1");
    project.edit("saved.json", "\"format\": 1", "\"format\": 2");
    project.exits(1, "apply saved.json").says("the plan has format 2").says("upgrade medal");
    project.write("lake/_medal/journal/00000000000000000004.json", r#"{"format": 2, "else": "unknown"}"#);
    let files = files_in(&project.path("lake"));
    for words in ["run", "status", "maintain --retain 0s"] {
        project.exits(1, words).says("the lake has format 2").says("upgrade medal");
    }
    assert_eq!(files_in(&project.path("lake")), files);
}
