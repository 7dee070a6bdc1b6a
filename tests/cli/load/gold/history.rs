//! Gold's past: when it is repaired, what it is made from, and how late "now" is.

use super::{day, model};
use crate::harness::{Project, repository};

const NAMES: &str = "id = 'int not null'\nname = 'string'";
const TYPE_2: &str = "key = ['id']\nscd_columns = ['name']";

fn with_orders() -> Project {
    let project = Project::one_source();
    let columns = "bronze.columns = { id = 'int', ref = 'int' }\nsilver.key = ['id']";
    project.write("sources/u.toml", format!("source = {{ files = 'u/{{yyyy-MM-dd}}.csv', load = 'full' }}\n{columns}"));
    project
}

#[test]
fn a_corrected_lookup_repairs_history_whatever_looks_it_up() {
    let orders = "(select id, ref from silver.u where sys_isactive)";
    for driver in [
        "(select id, max(ref) as ref from silver.u where sys_isactive group by id)".to_owned(),
        format!("(select * from {orders} a where not exists (select 1 from {orders} b where b.ref = a.ref + 1))"),
        format!(
            "(select a.id, coalesce(b.ref, 1) as ref from {orders} a left join {orders} b on b.id = a.id and b.ref = 2)"
        ),
    ] {
        let (project, lookup) = (with_orders(), "join silver.t t on t.id = u.ref and t.sys_isactive");
        model(&project, "names", "fact", NAMES, &format!("select u.id, t.name from {driver} u {lookup}"), TYPE_2);
        day(&project, 1, "1,typo,1\n2,b,1\n");
        project.write("u/2026-01-01.csv", "id,ref\n7,1\n").write("u/2026-01-02.csv", "id,ref\n7,2\n").run("apply");
        day(&project, 1, "1,a,1\n2,b,1\n");
        project.run("run");
        assert_eq!(project.rows("select name, sys_isactive from gold.names"), ["a|false", "b|true"], "{driver}");
    }
}

#[test]
fn a_key_that_holds_the_end_of_a_version_sees_it_open() {
    let project = Project::one_source();
    let sql = "select name, sys_validto as until from silver.t where sys_isactive";
    let write = "pattern = 'insert'\nkey = ['name', 'until']";
    model(&project, "seen", "fact", "name = 'string'\nuntil = 'timestamp'", sql, write);
    day(&project, 1, "1,a,1\n");
    day(&project, 3, "1,c,1\n");
    project.run("apply");
    day(&project, 2, "1,b,1\n");
    project.run("run");
    day(&project, 4, "1,d,1\n");
    day(&project, 5, "1,e,1\n");
    project.run("run");
    assert_eq!(project.rows("select name from gold.seen"), ["a", "b", "c", "d", "e"]);
}

#[test]
fn history_waits_for_a_gold_input_that_is_not_selected() {
    let project = Project::one_source();
    model(&project, "pre_today", "pre", "today = 'int'", "select day(@loaddatetime) as today", "key = ['today']");
    model(&project, "pre_same", "pre", "today = 'int'", "select today from gold.pre_today", "key = ['today']");
    let sql = "select id, concat(name, today) as name from silver.t cross join gold.pre_same where sys_isactive";
    model(&project, "names", "fact", NAMES, sql, TYPE_2);
    day(&project, 1, "1,a,1\n");
    project.run("apply");
    day(&project, 2, "1,b,1\n");
    project.run("run --select silver.t+ --select gold.pre_same").says("waits: gold.pre_today is out of date");
    assert_eq!(project.rows("select name from gold.names"), ["a1"]);
    project.run("run");
    assert_eq!(project.rows("select name from gold.names"), ["a1", "b2"]);
}

#[test]
fn a_snapshot_can_read_one_table_at_two_times() {
    let project = Project::one_source();
    model(&project, "plain", "dimension", NAMES, "select id, name from silver.t where sys_isactive", "key = ['id']");
    model(&project, "tracked", "dimension", NAMES, "select id, name from gold.plain where id > 0", TYPE_2);
    let sql = "select day(@period) as id, a.name from gold.plain a join gold.tracked b using (id) \
               where b.sys_isactive and id > 0";
    model(&project, "daily", "snapshot", NAMES, sql, "every = 'day'\nfrom = 2026-01-02");
    (1..).zip(["1,a,1\n", "1,b,1\n", "1,c,1\n"]).for_each(|(number, rows)| day(&project, number, rows));
    project.run("apply");
    assert_eq!(project.rows("select * from gold.daily"), ["2|b", "3|c"]);
}

/// Were each level to multiply the plan, this would not end.
#[test]
fn history_is_derived_through_deeply_nested_left_joins() {
    let (project, table) = (Project::one_source(), "(select id, name from silver.t where sys_isactive)");
    let nest = |inner: String, _| format!("(select a.id, b.name from {table} a left join {inner} b on a.id = b.id)");
    let sql = format!("select * from {} nested", (0..16).fold(table.to_owned(), nest));
    model(&project, "names", "fact", NAMES, &sql, TYPE_2);
    day(&project, 1, "1,a,1\n");
    day(&project, 2, "1,b,1\n");
    project.run("apply");
    assert_eq!(project.rows("select name, sys_isactive from gold.names"), ["a|false", "b|true"]);
}

#[test]
fn a_change_within_the_period_that_its_file_names_has_happened() {
    for (pattern, file, visible) in [
        ("yyyy-MM-dd", "2026-01-01", "evening"),
        ("yyyy-MM-dd_HH", "2026-01-01_09", "morning"),
        ("yyyy-MM-dd_HHmmss", "2026-01-01_090000", "old"),
        ("yyyy-MM", "2026-01", "tomorrow"),
    ] {
        let (project, source) =
            (Project::empty(), format!("source = {{ files = '{{{pattern}}}.csv', load = 'changes' }}"));
        let columns = "bronze.columns = { id = 'int', name = 'string', ts = 'timestamp' }";
        project.write("sources/t.toml", format!("{source}\n{columns}\nsilver = {{ key = ['id'], valid_from = 'ts' }}"));
        let rows = "1,old,2025-12-31 09:00:00\n1,morning,2026-01-01 09:30:00\n1,evening,2026-01-01 23:59:59\n\
                    1,tomorrow,2026-01-02 00:00:00\n1,next month,2026-02-01 00:00:00\n";
        project.write(&format!("{file}.csv"), format!("id,name,ts\n{rows}"));
        let sql = "select id, name from silver.t where sys_isactive";
        model(&project, "latest", "fact", NAMES, sql, "key = ['id']");
        model(&project, "tracked", "fact", NAMES, sql, TYPE_2);
        project.run("apply");
        assert_eq!(project.rows("select name from gold.latest"), [visible], "{pattern}");
        assert_eq!(project.rows("select name from gold.tracked where sys_isactive"), [visible], "{pattern}");
        project.run("verify");
    }
}

/// The release that wrote this lake found no customer without orders.
#[test]
fn the_first_run_after_an_upgrade_mends_wrong_rows_and_says_why() {
    let (project, fixture) = (Project::empty(), repository().join("tests/fixtures/wrong-join"));
    project.copy_in(&fixture, "");
    project.copy_in(&fixture.join("lake"), "lake");
    assert_eq!(project.rows("select id from gold.idle"), [""; 0]);
    project.exits(1, "verify").says("gold.idle");
    project.run("plan --exit-code");

    project.run("run").says("full: an earlier release of medal made it");
    assert_eq!(project.rows("select id from gold.idle"), ["2"]);
    project.run("run").omits("earlier release");
    project.run("verify");
}
