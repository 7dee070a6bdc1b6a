//! A table that was left behind catches up by key, from the changes that its inputs keep for it.

use std::path::PathBuf;

use crate::harness::{FELL_BACK, Project};

const LIVE: &str = "from silver.t where sys_isactive and not sys_isdeleted";

/// `gold.names` and `gold.totals` read `silver.t`, and `gold.sales` points at `gold.names`.
fn star() -> Project {
    let project = Project::one_source();
    let table = |name: &str, kind: &str, schema: &str, sql: String, more: &str| {
        let manifest = format!("kind = '{kind}'\nschema = {{ {schema} }}\nmapping.sql = '{sql}'\n[write]\n{more}");
        project.write(&format!("gold/{name}.toml"), manifest);
    };
    let names = format!("select id, name {LIVE} and name is not null");
    table("names", "dimension", "id = 'int', name = 'string'", names, "key = ['id']\nscd_columns = ['name']");
    let sales = "id = 'int', who = { type = 'int', references = 'names.id' }, amount = 'decimal(9,2)'";
    table("sales", "fact", sales, format!("select id, id + 1 as who, amount {LIVE}"), "key = ['id']");
    let totals = "select who, sum(amount) as total from gold.sales group by who".to_owned();
    table("totals", "aggregate", "who = 'int', total = 'decimal(19,2)'", totals, "key = ['who']");
    land(&project, 1, "1,ann,10\n2,bob,20\n3,cy,30\n");
    project
}

fn land(project: &Project, day: u32, rows: &str) {
    project.write(&format!("in/2026-01-{day:02}.csv"), format!("id,name,amount\n{rows}"));
}

fn kept(project: &Project) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(project.path("lake")).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|path| path.parent().is_some_and(|folder| folder.ends_with("_medal_changes"))).collect()
}

#[test]
fn readers_at_different_revisions_each_catch_up_by_key() {
    let project = star();
    project.run("apply");
    land(&project, 2, "1,ann,11\n2,bob,20\n3,cy,30\n");
    project.run("run");
    assert_eq!(kept(&project), [] as [PathBuf; 0]);

    land(&project, 3, "1,anne,12\n2,bob,20\n3,cy,30\n4,di,40\n");
    project.run("run --select silver.t");
    land(&project, 4, "1,anna,13\n2,bob,20\n3,cy,30\n4,dina,40\n");
    project.run("run --select +gold.names");
    land(&project, 5, "1,anna,14\n3,cy,30\n4,dina,40\n");
    project.run("run --select silver.t");
    project.run("maintain --retain 0s");
    assert!(!kept(&project).is_empty());

    assert_eq!(project.run("run").omits("full").stdout.matches("by key").count(), 3);
    // Customer 4 came and then changed while the sales waited, and has still to be linked.
    assert_eq!(project.rows("select * from gold.totals"), ["-1|40.00", "2|14.00", "4|30.00"]);
    assert_eq!(project.rows("select name from gold.names where id = 1"), ["ann", "anna", "anne"]);
    assert_eq!(kept(&project), [] as [PathBuf; 0]);
    project.run("verify");
}

#[test]
fn a_long_wait_keeps_few_files() {
    let project = star();
    project.run("apply");
    for day in 2..=20 {
        land(&project, day, &format!("1,n{day},{day}\n2,bob,20\n3,cy,30\n"));
        project.run("run --select silver.t");
    }
    assert!((1..=32).contains(&kept(&project).len()));
    project.run("run").says("by key").omits("full");
    assert_eq!(project.rows("select count(*) from gold.names where id = 1"), ["20"]);
    project.run("verify");
}

#[test]
fn changes_that_are_lost_or_damaged_cost_only_time() {
    for is_lost in [true, false] {
        let project = star();
        project.run("apply");
        land(&project, 2, "1,anne,11\n2,bob,20\n3,cy,30\n");
        project.run("run --select silver.t");
        let file = kept(&project).pop().unwrap();
        if is_lost { std::fs::remove_file(file) } else { std::fs::write(file, "no Parquet") }.unwrap();
        let outcome = project.medal(&["run"]);
        assert_eq!(outcome.says(if is_lost { "changed while this table waited" } else { FELL_BACK }).code, 0);
        project.run("verify");
    }
}

#[test]
fn an_erasure_takes_the_kept_changes_too() {
    let project = star();
    project.run("apply");
    land(&project, 2, "1,anne,11\n2,bob,20\n3,cy,30\n");
    project.run("run --select silver.t");
    assert!(!kept(&project).is_empty());
    project.run("erase t --key 1 --rows");
    assert_eq!(kept(&project), [] as [PathBuf; 0]);
    project.run("verify");
}
