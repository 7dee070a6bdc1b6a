//! `medal status`, and logs for schedulers.

use serde_json::{Value, json};

use super::{extract, files_in, land, loaded, people};
use crate::harness::Project;

fn status(project: &Project, code: i32, at: &str) -> Value {
    serde_json::from_str(&project.exits(code, &format!("status --format json --at {at}")).stdout).unwrap()
}

fn problems(project: &Project) -> Vec<String> {
    let problems = status(project, 1, "2026-01-03")["problems"].as_array().unwrap().clone();
    problems
        .iter()
        .map(|problem| format!("{} {}", problem["kind"].as_str().unwrap(), problem["table"].as_str().unwrap_or("")))
        .collect()
}

#[test]
fn it_counts_rows_quarantine_and_expectations_and_judges_freshness() {
    let project = people();
    project.exits(1, "status").says("medal apply");
    project.edit("sources/people.toml", "load = \"full\"", "load = \"full\"\nfreshness = \"2d\"");
    project.edit(
        "sources/people.toml",
        "[silver]",
        "[[expect]]\nname = \"small\"\ncheck = \"amount < 10\"\n\n[silver]",
    );
    project.edit("gold/factOwed.toml", "[write]", "[[expect]]\nname = \"tiny\"\ncheck = \"Amount < 25\"\n\n[write]");
    project.write("in/2026-01-01.csv", extract(1) + "4,dee,,red,much\n").run("apply");

    let tables = status(&project, 0, "2026-01-03")["tables"].clone();
    let silver = json!({
        "table": "silver.people", "rows": 4, "files": 1, "last_load": "2026-01-01T00:00:00Z", "fresh": true, "held": 0,
        "quarantined": 1, "broken_expectations": { "small": 2 },
    });
    assert_eq!(tables[2], silver);
    assert_eq!(
        (&tables[4]["last_load"], &tables[4]["broken_expectations"]),
        (&silver["last_load"], &json!({ "tiny": 1 }))
    );
    project.run("status --at 2026-01-03").says("small (2)").says("Nothing needs a person");
    project.exits(1, "status --at 2026-01-04").says("stale: silver.people");
}

#[test]
fn a_hold_needs_a_person_until_it_is_decided() {
    let project = loaded(1);
    project.write("in/2026-01-02.csv", "id,name\n").exits(1, "run");
    assert_eq!(problems(&project), ["held silver.people", "waiting gold.dimPerson", "waiting gold.factOwed"]);
    project.run("maintain").says("gold.dimPerson");
    assert_eq!(problems(&project).len(), 3);
    project.run("arrivals reject in/2026-01-02.csv");
    project.run("status");
}

#[test]
fn a_failure_stands_until_a_run_gets_past_it_and_leaves_no_files() {
    let project = people();
    project.edit("gold/factOwed.toml", "\"decimal(9,2)\"", "\"decimal(9,2) not null\"");
    land(&project, 1).run("apply");
    let files = files_in(&project.path("lake/Tables/gold/factOwed"));
    project.write("in/2026-01-02.csv", extract(2) + "4,dee,,red,\n").exits(1, "run");
    assert_eq!(files_in(&project.path("lake/Tables/gold/factOwed")), files);
    project.run("maintain");
    assert_eq!(problems(&project), ["failed gold.factOwed"]);
    project.exits(1, "status").says("it failed in run 2").says("not null");
    land(&project, 3).run("run");
    project.run("status");

    project.write("in/1066-10-14.csv", extract(4)).exits(1, "run");
    assert_eq!(problems(&project)[0], "failed silver.people");
    std::fs::remove_file(project.path("in/1066-10-14.csv")).unwrap();
    project.run("run");
    project.run("status");
}

#[test]
fn it_tells_of_a_run_that_was_cut_short_and_of_a_table_that_is_gone() {
    let project = loaded(2);
    let rows = project.rows("select * from gold.factOwed");
    std::fs::remove_file(project.path("lake/Tables/gold/factOwed/_delta_log/00000000000000000001.json")).unwrap();
    assert_eq!(problems(&project), ["drifted gold.factOwed"]);
    project.write("lake/_medal/head", "1");
    assert_eq!(problems(&project), ["unpublished "]);
    assert_eq!(project.rows("select * from gold.factOwed"), rows);
    project.run("run");
    project.run("status");
    std::fs::remove_dir_all(project.path("lake/Tables/gold/factOwed")).unwrap();
    assert_eq!(problems(&project), ["unreadable gold.factOwed"]);
    project.run("run");
    assert_eq!(project.rows("select * from gold.factOwed"), rows);
}

#[test]
fn json_logs_are_one_object_on_each_line() {
    let project = loaded(1);
    land(&project, 2);
    for (words, last) in [("run", "run"), ("maintain", "maintain"), ("erase people --key 2", "erase")] {
        let outcome = project.run(&format!("{words} --log-format json"));
        let lines = outcome.stderr.lines().chain(outcome.stdout.lines());
        let events: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(events.last().unwrap()["event"], last);
    }
}
