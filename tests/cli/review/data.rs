//! `medal plan --data`.

use serde_json::json;

use super::*;

#[test]
fn the_rows_and_totals_move_by_the_change_alone() {
    let project = deployed();
    project.write("in/2026-02-01.csv", "id,name,amount\n1,ann,1000\n2,bob,20\n3,cy,30\n");
    project.edit(PEOPLE, "> 25", "> 5").edit(PEOPLE, "where ", "where id < 3 and ");
    let before = contents(&project, "lake");
    let tables = &json(&project, "plan --data")["data"]["tables"];
    let commonest = json!([{ "before": "small", "after": "big", "rows": 2 }]);
    let people = json!({
        "table": "gold.people", "rows_before": 3, "rows_after": 2, "added": 0, "removed": 1, "changed": 2,
        "columns": [{ "name": "Size", "changed": 2, "is_personal": false, "commonest": commonest }],
        "totals": [{ "column": "Amount", "before": "60.00", "after": "30.00" }],
    });
    assert_eq!(tables[0], people);
    assert_eq!(
        [&tables[1]["added"], &tables[1]["removed"], &tables[1]["changed"]],
        [&json!(1), &json!(1), &json!(null)]
    );
    project.run("plan --data").says("small → big").says("total Amount: 60.00 → 30.00");
    assert!(before == contents(&project, "lake"));
}

#[test]
fn rows_with_no_key_are_matched_by_what_is_not_a_measure() {
    let project = shop();
    project.edit(TOTAL, "[schema]", "[schema]\nSize = \"string\"").edit(TOTAL, "select", "select Size,");
    project.edit(TOTAL, "gold.people", "gold.people group by 1").run("apply");
    project.edit(TOTAL, "sum", "max").run("plan --data").says("0 added, 0 removed, 1 changed").says("30.00 → 20.00");
}

#[test]
fn a_source_is_derived_again_aside() {
    let project = shop();
    project.write("in/2026-01-01.csv", "id,name,amount\n1,ann,10\n2,bob,20\n3,cy,0.125\n").run("apply");
    project.edit("sources/t.toml", "decimal(9,2)", "decimal(9,3)");
    let before = contents(&project, "lake");
    project.run("plan --data").says("2 → 3 rows, 1 added, 0 removed, 0 changed").says("total Amount: 30.00 → 30.13");
    assert!(before == contents(&project, "lake"));
}

#[test]
fn personal_values_are_never_shown() {
    let marked = "{ type = \"string\", pii = true }";
    let project = shop();
    project.write("in/2026-01-01.csv", "id,name,amount\n1,Zebedee,10\n");
    project.edit("sources/t.toml", "\"string\"", marked).edit(PEOPLE, "Name = \"string\"", &format!("Name = {marked}"));
    project.run("apply");
    // Not even for a change that takes the marks away.
    project.edit("sources/t.toml", marked, "\"string\"").edit(PEOPLE, marked, "\"string\"");
    project.edit(PEOPLE, "id, name", "id, concat(name, '!') as Name");
    project.edit(PEOPLE, "if(amount > 25, 'big', 'small')", "concat(name, '?')");
    for format in ["text", "markdown", "json"] {
        project.run(&format!("plan --data --format {format}")).says("personal").omits("Zebedee");
    }
    project.edit(PEOPLE, "amount as Amount", "cast(name as int) as Amount");
    project.exits(1, "plan --data --out failing.json").says("Applying would fail").omits("Zebedee");
    assert!(!project.path("failing.json").exists());
}

#[test]
fn a_table_that_cannot_be_built_says_why() {
    let project = deployed();
    project.edit(PEOPLE, "select id", "select 1 as id");
    project.exits(1, "plan --data").says("more than one row for a key");
}
