//! `medal erase`. Each test searches every file of the lake afterwards.

use super::{SECRET, all_rows, assert_nowhere, extract, files_holding, files_in, land, loaded, people};
use crate::harness::Project;

#[test]
fn it_reaches_every_file_keeps_the_totals_and_holds_for_later_arrivals() {
    let project = people();
    project.edit("gold/dimPerson.toml", "[write]", "[properties]\n\"delta.enableChangeDataFeed\" = true\n\n[write]");
    land(&project, 1).run("apply");
    (2..=11).for_each(|day| drop(land(&project, day).run("run")));
    // In quarantine by key and without one, in a held file, in an unreadable one, and in a file without the person.
    let faulty = format!("2,{SECRET},,red,{SECRET}\n2,{SECRET}\n3,cas,,blue,much\n");
    project.write("in/2026-01-12.csv", extract(12) + &faulty).run("run");
    project.write("in/2026-01-13.csv", format!("id,name,amount\n2,{SECRET},{SECRET}\n"));
    project.write("in/2026-01-14.csv", format!("id,name\n2,\"{SECRET}\n"));
    project.write("in/2025-12-31.csv", "id,name\n1,ann\n").exits(1, "run");
    let holders = files_holding(&project.path("lake"), SECRET);
    for part in [
        "Files/",
        "bronze/",
        "quarantine/",
        "silver/",
        "_change_data/",
        ".checkpoint.",
        "journal/",
        "medal/runs/",
        "medal/arrivals/",
    ] {
        assert!(holders.iter().any(|file| file.to_str().unwrap().contains(part)), "nothing in {part} to erase");
    }
    let (before, totals) = (all_rows(&project), "select count(*) as n, sum(amount) as s from silver.people");
    let sums = project.rows(totals);
    project.run("erase people --key 2 --dry-run").says("would erase name, email in 14 records");
    assert_eq!(all_rows(&project), before);

    std::fs::remove_file(project.path("in/2026-01-01.csv")).unwrap();
    let outcome = project.run("erase people --key 002 77");
    outcome.says("  in/2026-01-02.csv").says("may hold it:\n  in/2026-01-14.csv").says("no record has key 2 of");
    outcome.omits("  in/2026-01-01.csv").omits("  in/2025-12-31.csv").omits(SECRET);
    assert_nowhere(&project, SECRET);
    assert_eq!(project.rows(totals), sums);
    assert_eq!(project.rows("select distinct name, email from silver.people where id = 2"), ["|NULL"]);
    assert_eq!(project.rows("select _raw from quarantine.people where _raw is not null"), ["3,cas,,blue,much"]);
    assert_eq!(files_in(&project.path("lake/Files")).len(), 1);

    project.run("arrivals reject in/2026-01-13.csv in/2026-01-14.csv");
    project
        .write("in/2026-01-15.csv", extract(15) + &faulty + &format!("77,{SECRET},,red,1\n"))
        .run("run")
        .omits(SECRET);
    assert_eq!(project.rows("select Id, Amount from gold.factOwed where Id in (2, 77)"), ["2|20.00", "77|1.00"]);
    project.edit("sources/people.toml", "decimal(9,2)", "decimal(12,2)").run("apply --allow-destructive");
    project.run("rollback");
    assert_nowhere(&project, SECRET);
    project.run("verify");
}

#[test]
fn with_rows_the_key_itself_goes() {
    let project = people();
    let with_number = |day| extract(day).replace("\n2,", "\n918273645,");
    project.write("in/2026-01-01.csv", with_number(1)).write("in/2026-01-02.csv", with_number(2)).run("apply");
    project.run("erase people --key 918273645 --rows").says("Erased 2 records").omits("918273645");
    project.write("in/2026-01-03.csv", with_number(3)).run("run");
    assert_nowhere(&project, SECRET);
    assert_nowhere(&project, "918273645");
    assert_eq!(project.rows("select Id from gold.factOwed"), ["1", "13", "3"]);
    project.run("verify");
}

const VISITS: &str = r#"
[source]
files = "in/{yyyy-MM-dd}.csv"
load = "changes"

