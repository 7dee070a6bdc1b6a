//! Holds, and the verdicts that end them.

use crate::harness::Project;

const TOTAL: &str = "kind = 'fact'\n[schema]\nN = 'bigint'\n[mapping]\nsql = 'select count(*) as N from silver.t where sys_isactive and not sys_isdeleted'\n[write]\npattern = 'truncate-insert'";

fn keys(count: u32) -> String {
    (0..count).fold("id,name,amount\n".to_owned(), |text, id| format!("{text}{id},n,1\n"))
}

#[test]
fn a_gutted_extract_is_held_and_gold_waits_for_the_verdict() {
    let project = Project::one_source();
    project.write("gold/total.toml", TOTAL).write("in/2026-01-01.csv", keys(30)).run("apply");
    project.write("in/2026-01-02.csv", keys(14)).write("in/2026-01-03.csv", keys(29));
    project
        .exits(1, "run")
        .says("in/2026-01-02.csv")
        .says("16 of the 30 live keys")
        .says("max_deletes")
        .says("waits: t has a held arrival");
    assert_eq!(project.rows("select id from silver.t where sys_isdeleted"), ["29"]);
    assert_eq!(project.rows("select N from gold.total"), ["30"]);
    project.run("verify").says("gold.total is not checked");
    project.run("arrivals list --held").says("2026-01-02.csv").omits("2026-01-03.csv");

    project.exits(1, "arrivals accept in/nothing.csv").says("medal arrivals list");
    project.run("arrivals accept 2");
    assert_eq!(project.rows("select count(*) as n from silver.t where sys_isdeleted"), ["16"]);
    assert_eq!(project.rows("select N from gold.total"), ["29"]);

    project.run("arrivals reject in/2026-01-03.csv");
    assert_eq!(project.rows("select N from gold.total"), ["14"]);
    project.run("run").says("nothing is new");
}

#[test]
fn a_looser_limit_mends_a_hold_and_a_bad_part_holds_its_whole_extract() {
    let project = Project::one_source();
    project.write("in/2026-01-01-a.csv", keys(1)).write("in/2026-01-01-b.csv", "id,name,amount\n5,x,?\n6,x,?\n7,x,1\n");
    project.exits(1, "apply").says("max_rejects").says("part of one extract with in/2026-01-01-b.csv");
    assert_eq!(project.rows("select count(*) as n from bronze.t"), ["2"]);
    assert!(project.rows("select id from silver.t").is_empty());
    project.edit("sources/t.toml", "load =", "max_rejects = 0.9\nload =").run("apply");
    assert_eq!(project.rows("select id from silver.t"), ["0", "7"]);
}

#[test]
fn a_run_counts_broken_expectations_and_warns_of_a_stale_source() {
    let project = Project::one_source();
    let expectations = "key = [\"id\"]\n[[expect]]\nname = 'named'\ncheck = 'name is not null'\naction = 'warn'\n\
                        [[expect]]\nname = 'positive'\ncheck = 'amount > 0'\naction = 'drop'";
    project.edit("sources/t.toml", "key = [\"id\"]", expectations).edit(
        "sources/t.toml",
        "load =",
        "freshness = '2d'\nload =",
    );
    project
        .write("in/2026-01-01.csv", "id,name,amount\n1,,1\n2,,1\n3,c,\n")
        .run("apply --at 2026-01-02")
        .says("\"positive\"")
        .omits("fresh");
    assert_eq!(
        project.rows("select broken_expectations, rejected from medal.runs where table_name = 'bronze.t'"),
        [r#"{"named":2,"positive":1}|1"#]
    );
    project.run("run --at 2026-01-04").says("t is not as fresh");
}
