//! `medal diff` and `medal rollback`.

use super::{all_rows, files_in, land, loaded, people};
use crate::harness::Project;

#[test]
fn diff_pairs_rows_by_key_between_any_two_runs() {
    let project = loaded(3);
    let outcome = project.run("diff gold.factOwed --from 1 --to 2 --format csv");
    let rows =
        "_change_type,Id,Amount\nupdate_preimage,1,1.00\nupdate_postimage,1,2.00\ndelete,11,1.00\ninsert,12,1.00\n";
    assert_eq!(outcome.says("by Id: 1 added, 1 changed, 1 deleted").stdout, rows);
    project.run("diff GOLD.factowed --from 3 --to 0").says("0 added, 0 changed, 4 deleted");
    project.run("diff silver.people --from 2").says("by id, Sys_ValidFrom: 4 added, 3 changed, 0 deleted");
    project.run("diff bronze.people --from 2").says("4 added, 0 changed");
    project.run("rebuild silver.people+");
    assert_eq!(project.run("diff gold.dimPerson --from 3").says("0 added, 0 changed, 0 deleted").stdout, "");

    project.edit("gold/factOwed.toml", "\"decimal(9,2)\"", "\"decimal(12,2)\"").run("apply --allow-destructive");
    project.run("diff gold.factOwed --from 2").says("1 added, 0 changed, 1 deleted").says("not compared: Amount");
    project.exits(1, "diff gold.factOwed --from 9").says("the latest is 5");
    project.exits(1, "diff gold.nothing --from 1").says("no table gold.nothing");
    project.exits(2, "diff factOwed --from 1").says("gold.dimCustomer");
}

#[test]
fn rollback_gives_the_lake_that_would_have_been_without_the_deployment() {
    let project = loaded(1);
    project.exits(1, "rollback").says("only its first deployment");
    project.edit("gold/dimPerson.toml", "email, team from", "email, upper(team) as team from");
    std::fs::remove_file(project.path("gold/factOwed.toml")).unwrap();
    land(&project, 2).run("apply --allow-destructive");
    land(&project, 3).run("run");
    let shouted = project.rows("select * from gold.dimPerson");
    project.exits(1, "rollback 3").says("runs 2");
    project.run("rollback --dry-run").says("Nothing was published");
    assert_eq!(project.rows("select * from gold.dimPerson"), shouted);

    project.run("rollback").says("Undoing run 2: back to the plan of run 1");
    assert_eq!(all_rows(&project), all_rows(&loaded(3)));
    project.run("verify");
    project.exits(1, "diff gold.factOwed --from 1").says("dropped since run 1");
    project.run("rollback").says("Undoing run 4");
    assert_eq!(project.rows("select * from gold.dimPerson"), shouted);
}

fn with_no_raw_or_landing_file(project: &Project) {
    project.run("apply --at 2026-01-05");
    project.run("maintain").says("aged out 1 raw file");
    std::fs::remove_dir_all(project.path("in")).unwrap();
}

#[test]
fn rollback_restores_what_a_cast_lost_though_the_raw_file_is_gone() {
    let project = Project::one_source();
    with_no_raw_or_landing_file(project.write("in/2026-01-01.csv", "id,name,amount\n1,007,1\n"));
    project.edit("sources/t.toml", "name = \"string\"", "name = \"int\"");
    project.write("in/2026-01-02.csv", "id,name,amount\n1,008,1\n").run("apply --allow-destructive");
    assert_eq!(project.rows("select name from silver.t"), ["7", "8"]);
    project.run("rollback");
    assert_eq!(project.rows("select name from silver.t"), ["007", "008"]);
}

#[test]
fn a_dropped_source_can_return_until_maintenance_clears_it() {
    let project = people();
    with_no_raw_or_landing_file(land(&project, 1));
    let rows = all_rows(&project);
    ["sources", "gold"].iter().for_each(|folder| std::fs::remove_dir_all(project.path(folder)).unwrap());
    project.write("sources/t.toml", crate::harness::ONE_SOURCE).run("apply --allow-destructive");
    assert!(!project.path("lake/Tables/bronze/people/_delta_log").exists());
    project.run("maintain");
    project.run("rollback");
    assert_eq!(all_rows(&project), rows);

    project.run("rollback");
    project.run("maintain --retain 0s");
    assert_eq!(files_in(&project.path("lake/Tables/bronze/people")).len(), 0);
    land(&project, 1).run("rollback");
    project.run("run");
    assert_eq!(project.rows("select * from silver.people"), rows[2]);
}
