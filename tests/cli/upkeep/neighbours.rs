//! Other Delta writers at work on medal's tables.

use super::crashes::{Command, Trial, block_on};
use super::faults::{Fault, Faults, Operation};
use super::{SECRET, all_rows, files_holding, files_in, land, loaded};
use crate::harness::{Outcome, Project, python, repository};

const REWRITTEN: [&str; 6] =
    ["bronze/people", "silver/people", "gold/dimPerson", "gold/factOwed", "medal/arrivals", "medal/runs"];

fn script(project: &Project, name: &str, arguments: &[String]) {
    let mut python = python().unwrap();
    python.arg(repository().join("tests").join(name)).args(arguments).current_dir(project.path(""));
    let outcome = Outcome::of(&mut python);
    assert_eq!(outcome.code, 0, "{}{}", outcome.stdout, outcome.stderr);
}

fn other_writer(project: &Project, action: &str, tables: &[&str]) {
    let folders = tables.iter().map(|table| format!("lake/Tables/{table}"));
    script(project, "other_writer.py", &[action.to_owned()].into_iter().chain(folders).collect::<Vec<_>>());
}

fn add_feature(project: &Project, table: &str, feature: &str) {
    let log = format!("lake/Tables/{table}/_delta_log");
    let protocol = format!(r#"{{"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["{feature}"]}}"#);
    let version = files_in(&project.path(&log)).len();
    project.write(&format!("{log}/{version:020}.json"), format!("{{\"protocol\": {protocol}}}\n"));
}

/// The first write of a command, its commit, and the first write after that. The trial has done the command.
async fn moments(project: &Project, command: &Command) -> ([Operation; 3], Trial) {
    let (undisturbed, recorder) = (Trial::of(project), Faults::new(None));
    assert!(undisturbed.attempt(command, &recorder).await.unwrap());
    let writes: Vec<_> = recorder.seen().into_iter().filter(Operation::writes).collect();
    let commit = writes.iter().position(Operation::commits).unwrap();
    ([0, commit, commit + 1].map(|place| writes[place].clone()), undisturbed)
}

async fn disturbed(
    trial: &Trial,
    command: &Command,
    at: &Operation,
    meanwhile: impl FnOnce(),
) -> medal_runtime::Result<bool> {
    let faults = Faults::new(Some((at.clone(), Fault::Pause)));
    let other = async {
        faults.until_struck().await;
        meanwhile();
        faults.wake();
    };
    tokio::join!(trial.attempt(command, &faults), other).0
}

#[test]
fn a_commit_by_another_writer_at_any_moment_of_a_run_repeats_no_row() {
    let Some(_) = python() else { return };
    let project = loaded(2);
    land(&project, 3);
    block_on(async {
        let ([start, commit, publishing], undisturbed) = moments(&project, &Command::Run).await;
        let (tables, everything) = (all_rows(&undisturbed.copy), undisturbed.rows().await);
        for (moment, fault, action, touched) in [
            (&start, Fault::Pause, "optimize", &REWRITTEN[..]),
            (&publishing, Fault::Pause, "optimize", &REWRITTEN),
            (&commit, Fault::Crash, "optimize", &REWRITTEN),
            (&start, Fault::Pause, "delete", &REWRITTEN[..4]),
        ] {
            println!("{action} at {moment:?}, {fault:?}");
            let trial = Trial::of(&project);
            let write = || other_writer(&trial.copy, action, touched);
            if fault == Fault::Pause {
                assert!(disturbed(&trial, &Command::Run, moment, write).await.unwrap());
                script(&trial.copy, "read_with_deltalake.py", &[env!("CARGO_BIN_EXE_medal").to_owned()]);
            } else {
                trial.attempt(&Command::Run, &Faults::new(Some((moment.clone(), fault)))).await.unwrap_err();
                write();
            }
            assert_eq!(all_rows(&trial.copy), tables);
            trial.succeed(&Command::Run).await;
            assert_eq!(trial.rows().await, everything);
        }
    });
}

#[test]
fn the_change_feed_stays_exact_across_another_writer_s_optimize() {
    let Some(_) = python() else { return };
    let project = super::people();
    project.edit("sources/people.toml", "[silver]", "[properties]\n\"delta.enableChangeDataFeed\" = true\n[silver]");
    land(&project, 1).run("apply");
    land(&project, 2);
    block_on(async {
        let (([_, commit, _], _), trial) = (moments(&project, &Command::Run).await, Trial::of(&project));
        let optimize = || other_writer(&trial.copy, "optimize", &["silver/people"]);
        assert!(disturbed(&trial, &Command::Run, &commit, optimize).await.unwrap());
        script(&trial.copy, "describe_with_deltalake.py", &["lake/Tables/silver/people".into(), "1".into()]);
    });
}

#[test]
fn a_run_that_cannot_follow_another_writer_commits_nothing() {
    let Some(_) = python() else { return };
    let project = loaded(2);
    land(&project, 3);
    block_on(async {
        for (command, action) in [(Command::Erase, "optimize"), (Command::Run, "vacuum")] {
            let (([start, ..], _), trial) = (moments(&project, &command).await, Trial::of(&project));
            let write = || other_writer(&trial.copy, action, &["bronze/people"]);
            assert!(!disturbed(&trial, &command, &start, write).await.unwrap_or(false));
            assert_eq!(all_rows(&trial.copy)[2..], all_rows(&project)[2..]);
            trial.succeed(&command).await;
            trial.copy.run("verify");
            assert_eq!(files_holding(&trial.copy.path("lake"), SECRET).is_empty(), action == "optimize");
        }
    });
}

#[test]
fn int96_timestamps_keep_their_dates() {
    let Some(_) = python() else { return };
    let project = loaded(2);
    let rows = all_rows(&project);
    assert!(rows[2].iter().any(|row| row.contains("9999-12-31")));
    other_writer(&project, "int96", &REWRITTEN);
    assert_eq!(all_rows(&project), rows);
    assert_eq!(project.rows("select id from silver.people where sys_validto > '9000-01-01' and id < 3"), ["1", "2"]);
    land(&project, 3).run("run");
    assert_eq!(all_rows(&project), all_rows(&loaded(3)));
    project.run("verify");
}

#[test]
fn a_table_with_an_unknown_feature_is_not_written_to() {
    let project = loaded(1);
    add_feature(&project, "gold/factOwed", "rowTracking");
    add_feature(&project, "gold/dimPerson", "checkConstraints");
    let files = files_in(&project.path("lake"));
    for words in ["run", "rebuild gold.factOwed", "maintain --retain 0s", "erase people --key 2"] {
        project.exits(1, words).says("gold.factOwed needs Delta features").says("rowTracking");
        assert_eq!(files_in(&project.path("lake")), files, "{words}");
    }
    land(&project, 2).run("run --select +gold.dimPerson");
    std::fs::remove_dir_all(project.path("lake/Tables/gold/factOwed")).unwrap();
    project.run("run");
    assert_eq!(all_rows(&project), all_rows(&loaded(2)));
}

#[test]
fn a_feature_that_is_added_after_the_commit_stops_publishing_until_the_table_is_deleted() {
    let project = loaded(1);
    land(&project, 2);
    block_on(async {
        let ([start, _, publishing], undisturbed) = moments(&project, &Command::Run).await;
        for (moment, is_committed) in [(start, false), (publishing, true)] {
            let trial = Trial::of(&project);
            let upgrade = || add_feature(&trial.copy, "gold/factOwed", "fromTheFuture");
            let refusal = disturbed(&trial, &Command::Run, &moment, upgrade).await.unwrap_err().to_string();
            assert!(refusal.contains("fromTheFuture") && refusal.contains("is committed") == is_committed, "{refusal}");
            assert_eq!(files_in(&trial.copy.path("lake/Tables/gold/factOwed/_delta_log")).len(), 2);
            std::fs::remove_dir_all(trial.copy.path("lake/Tables/gold/factOwed")).unwrap();
            trial.succeed(&Command::Run).await;
            assert_eq!(trial.rows().await, undisturbed.rows().await);
        }
    });
}
