use std::fs::{self, File};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use super::copy_of;
use crate::harness::{ONE_SOURCE, Project};

/// `medal run --continuous`, which ends with the test however that ends.
pub struct Continuous<'a> {
    project: &'a Project,
    process: Child,
}

impl<'a> Continuous<'a> {
    pub fn start(project: &'a Project) -> Self {
        fs::create_dir_all(project.path("tmp")).unwrap();
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(project.path(name)).unwrap());
        let mut command = project.command();
        command.args(["run", "--continuous", "--interval=100ms", "--log-format=json"]);
        let process = command.env("TMPDIR", project.path("tmp")).stdout(stdout).stderr(stderr).spawn().unwrap();
        Self { project, process }
    }

    /// The summary of each batch that was recorded.
    fn runs(&self) -> Vec<Value> {
        let lines = fs::read_to_string(self.project.path("stdout")).unwrap();
        lines.lines().map_while(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The times of the runs in which a table had this status.
    fn times(&self, table: &str, status: &str) -> Vec<DateTime<Utc>> {
        let is_wanted = |step: &Value| step["table"] == table && step["status"] == status;
        let runs = self.runs().into_iter().filter(|run| run["steps"].as_array().unwrap().iter().any(is_wanted));
        runs.map(|run| run["at"].as_str().unwrap().parse().unwrap()).collect()
    }

    fn await_steps(&self, table: &str, status: &str, count: usize) {
        eventually(|| self.times(table, status).len() >= count);
    }

    pub fn stop(mut self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Continuous<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to hold");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// The sources `t`, from `in/`, and `u`, from `other/`, each with a gold table.
fn two_branches() -> Project {
    let project = Project::one_source();
    project.write("sources/u.toml", ONE_SOURCE.replace("in/{yyyy-MM-dd}*", "other/*"));
    project.write("gold/t_ids.toml", copy_of("t")).write("gold/u_ids.toml", copy_of("u"));
    project.run("apply");
    project
}

/// Under another name first, so that no batch sees half of it.
fn deliver(project: &Project, path: &str, ids: std::ops::Range<u32>) {
    let rows: Vec<_> = ids.map(|id| format!("{id},a,1\n")).collect();
    project.write(&format!("{path}.part"), format!("id,name,amount\n{}", rows.concat()));
    fs::rename(project.path(&format!("{path}.part")), project.path(path)).unwrap();
}

#[test]
fn it_picks_up_a_deployment_and_leaves_unrelated_tables_alone() {
    let project = two_branches();
    let running = Continuous::start(&project);
    deliver(&project, "in/2026-01-01.csv", 0..1);
    running.await_steps("gold.t_ids", "done", 1);
    project.write("gold/later.toml", copy_of("t")).run("apply --lock-timeout 2m");
    deliver(&project, "in/2026-01-02.csv", 0..2);
    running.await_steps("gold.later", "done", 1);
    assert_eq!(project.rows("select id from gold.later"), ["0", "1"]);
    assert!(running.times("gold.u_ids", "done").is_empty());
    running.stop("INT");
}

#[test]
fn a_failing_source_rests_ever_longer_while_the_others_go_on() {
    let project = two_branches();
    // Two undated full extracts have no order, which fails the source.
    deliver(&project, "other/a.csv", 0..1);
    deliver(&project, "other/b.csv", 0..2);
    let running = Continuous::start(&project);
    deliver(&project, "in/2026-01-01.csv", 7..8);
    running.await_steps("gold.t_ids", "done", 1);
    running.await_steps("silver.u", "failed", 4);
    let tries = running.times("silver.u", "failed");
    // The rest is 4 seconds by now, and a run's time may be a second ahead of the clock.
    assert!(tries[3] - tries[2] >= TimeDelta::seconds(3), "{tries:?}");
    fs::remove_file(project.path("other/a.csv")).unwrap();
    running.await_steps("gold.u_ids", "done", 1);
    assert_eq!(project.rows("select id from gold.t_ids union all select id from gold.u_ids"), ["0", "1", "7"]);
}

#[test]
fn a_hold_is_told_once_and_idle_batches_are_not_recorded() {
    let project = two_branches();
    project.write("in/2026-01-01.csv", "id,name,amount\n1,\"a");
    let running = Continuous::start(&project);
    eventually(|| !running.runs().is_empty());
    std::thread::sleep(Duration::from_secs(2));
    deliver(&project, "other/a.csv", 0..1);
    running.await_steps("gold.u_ids", "done", 1);
    assert_eq!(running.runs().len(), 2, "{:?}", running.runs());
    assert_eq!(running.runs()[0]["held"][0]["path"], "in/2026-01-01.csv");
}

#[test]
fn a_signal_during_a_batch_leaves_a_whole_lake_and_no_scratch_files() {
    let project = two_branches();
    deliver(&project, "in/2026-01-01.csv", 0..50_000);
    let running = Continuous::start(&project);
    eventually(|| fs::read_to_string(project.path("stderr")).unwrap().contains("bronze.t"));
    running.stop("TERM");
    assert_eq!(fs::read_dir(project.path("tmp")).unwrap().count(), 0);
    let counts = "select (select count(*) from bronze.t) as bronze, (select count(*) from gold.t_ids) as gold";
    assert!(matches!(project.rows(counts)[0].as_str(), "0|0" | "50000|50000"));
    project.run("run");
    assert_eq!(project.rows(counts), ["50000|50000"]);
}
