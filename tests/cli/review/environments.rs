//! `--env`, with `vars` and `upstream`.

use std::fs;

use super::*;

/// Production is deployed, and the branch is not.
fn with_branch() -> Project {
    let project = shop();
    let environments = "[env.prod]\nlake = \"prod\"\n[env.dev]\nlake = \"dev\"\nupstream = \"prod\"\n";
    project.write("medal.toml", format!("name = \"shop\"\n{environments}"));
    project.exits(1, "plan --env dev").says("upstream environment has no lake");
    project.run("apply --env prod");
    project
}

fn rows(project: &Project, environment: &str, sql: &str) -> Vec<String> {
    project.medal(&["query", "--env", environment, "--format", "json", sql]).rows()
}

fn built(project: &Project) -> Vec<&'static str> {
    let tables = ["bronze/t", "silver/t", "gold/people", "gold/total"].into_iter();
    tables.filter(|table| project.path(&format!("dev/Tables/{table}/_delta_log")).exists()).collect()
}

#[test]
fn an_environment_has_its_own_values_and_places() {
    let project = shop();
    let test = "[env.test]\nlake = \"test\"\nlayers = { gold = \"apart\" }\nvars = { from = \"sample\", factor = 3 }\n";
    project.write("medal.toml", format!("name = \"shop\"\n[vars]\nfrom = \"in\"\nfactor = 1\n{test}"));
    project.edit("sources/t.toml", "in/", "${from}/").write("sample/2026-01-01.csv", "id,name,amount\n1,ann,5\n");
    project.edit(TOTAL, "[schema]", "[parameters]\nfactor = \"${factor}\"\n[schema]").edit(
        TOTAL,
        "(Amount)",
        "(Amount) * @factor",
    );
    project.run("apply");
    project.run("apply --env test");
    assert_eq!([total(&project), rows(&project, "test", "select * from gold.total")], [["60.00"], ["15.00"]]);
    assert!(project.path("apart/total/_delta_log").exists() && !project.path("test/Tables/gold").exists());
    project.exits(1, "plan --env tset").says("did you mean `test`");
}

#[test]
fn a_branch_builds_what_it_changed_and_follows_production() {
    let project = with_branch();
    project.run("plan --env dev --exit-code");
    project.edit(TOTAL, "sum", "max");
    let before = contents(&project, "prod");
    assert_eq!(changes(&project, "plan --env dev"), ["rebuild gold.total"]);
    project.run("plan --env dev --data").says("total Amount: 60.00 → 30.00");
    project.run("apply --env dev");
    assert_eq!(built(&project), ["gold/total"]);
    let both = "select max(t.Amount) a, count(*) b from gold.total t, gold.people";
    assert_eq!([rows(&project, "dev", both), rows(&project, "prod", both)], [["30.00|3"], ["60.00|3"]]);
    assert!(before == contents(&project, "prod"));

    project.write("in/2026-02-01.csv", "id,name,amount\n1,ann,99\n2,bob,20\n3,cy,30\n").run("run --env prod");
    project.run("run --env dev");
    assert_eq!(rows(&project, "dev", both), ["99.00|3"]);

    project.edit(TOTAL, "max", "sum").run("apply --env dev");
    assert_eq!(rows(&project, "dev", both), ["149.00|3"]);
}

#[test]
fn a_branch_derives_a_changed_source_from_productions_files() {
    let project = with_branch();
    fs::remove_dir_all(project.path("in")).unwrap();
    project.edit(
        "sources/t.toml",
        "[silver]",
        "[[expect]]\nname = \"small\"\ncheck = \"amount < 25\"\naction = \"drop\"\n[silver]",
    );
    let before = contents(&project, "prod");
    project.run("apply --env dev");
    assert_eq!(built(&project).len(), 4);
    assert_eq!(rows(&project, "dev", "select * from gold.total"), ["30.00"]);
    project.run("verify --env dev");
    assert!(before == contents(&project, "prod"));
}

#[test]
fn a_branch_cannot_write_to_production() {
    let project = with_branch();
    [TOTAL, "consumers/revenue.toml"].iter().for_each(|path| fs::remove_file(project.path(path)).unwrap());
    let before = contents(&project, "prod");
    project.run("apply --env dev");
    assert_eq!(project.medal(&["query", "--env", "dev", "select * from gold.total"]).code, 1);
    for place in ["prod", "./dev/../prod/", "prod/Tables/gold", "none/../prod"] {
        project.exits(1, &format!("apply --env dev --lake {place}")).says("upstream");
    }
    project.edit("medal.toml", "upstream", "layers = { gold = \"prod/Tables/gold\" }\nupstream");
    project.exits(1, "apply --env dev").says("upstream");
    assert!(before == contents(&project, "prod"));
}
