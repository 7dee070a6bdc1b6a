//! The real binary: killed, interrupted, out of space, and two at once.
#![cfg(unix)]

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rand::prelude::*;

use super::{SECRET, all_rows, assert_nowhere, files_in, land, loaded, people};
use crate::harness::{Outcome, Project, skip};

fn start(project: &Project, words: &str) -> Child {
    project.command().args(words.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}

fn copy_of(project: &Project) -> Project {
    let copy = Project::empty();
    copy.copy_in(&project.path(""), "");
    if project.path("lake").exists() {
        copy.copy_in(&project.path("lake"), "lake");
    }
    copy
}

/// Enough for a run to be caught while it is at work.
fn land_many(project: &Project) {
    let rows: String = (100..60_000).map(|id| format!("{id},name {id},{id}@example.com,red,1\n")).collect();
    project.write("in/2026-01-02.csv", super::extract(2) + &rows);
}

/// Returns once the run has written to the lake, and so holds the lock.
fn start_and_await_a_step(project: &Project) -> Child {
    let mut child = start(project, "run");
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "staged bronze.people\n");
    child
}

/// `MEDAL_KILLS` sets how often each command is killed.
#[test]
fn kill_9_at_random_moments() {
    let kills = std::env::var("MEDAL_KILLS").map_or(4, |kills| kills.parse().unwrap());
    let (mut random, fresh, running) = (StdRng::seed_from_u64(9), people(), loaded(2));
    land(&fresh, 1);
    let upkeep = ["rebuild silver.people+", "maintain --retain 0s", "erase people --key 2"];
    let commands =
        [(&fresh, "apply"), (land(&running, 3), "run")].into_iter().chain(upkeep.map(|words| (&running, words)));
    for (project, words) in commands {
        let (undisturbed, started) = (copy_of(project), Instant::now());
        undisturbed.run(words);
        let (mut span, expected, mut killed) = (started.elapsed(), all_rows(&undisturbed), 0);
        while killed < kills {
            let (copy, delay) = (copy_of(project), span.mul_f64(random.random()));
            let mut child = start(&copy, words);
            std::thread::sleep(delay);
            child.kill().unwrap();
            if child.wait().unwrap().code().is_some() {
                span = span.mul_f64(0.9);
                continue;
            }
            killed += 1;
            copy.run(words);
            assert_eq!(all_rows(&copy), expected, "`{words}` was killed after {delay:?}");
            if words.starts_with("erase") {
                assert_nowhere(&copy, SECRET);
            }
        }
    }
}

#[test]
fn a_signal_stops_a_run_and_leaves_nothing_behind() {
    for name in ["INT", "TERM"] {
        let project = loaded(1);
        let (rows, files) = (all_rows(&project), files_in(&project.path("lake")));
        land_many(&project);
        let child = start_and_await_a_step(&project);
        signal(&child, name);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("stopped by a signal"));
        assert_eq!(all_rows(&project), rows);
        // A file that was being written at that instant is left to `maintain`.
        let left = files_in(&project.path("lake")).len() - files.len();
        assert!(left <= 2, "{left} files are left");
        assert_eq!(files_in(&project.path("lake/Tables/bronze")).len(), 2);
    }
}

#[test]
fn a_second_run_names_the_holder_or_waits_and_a_dead_holder_frees_the_lake() {
    let project = loaded(1);
    land_many(&project);
    let mut holder = start_and_await_a_step(&project);
    signal(&holder, "STOP");
    let (refused, status) = (project.medal(&["run"]), project.medal(&["status"]));
    let waiting = start(&project, "maintain --lock-timeout 5m");
    let timed_out = project.medal(&["run", "--lock-timeout", "300ms"]);
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert_eq!((refused.code, status.code, timed_out.code), (1, 0, 1));
    refused.says(&format!("process {}", holder.id())).says("--lock-timeout");
    assert!(waiting.wait_with_output().unwrap().status.success());
    assert_eq!(files_in(&project.path("lake/Files")).len(), 1, "the dead run's raw file is not cleared");
}