[bronze.columns]
email = { type = "string not null", pii = true }
site = "int"
phone = { type = "string", pii = true }
visits = "int"

[silver]
key = ["email", "site"]

[[expect]]
name = "can be reached"
check = "phone is not null"
action = "drop"
"#;

#[test]
fn a_personal_key_becomes_a_pseudonym_in_hidden_columns_too() {
    let project = Project::empty();
    let hashed = "kind = \"fact\"\n[schema]\nVisitor = \"string not null\"\nVisits = \"int\"\n[write]\nkey = [\"Visitor\"]\n[mapping]\n\
        sql = \"select sha2(concat_ws('~', email, site), 256) as Visitor, visits from silver.visits where sys_isactive\"\n";
    let visits = |count: u8| format!("email,site,phone,visits\nann,1,555,1\n{SECRET},1,{SECRET},{count}\n");
    project.write("sources/visits.toml", VISITS).write("gold/factVisits.toml", hashed);
    project.write("in/2026-01-01.csv", visits(2)).run("apply");
    project.exits(1, &format!("erase visits --key {SECRET}")).says("email, site: give one value for each");
    project.exits(1, &format!("erase visits --key {SECRET} one")).says("value 2 of --key is not a valid int");
    project.run(&format!("erase visits --key {SECRET} 1"));
    project.write("in/2026-01-02.csv", visits(5)).run("run");
    assert_nowhere(&project, SECRET);
    assert_eq!(project.rows("select Visits from gold.factVisits"), ["1", "5"]);

    // With only bronze to go by, the blank phone number breaks no expectation, and the key is still known.
    std::fs::remove_dir_all(project.path("in")).unwrap();
    project.run("verify");
    project.run(&format!("erase visits --key {SECRET} 1 --rows")).says("Erased 2 records");
    assert_eq!(project.rows("select Visits from gold.factVisits"), ["1"]);
}

#[test]
fn events_are_erased_by_a_column() {
    let project = Project::empty();
    let events = VISITS.replace("changes", "append").replace("[silver]\nkey = [\"email\", \"site\"]", "");
    project.write("sources/visits.toml", events);
    project
        .write(
            "in/2026-01-01.csv",
            format!("email,site,phone,visits\nann,1,555,1\n{SECRET},1,{SECRET},2\n{SECRET},1,,3\n"),
        )
        .run("apply");
    project.exits(1, "erase visits --key x").says("--column");
    project.exits(1, "erase visits --key x --column mail").says("no column `mail`");
    project.exits(1, "erase visitors --key x").says("its sources are visits");
    project.run(&format!("erase visits --column EMAIL --key {SECRET}"));
    assert_nowhere(&project, SECRET);
    assert_eq!(project.rows("select visits, phone from silver.visits"), ["1|555", "2|NULL"]);
}

#[test]
fn it_reaches_a_table_that_no_longer_reads_the_source() {
    let project = loaded(1);
    project.write("gold/dimPerson.toml", super::DIM_PERSON.split("[mapping]").next().unwrap().to_owned()
        + "[mapping]\nsql = \"select 1 as Id, 'a' as Email, 'red' as Team\"\n[write]\nkey = [\"Id\"]\nscd_columns = [\"Team\"]\n");
    project.run("apply --allow-destructive");
    project.run("erase people --key 2");
    assert_nowhere(&project, SECRET);
}

#[test]
fn an_erasure_that_a_mapping_cannot_take_changes_nothing() {
    let project = people();
    project.edit("gold/dimPerson.toml", "type = \"string\", pii", "type = \"string not null\", pii");
    project.write("in/2026-01-01.csv", format!("id,name,email\n2,{SECRET},{SECRET}\n")).run("apply");
    let files = files_in(&project.path("lake"));
    project.exits(1, "erase people --key 2").says("coalesce").says("nothing is erased");
    assert_eq!(files_in(&project.path("lake")), files);

    let plain = Project::one_source();
    plain.run("apply");
    plain.exits(1, "erase t --key 1").says("no `pii` column").says("--rows");
}
