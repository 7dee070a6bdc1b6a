//! `[history]`: an existing type 2 table as silver's past.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::harness::{ONE_SOURCE, Project, repository};

const HISTORY: &str = "[history]\nfiles = \"old/*.csv\"\nvalid_from = \"Sys_ValidFrom\"\nvalid_to = \"Sys_ValidTo\"\n";
const HEADER: &str = "id,name,amount,Sys_ValidFrom,Sys_ValidTo\n";
const VERSIONS: &str =
    "select id, name, cast(sys_validfrom as date) as f, cast(sys_validto as date) as t, sys_isdeleted from silver.t";
const DIMENSION: &str = r#"kind = "dimension"
unknown_row = false
[schema]
Id = "int"
Name = "string"
[mapping]
sql = "select id, name from silver.t where sys_isactive and not sys_isdeleted"
[write]
key = ["Id"]
scd_columns = ["Name"]
"#;

fn with_history(versions: &str) -> Project {
    let project = Project::empty();
    project.write("sources/t.toml", format!("{ONE_SOURCE}{HISTORY}")).write("gold/dim.toml", DIMENSION);
    project.write("old/t.csv", format!("{HEADER}{versions}"));
    project
}

#[test]
fn a_snapshot_that_dbt_wrote_is_carried_on_by_daily_loads() {
    let project = Project::empty();
    let history =
        "[history]\nfiles = \"old/*.parquet\"\nvalid_from = \"dbt_valid_from\"\nvalid_to = \"dbt_valid_to\"\n";
    project.write("sources/t.toml", format!("{ONE_SOURCE}{history}"));
    project.write("old/t.parquet", std::fs::read(repository().join("tests/fixtures/dbt/snapshot.parquet")).unwrap());
    project.write("in/2025-06-01.csv", "id,name,amount\n1,Acme Ltd,10\n3,Cyan,31\n").run("apply --at 2025-06-01");
    project.write("in/2025-06-02.csv", "id,name,amount\n1,Acme plc,10\n2,Borealis,20\n").run("run --at 2025-06-02");
    assert_eq!(
        project.rows(VERSIONS),
        [
            "1|Acme Ltd|2025-02-01|2025-06-02|false",
            "1|Acme plc|2025-06-02|9999-12-31|false",
            "1|Acme|2025-01-01|2025-02-01|false",
            "2|Borealis|2025-01-01|2025-03-01|false",
            "2|Borealis|2025-03-01|2025-06-02|true",
            "2|Borealis|2025-06-02|9999-12-31|false",
            "3|Cyan|2025-01-01|2025-02-01|false",
            "3|Cyan|2025-02-01|2025-03-01|true",
            "3|Cyan|2025-03-01|2025-06-02|false",
            "3|Cyan|2025-06-02|9999-12-31|true",
        ]
    );
    assert_eq!(project.rows("select count(_history_dbt_scd_id) as n from bronze.t"), ["5"]);
    project.run("query --format csv select*from`silver`.t").omits("dbt_");
    project.run("verify");
}

#[test]
fn gold_gets_the_imported_past_and_the_import_happens_once() {
    let project = with_history("1,a,1,2025-01-01,2025-02-01\n1,b,1,2025-02-01,2999-12-31\n");
    project.run("apply --at 2025-06-01");
    let dimension = "select Name, cast(Sys_ValidTo as date) as t from gold.dim";
    assert_eq!(project.rows(dimension), ["a|2025-02-01", "b|9999-12-31"]);
    project.write("old/t.csv", format!("{HEADER}1,z,1,2025-01-01,\n")).run("run").says("nothing is new");

    std::fs::remove_dir_all(project.path("lake/Files")).unwrap();
    project.edit("sources/t.toml", "decimal(9,2)", "decimal(12,2)").run("apply --allow-destructive");
    assert_eq!(project.rows(dimension), ["a|2025-02-01", "b|9999-12-31"]);
    project.edit("sources/t.toml", HISTORY, "").run("apply --allow-destructive");
    assert_eq!(project.rows(VERSIONS), [""; 0]);
}

#[test]
fn a_flagged_version_is_a_delete() {
    let project = with_history("");
    project.edit("sources/t.toml", "[history]", "[history]\nis_deleted = \"gone\"");
    let versions = "1,a,1,2025-01-01,2025-02-01,False\n1,a,1,2025-02-01,,True\n";
    project.write("old/t.csv", HEADER.replace('\n', ",gone\n") + versions).run("apply");
    assert_eq!(project.rows(VERSIONS), ["1|a|2025-01-01|2025-02-01|false", "1|a|2025-02-01|9999-12-31|true"]);
}

#[test]
fn a_history_that_cannot_be_trusted_waits_for_a_person() {
    let project = with_history("1,a,1,2025-01-01,2025-02-01\n1,b,x,2025-02-01,\n2,c,1,2025-01-01,\n");
    project.edit("sources/t.toml", "old/", "olt/").exits(1, "apply").says("no file matches olt/*.csv");
    project.edit("sources/t.toml", "olt/", "old/").exits(1, "apply").says("would read as a delete");
    project.edit("old/t.csv", ",x,", ",1,").edit("old/t.csv", "Sys_ValidTo", "until");
    project.exits(1, "run").says("lacks the column `Sys_ValidTo`");
    project.edit("old/t.csv", "until", "Sys_ValidTo").run("run");
    assert_eq!(project.rows(VERSIONS).len(), 3);
}

#[test]
fn loads_in_any_order_around_an_import_equal_a_rebuild() {
    for seed in 0..6 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut versions = String::new();
        for id in 1..6 {
            let mut day = random.random_range(1..8);
            while day < 14 {
                let (end, name) = (day + random.random_range(0..6), random.random_range(0..3));
                let until = if end > 12 { String::new() } else { format!("2025-01-{end:02} 06:00") };
                versions += &format!("{id},{name},1,2025-01-{day:02} 06:00,{until}\n");
                day = end + random.random_range(0..4) / 2;
            }
        }
        let project = with_history(&versions);
        if seed % 2 == 1 {
            project.edit("sources/t.toml", "\"full\"", "\"changes\"");
        }
        project.run("apply --at 2025-01-15");
        let mut days = [5, 11, 16, 18, 20];
        days.shuffle(&mut random);
        for day in days {
            let rows = (1..7).map(|id| match random.random_range(0..4) {
                3 => String::new(),
                name => format!("{id},{name},1\n"),
            });
            project.write(
                &format!("in/2025-01-{day:02}.csv"),
                format!("id,name,amount\n9,9,9\n{}", rows.collect::<String>()),
            );
            project.run("run");
        }
        project.run("verify");
    }
}