#[test]
fn of_several_runs_at_once_one_loads_each_file() {
    let project = loaded(1);
    land(land(&project, 2), 3);
    let runs = [(); 4].map(|()| start(&project, "run --lock-timeout 5m"));
    assert!(runs.into_iter().all(|run| run.wait_with_output().unwrap().status.success()));
    assert_eq!(project.rows("select run from medal.arrivals"), ["1", "2", "2"]);
    assert_eq!(all_rows(&project), all_rows(&loaded(3)));
}

/// Runs medal on a copy of the lake in a file system with room for `pages` more, and takes back what it leaves.
fn with_little_room(project: &Project, pages: u64, words: &str) -> Outcome {
    let script = r#"mount -t tmpfs tmpfs disk && cp -r lake/. disk &&
        mount -o "remount,size=$(( $(df -Pk disk | awk 'NR == 2 { print $3 }') + $1 * 4 ))k" disk || exit 99
        "$0" $2 --lake disk; code=$?; rm -r lake; cp -r disk lake; exit $code"#;
    std::fs::create_dir_all(project.path("disk")).unwrap();
    let mut command = Command::new("unshare");
    command.args(["-rm", "sh", "-c", script, env!("CARGO_BIN_EXE_medal"), &pages.to_string(), words]);
    Outcome::of(command.current_dir(project.path("")).env("NO_COLOR", "1"))
}

#[test]
fn a_full_disk_fails_a_run_clearly_and_the_next_one_finishes() {
    let can_mount = Command::new("unshare").args(["-rm", "mount", "-t", "tmpfs", "tmpfs", "/tmp"]).output();
    if !can_mount.is_ok_and(|output| output.status.success()) {
        return skip("`unshare` cannot mount a small file system here");
    }
    let project = loaded(1);
    land(&project, 2);
    let undisturbed = copy_of(&project);
    undisturbed.run("run");
    let expected = all_rows(&undisturbed);
    for pages in 0.. {
        let copy = copy_of(&project);
        let outcome = with_little_room(&copy, pages, "run");
        if outcome.code == 0 {
            assert_eq!(all_rows(&copy), expected);
            println!("the disk was full at {pages} points");
            return assert!(pages > 5);
        }
        assert_eq!(outcome.says("No space left on device").code, 1);
        copy.run("run");
        assert_eq!(all_rows(&copy), expected, "with room for {pages} pages");
    }
}

#[test]
fn every_file_and_folder_is_synced_before_the_next_depends_on_it() {
    if Command::new("strace").args(["-o", "/dev/null", "true"]).status().map_or(true, |status| !status.success()) {
        return skip("`strace` does not run here");
    }
    let project = loaded(1);
    let before = files_in(&land(&project, 2).path("lake"));
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-qq", "-o", "trace", "-e", "trace=fsync,link,linkat,rename,renameat,renameat2"]);
    assert_eq!(Outcome::of(strace.args([env!("CARGO_BIN_EXE_medal"), "run"]).current_dir(project.path(""))).code, 0);
    let calls: Vec<String> =
        BufReader::new(File::open(project.path("trace")).unwrap()).lines().map(Result::unwrap).collect();
    let named = |path: &str| calls.iter().position(|call| call.contains(&format!("{path}\""))).unwrap();
    let is_synced = |calls: &[String], path: &str| {
        calls.iter().any(|call| call.contains("fsync(") && call.contains(&format!("<{path}>")))
    };
    let commit = named("journal/00000000000000000002.json");
    let written: Vec<_> = files_in(&project.path("lake")).into_iter().filter(|file| !before.contains(file)).collect();
    assert!(written.len() > 10);
    for file in written {
        let (path, folder) = (file.to_str().unwrap(), file.parent().unwrap().to_str().unwrap());
        let (at, is_data) = (named(path), !path.ends_with(".json"));
        assert!(is_synced(&calls[..at], calls[at].split('"').nth(1).unwrap()), "{path} is named before it is synced");
        assert!(if is_data { at < commit } else { at >= commit }, "{path} is on the wrong side of the commit");
        assert!(is_synced(&calls[at..if is_data { commit } else { calls.len() }], folder), "{folder} is not synced");
    }
}
