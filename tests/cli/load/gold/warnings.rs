//! What a gold step tells of rows that are right, and may not be what was meant.

use super::{LIVE, day, model};
use crate::harness::Project;

/// `gold.sales` has a row for each of `t`, which references the member whose id is its amount.
fn with_references(more: &str) -> Project {
    let project = Project::one_source();
    model(&project, "dim", "dimension", "id = 'int'", &format!("select id {LIVE}"), "key = ['id']");
    let (schema, sql) = ("id = 'int'\nmember = { type = 'int', references = 'dim' }", "select id, amount as member");
    model(&project, "sales", "fact", schema, &format!("{sql} {LIVE}"), &format!("key = ['id']\n{more}"));
    project
}

#[test]
fn rows_whose_member_is_missing_are_counted_until_it_comes() {
    let project = with_references("");
    day(&project, 1, "1,a,7\n2,b,7\n3,c,1\n4,d,\n");
    project.run("apply").says("`member` points at the unknown member in 2 rows").says("such as `7`");
    day(&project, 2, "1,a,7\n2,b,7\n3,c,2\n4,d,\n");
    project.run("run").says("by key").says("in 2 rows");
    project.run("status").says("in 2 rows");
    day(&project, 3, "1,a,7\n2,b,7\n3,c,2\n4,d,\n7,e,7\n");
    project.run("run").omits("unknown member");
    project.run("status").omits("unknown member");
}

#[test]
fn an_expectation_judges_a_reference_as_it_is_published() {
    let expect = |action| format!("[[expect]]\nname = 'no orphans'\ncheck = 'Member <> -1'\naction = '{action}'");
    let (sound, orphan, mended) = ("1,a,1\n2,b,1\n", "1,a,1\n2,b,7\n", "1,a,1\n2,b,7\n7,c,1\n");
    for (action, code, rows) in [("fail", 1, &["1|1", "2|1"][..]), ("drop", 0, &["1|1"]), ("warn", 0, &["1|1", "2|-1"])]
    {
        let project = with_references(&expect(action));
        day(&project, 1, sound);
        project.run("apply").omits("no orphans");
        day(&project, 2, orphan);
        project.exits(code, "run").says("no orphans");
        assert_eq!(project.rows("select * from gold.sales"), rows, "{action}");
        day(&project, 3, mended);
        project.run("run").omits("no orphans");
        assert_eq!(project.rows("select * from gold.sales"), ["1|1", "2|7", "7|1"], "{action}");
    }
}

#[test]
fn a_new_warn_expectation_is_tried_on_the_rows_that_are_there() {
    let project = with_references("");
    day(&project, 1, "1,a,1\n2,b,1\n3,c,1\n");
    project.run("apply");
    project.edit("gold/dim.toml", "key = ['id']", "key = ['id']\n[[expect]]\nname = 'small'\ncheck = 'id = 1'");
    project.run("apply").says("\"small\" is broken by 2 rows").omits("full:");
    project.run("status").says("small");
    project.edit("gold/dim.toml", "id = 1", "id < 9").run("apply");
    project.run("status").omits("small");
}

#[test]
fn a_snapshot_tells_of_periods_that_are_empty_or_restated() {
    let (project, sql) = (Project::one_source(), format!("select day(@period) as day, amount {LIVE}"));
    model(&project, "daily", "snapshot", "day = 'int'\namount = 'int'", &sql, "every = 'day'\nfrom = 2026-01-01");
    day(&project, 3, "1,a,5\n");
    project.run("apply").says("2 periods lie before the first load, of 2026-01-03").says("`from`");
    project.edit("gold/daily.toml", "2026-01-01", "2026-01-03").run("apply").omits("warning");
    day(&project, 4, "1,a,6\n");
    project.run("run").omits("warning");
    day(&project, 4, "1,a,7\n");
    day(&project, 5, "1,a,8\n");
    project.run("run").says("restated, and 2 rows differ, such as in the period taken at 2026-01-04");
}

#[test]
fn history_that_is_null_until_a_second_source_starts_is_named() {
    let project = Project::one_source();
    let columns = "bronze.columns = { id = 'int', city = 'string' }\nsilver.key = ['id']";
    project.write("sources/u.toml", format!("source = {{ files = 'u/{{yyyy-MM-dd}}.csv', load = 'full' }}\n{columns}"));
    let sql = "select t.id, u.city from silver.t t left join silver.u u on u.id = t.id and u.sys_isactive \
               where t.sys_isactive";
    model(&project, "dim", "dimension", "id = 'int'\ncity = 'string'", sql, "key = ['id']\nscd_columns = ['city']");
    day(&project, 1, "1,a,1\n2,b,1\n3,c,1\n");
    let cities = "id,city\n1,Delft\n2,Lund\n";
    let outcome = project.write("u/2026-01-02.csv", cities).run("apply");
    outcome.says("2 keys have a null in their history until 2026-01-02").says("silver.u").says("in `city`");
    project.write("u/2026-01-01.csv", cities).run("run").omits("null in their history");
}
