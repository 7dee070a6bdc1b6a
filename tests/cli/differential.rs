//! Gold's rows against a second engine's. The generator and the oracle are in `tests/differential`.
#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

use std::collections::BTreeMap;

use crate::harness::{Outcome, python, repository};
use crate::laws::seeds;

/// `None` without a Python that has DuckDB.
fn run(script: &str, arguments: &[String]) -> Option<String> {
    let mut command = python()?;
    command.arg("-B").arg(repository().join("tests/differential").join(script)).arg(env!("CARGO_BIN_EXE_medal"));
    let outcome = Outcome::of(command.args(arguments));
    assert_eq!(outcome.code, 0, "{}{}", outcome.stdout, outcome.stderr);
    Some(outcome.stdout)
}

#[test]
fn random_projects_have_the_rows_that_duckdb_gives() {
    // Not every eight projects take every way. These take each more than once.
    let seeds = seeds(32..40);
    let Some(said) = run("random_projects.py", &[seeds.start.to_string(), seeds.end.to_string()]) else { return };
    let counts: BTreeMap<String, u64> = serde_json::from_str(said.lines().last().unwrap()).unwrap();
    let shortcuts = ["by key", "totals", "totals over a join", "tails", "time", "repair by key", "deletion vectors"];
    let ways = ["full", "by period", "full, for new moments", "waited"].into_iter().chain(shortcuts);
    for way in ways {
        assert!(counts.contains_key(way), "no table was refreshed as `{way}`: {counts:?}");
    }
}

#[test]
fn the_known_faults_of_datafusion_reach_no_table() {
    if let Some(said) = run("engine_faults.py", &[]) {
        assert!(said.contains("cases pass"), "{said}");
    }
}

#[test]
fn everyday_mappings_are_refreshed_in_part_to_the_rows_that_duckdb_gives() {
    for keys in [&[][..], &["--guids", "--only", "billed_so_far", "without_receipt", "overdue"]] {
        let Some(mut command) = python() else { return };
        command.arg("-B").arg(repository().join("bench/shapes.py")).args(["--medal", env!("CARGO_BIN_EXE_medal")]);
        let outcome = Outcome::of(command.args(["--check", "--scale", "0.004"]).args(keys));
        outcome.says("mappings agree");
    }
}
