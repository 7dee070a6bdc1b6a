//! The example in `manifests/` tells the story that the README says it does.

use crate::harness::{Project, repository};

#[test]
fn the_example_tells_the_story_of_acme() {
    let project = Project::example();
    project.run("validate").omits("warning");
    project.run("apply --at 2026-02-15").says("gold.factSalesMonthly");
    let manager = "select AccountManager, AccountManagerActual, sys_validto from gold.dimCustomer where CustomerNumber = 'C10042'";
    assert_eq!(project.rows(manager), ["Sanne|Sanne|9999-12-31 00:00:00"]);

    project.run("run --at 2026-08-01").says("by key").says("1 in quarantine");
    assert_eq!(
        project.rows("select credit_limit, salesperson_code, sys_validfrom from silver.custtable where no_ = 'C10042'"),
        ["10000.00|SV|1900-01-01 00:00:00", "25000.00|JB|2026-03-01 00:00:00", "40000.00|JB|2026-06-01 00:00:00"]
    );
    assert_eq!(project.rows(manager), ["Joris|Joris|9999-12-31 00:00:00", "Sanne|Joris|2026-03-01 00:00:00"]);
    let sold = "select c.AccountManager, min(d.MonthName) filter (where d.Month = date'2026-02-01') as in_february, max(d.Month) as last \
                from gold.factSales f join gold.dimCustomer c on c.Sys_VersionKey = f.CustomerVersionKey \
                join gold.dimDate d on d.Date = f.PostingDate where c.CustomerNumber = 'C10042' group by 1";
    assert_eq!(project.rows(sold), ["Joris|NULL|2026-06-01", "Sanne|February|2026-02-01"]);
    assert_eq!(project.rows("select count(*) as n, count(distinct Month) as m from gold.dimDate"), ["1095|36"]);
    assert_eq!(
        project.rows("select count(distinct MonthEnd) as n, min(MonthEnd) as m from gold.snapshotReceivables"),
        ["6|2026-01-31"]
    );
    assert_eq!(project.rows("select ProductName from gold.dimProduct where IsDiscontinued"), ["Fax"]);

    project.run("run").says("nothing is new");
    assert_eq!(
        project.rows("select run, command, status from medal.runs where table_name is null"),
        ["1|apply|done", "2|run|done", "3|run|done"]
    );
    project.run("verify");
}

#[test]
fn the_readme_shows_real_output_and_valid_manifests() {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let blocks: Vec<&str> = readme.split("```").skip(1).step_by(2).collect();
    let is_shown =
        |output: String| assert!(blocks.contains(&format!("\n{output}").as_str()), "the README lacks\n{output}");
    let project = Project::example();
    project.run("apply");
    is_shown(project.medal(&["query", blocks[0].split('"').nth(1).unwrap()]).stdout);
    is_shown(project.edit("gold/dimCustomer.toml", "c.blocked = 0", "c.blocked in (0, 1)").run("plan --data").stdout);

    let project = Project::empty();
    for (path, manifest) in blocks.iter().filter_map(|block| block.strip_prefix("toml\n# ")?.split_once('\n')) {
        project.write(path, manifest);
    }
    project.run("plan").says("gold.dimCustomer").omits("warning");
}
