//! How few rows each way of refreshing in part takes up, and that it still refuses what a full evaluation would.

use super::{LIVE, day, model};
use crate::harness::{ONE_SOURCE, Project};

#[test]
fn a_changed_span_touches_only_the_rows_within_it() {
    let project = Project::one_source();
    project.write("sources/rates.toml", ONE_SOURCE.replace("in/", "rates/"));
    let sql = "select t.id, r.amount as rate from silver.t t left join \
               (select *, lead(id, 1, 999) over (partition by name order by id) as till from silver.rates where sys_isactive) r \
               on r.name = t.name and r.id <= t.id and t.id < r.till where t.sys_isactive";
    model(&project, "rated", "fact", "Id = 'int'\nRate = 'decimal(9,2)'", sql, "key = ['Id']");
    day(&project, 1, &(1..=40).map(|id| format!("{id},eur,1\n")).collect::<String>());
    project.write("rates/2026-01-01.csv", "id,name,amount\n1,eur,1\n36,eur,2\n").run("apply");
    project.write("rates/2026-01-02.csv", "id,name,amount\n1,eur,1\n36,eur,2\n39,eur,3\n");
    project.run("run").says("by key: 5 of id");
    assert_eq!(project.rows("select rate, count(*) from gold.rated group by 1"), ["1.00|35", "2.00|3", "3.00|2"]);
}

#[test]
fn a_key_that_appears_in_a_second_partition_or_group_is_refused() {
    let windowed = format!("select int(amount) as k, count(*) over (partition by name order by id) as n {LIVE}");
    let grouped = format!("select int(amount) as k, count(*) as n {LIVE} group by name, amount");
    for sql in [windowed, grouped] {
        let project = Project::one_source();
        model(&project, "keyed", "fact", "K = 'int'\nN = 'bigint'", &sql, "key = ['K']");
        day(&project, 1, "1,a,1\n2,b,2\n");
        project.run("apply");
        day(&project, 2, "1,a,1\n2,b,2\n3,b,3\n");
        project.run("run").says("by key");
        day(&project, 3, "1,a,1\n2,b,2\n3,b,3\n4,b,1\n");
        project.exits(1, "run").says("more than one row for a key");
        assert_eq!(project.rows("select k from gold.keyed"), ["1", "2", "3"]);
    }
}

#[test]
fn the_plan_names_what_makes_a_table_be_evaluated_in_full() {
    for (sql, cause) in [
        (format!("select id as k, rank() over (order by amount) as n {LIVE}"), "no `partition by`"),
        (format!("select id as k, id as n {LIVE} order by amount limit 3"), "a `limit`"),
        (format!("select 1 as k, max(id) as n {LIVE}"), "a grand total"),
        (format!("select id as k, day(@loaddatetime) as n {LIVE}"), "only compare it"),
    ] {
        let project = Project::one_source();
        model(&project, "whole", "fact", "K = 'int'\nN = 'bigint'", &sql, "key = ['K']");
        project.run("plan").says("later runs: full").says(cause);
    }
}

#[test]
fn a_window_that_holds_its_partitions_is_evaluated_in_passes_under_a_small_limit() {
    let project = Project::one_source();
    let sql = format!("select id, sum(amount) over (partition by name) as total {LIVE}");
    model(&project, "shares", "fact", "Id = 'int'\nTotal = 'decimal(19,2)'", &sql, "key = ['Id']");
    day(&project, 1, &(0..60).map(|id| format!("{id},n{},{}\n", id % 20, id % 20)).collect::<String>());
    project.run("apply -vv --test-tuning large-changes").says("evaluating in passes");
    assert_eq!(project.rows("select count(*), count_if(total = id % 20 * 3) from gold.shares"), ["60|60"]);
}

fn guid(number: usize) -> String {
    format!("{:08x}-0000-4000-8000-{number:012x}", (number as u32).wrapping_mul(0x9E37_79B9))
}

#[test]
fn a_join_that_does_not_fit_is_evaluated_in_passes() {
    let (project, source) = (Project::empty(), ONE_SOURCE.replace("id = \"int\"", "id = \"string\""));
    project.write("sources/t.toml", &source).write("sources/u.toml", source.replace("in/", "other/"));
    let sql = "select t.id, t.name = u.name as same from silver.t t \
               left join silver.u u on u.id = t.id and u.sys_isactive where t.sys_isactive";
    model(&project, "joined", "fact", "Id = 'string'\nSame = 'boolean'", sql, "key = ['Id']");
    let rows = |step| (0..60_000).step_by(step).map(|id| format!("{},{id:0>400},1\n", guid(id))).collect::<String>();
    day(&project, 1, &rows(1));
    project.write("other/2026-01-01.csv", format!("id,name,amount\n{}", rows(2)));
    project.run("apply -vv --threads 2 --memory-limit 16MB").says("ByJoinKey");
    assert_eq!(project.rows("select same, count(*) from gold.joined group by 1"), ["NULL|30000", "true|30000"]);
}

#[test]
fn a_repeated_guid_is_found_in_whichever_share_of_the_keys_it_falls() {
    for repeated in 0..4 {
        let project = Project::one_source();
        project.edit("sources/t.toml", "id = \"int\"", "id = \"string\"");
        day(&project, 1, &(0..8).chain([repeated]).map(|id| format!("{},a,1\n", guid(id))).collect::<String>());
        project.run("apply --test-tuning large-changes");
        assert_eq!(project.rows("select count(*) from silver.t"), ["8"]);
    }
}
