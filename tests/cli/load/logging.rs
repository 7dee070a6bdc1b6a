//! `-v` and `MEDAL_LOG`.

use crate::harness::{Outcome, Project};

#[test]
fn the_log_goes_to_standard_error_and_only_when_it_is_asked_for() {
    let project = Project::one_source();
    project.write("in/2026-01-01.csv", "id,name,amount\n1,ann,10\n");
    let told = project.run("apply -v");
    told.says("step ends table=silver.t").says("committed").omits("DEBUG");
    assert!(!told.stdout.contains("INFO"));
    project.run("run").omits("INFO");
    project.run("run -vv").says("holding the lock");

    let with = |level| Outcome::of(project.command().arg("run").env("MEDAL_LOG", level));
    let everything = with("trace");
    assert!(everything.says("DEBUG").stderr.lines().all(|line| line.contains(" medal")), "{}", everything.stderr);
    assert_eq!(with("").omits("INFO").code, 0);
    assert_eq!(with("loud").says("MEDAL_LOG").says("info or debug").code, 2);
}
