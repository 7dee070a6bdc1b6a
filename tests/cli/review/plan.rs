//! `medal plan`, against a lake and against Git.

use std::fs;
use std::process::Command;

use super::*;

fn git(project: &Project, words: &str) {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
    let done =
        Command::new("git").current_dir(project.path("")).args(identity).args(words.split(' ')).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
}

fn commit(project: &Project) {
    ["init", "add .", "commit -m change"].iter().for_each(|words| git(project, words));
}

#[test]
fn a_plan_says_what_changes_for_whom_and_at_what_cost() {
    let project = deployed();
    project.run("plan --exit-code").says("No changes.");
    project.edit(PEOPLE, "> 25", "> 15").edit(PEOPLE, "where ", "where id > 0 and ");
    project.edit(PEOPLE, "Name = \"string\"", "Initial = \"string\"").edit(
        PEOPLE,
        "id, name",
        "id, left(name, 1) Initial",
    );
    let before = contents(&project, "lake");
    insta::assert_snapshot!("text", project.exits(3, "plan --exit-code").stdout);
    insta::assert_snapshot!("markdown", project.run("plan --format markdown").stdout);
    assert_eq!(json(&project, "plan")["consumers"], serde_json::json!(["revenue", "sizes"]));
    assert!(before == contents(&project, "lake"));
}

#[test]
fn a_first_plan_makes_no_lake() {
    let project = shop();
    let all = ["create bronze.t", "create silver.t", "create gold.people", "create gold.total"];
    assert_eq!(changes(&project, "plan"), all);
    project.run("plan --data").says("0 → 3 rows").says("by key");
    assert!(!project.path("lake").exists());
}

#[test]
fn a_base_is_read_from_git_with_no_lake() {
    let project = Project::empty();
    fs::remove_file(project.path("medal.toml")).unwrap();
    commit(project.write("notes.txt", "before the project"));
    project.copy_in(&shop().path(""), "data");
    project.write("data/medal.toml", "name = \"shop\"\nlake = \"${env:MEDAL_TEST_NOT_SET}\"\n");
    project.write("data/sql/total.sql", "select sum(Amount) as Amount from gold.people");
    project.edit("data/gold/total.toml", "sql = ", "file = \"../sql/total.sql\" # ");
    assert_eq!(changes(&project, "-C data plan --base HEAD").len(), 4);

    commit(&project);
    project.run("-C data plan --base HEAD --exit-code").says("No changes.");
    project.edit("data/sql/total.sql", "sum", "max");
    assert_eq!(changes(&project, "-C data plan --base HEAD"), ["rebuild gold.total"]);
    project.exits(1, "-C data plan --base nowhere").says("Git cannot find `nowhere`");

    commit(project.edit("data/sql/total.sql", "max", "maks"));
    project.edit("data/sql/total.sql", "maks", "max");
    project.exits(1, "-C data plan --base HEAD").says("at `HEAD`").says("maks");
}

#[test]
fn five_hundred_changes_fit_one_comment() {
    let project = shop();
    let manifest = fs::read_to_string(project.path(TOTAL)).unwrap();
    let name = |number: usize| format!("aggSalesByRegionAndProduct{number:03}");
    for number in 0..500 {
        project.write(&format!("gold/{}.toml", name(number)), &manifest);
        project.write(&format!("consumers/report{number}.toml"), format!("reads = [\"gold.{}\"]", name(number)));
    }
    commit(&project);
    project.edit(PEOPLE, "amount as Amount", "-amount as Amount");
    let page = project.run("plan --base HEAD --format markdown").stdout;
    assert!(page.len() < 65_536, "{}", page.len());
    assert!((0..500).all(|number| page.contains(&name(number))));
    assert!(page.contains("```mermaid") && page.contains("+   -amount"), "{page}");
    assert_eq!(page.matches("<details").count(), page.matches("</details>").count());
}

#[test]
fn a_users_text_cannot_become_markup() {
    let project = shop();
    commit(&project);
    project.edit(PEOPLE, "'big'", "'``` </details> @everyone'").edit("consumers/sizes.toml", "sales", "`@a` | <b>");
    let page = project.run("plan --base HEAD --format markdown").stdout;
    assert!(page.contains("````diff\n") && page.contains("| `` `@a` \\| <b> `` |"), "{page}");
}

#[test]
fn a_table_changed_behind_medals_back_is_drift() {
    let project = deployed();
    let log = |version: u32| project.path(&format!("lake/Tables/gold/total/_delta_log/{version:020}.json"));
    let added = fs::read_to_string(log(0)).unwrap();
    let added = added.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let path = added.filter_map(|action| action["add"].get("path").cloned()).next().unwrap();
    fs::write(log(1), serde_json::json!({ "remove": { "path": path, "dataChange": true } }).to_string()).unwrap();
    assert_eq!(total(&project), [""; 0]);

    project.exits(3, "plan --exit-code").says("Drift").says("gold.total");
    project.run("apply");
    project.run("plan --exit-code").omits("Drift");
    assert_eq!(total(&project), ["60.00"]);
}
