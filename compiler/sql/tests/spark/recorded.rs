//! Answers recorded from Spark, in `tests/recorded/*.jsonl`. `MEDAL_SQL_CASES` names another file to run instead.
//!
//! A case holds a query and either its columns and rows or the class of Spark's error. One that is marked `refused`
//! must be refused here, although Spark answers it. One marked `differs` must give another answer, as the manual says.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{ENGINE_FAILED, Rows, on_a_large_stack, run};

/// Rows are a multiset, and doubles agree to twelve digits.
fn comparable(mut rows: Rows, types: &[String]) -> Rows {
    for (cell, kind) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(types)) {
        if kind == "double" || kind == "float" {
            *cell = cell.take().map(|text| format!("{:.11e}", text.parse::<f64>().unwrap()));
        }
    }
    rows.sort();
    rows
}

async fn judge(case: Value) -> Result<(), String> {
    let sql = case["sql"].as_str().unwrap();
    let (types, rows) = match run(sql).await {
        Err(error) if error.contains(ENGINE_FAILED) => return Err(format!("refused: {error}")),
        Err(_) if case["error"].is_string() || case["refused"] == true => return Ok(()),
        Err(error) => return Err(format!("refused: {error}")),
        Ok((_, rows)) if case["error"].is_string() => {
            return Err(format!("wrong: Spark fails with {}, got {rows:?}", case["error"]));
        }
        Ok(_) if case["refused"] == true => return Err("wrong: it is no longer refused".into()),
        Ok(answer) => answer,
    };
    let columns = case["columns"].as_array().unwrap();
    let wanted: Vec<_> = columns.iter().map(|column| column["type"].as_str().unwrap().to_owned()).collect();
    // An interval is shown as its text, so only `typeof`, below, tells its type.
    let agrees = |(shown, wanted): (&String, &String)| shown.replace('`', "") == *wanted || wanted.contains("interval");
    if types.len() != wanted.len() || !types.iter().zip(&wanted).all(agrees) {
        return Err(format!("wrong: the types are {types:?}, and Spark's {wanted:?}"));
    }
    let (got, spark) =
        (comparable(rows, &types), comparable(serde_json::from_value(case["rows"].clone()).unwrap(), &types));
    if got != spark {
        let cells = got.iter().zip(&spark).flat_map(|(got, spark)| got.iter().zip(spark).enumerate());
        let differing: Vec<_> = cells.filter(|(_, (got, spark))| got != spark).take(5).collect();
        return Err(format!(
            "wrong: {} rows and Spark's {}; (column, (ours, Spark's)): {differing:?}",
            got.len(),
            spark.len()
        ));
    }
    // The same query must also stand as a subquery.
    let names: Vec<_> = columns.iter().map(|column| format!("typeof({})", column["name"].as_str().unwrap())).collect();
    match run(&format!("select {} from ({}\n) as q limit 1", names.join(", "), sql.trim_end_matches(';'))).await {
        Ok((_, rows)) if rows.iter().all(|row| row.iter().flatten().eq(&wanted)) && rows.len() == got.len().min(1) => {
            Ok(())
        }
        other => Err(format!("wrong: as a subquery it gives {other:?}")),
    }
}

/// The cases of a file that may be compressed.
fn cases(file: &Path) -> Vec<Value> {
    let text = if file.extension().is_some_and(|extension| extension == "gz") {
        String::from_utf8(Command::new("gzip").arg("-dc").arg(file).output().unwrap().stdout).unwrap()
    } else {
        std::fs::read_to_string(file).unwrap()
    };
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Requires that no answer is wrong, and that at least this share match.
async fn check(cases: Vec<Value>, share: f64) {
    let (total, mut faults, mut wrong) = (cases.len(), 0, 0);
    for case in cases {
        let verdict = match tokio::spawn(judge(case.clone())).await {
            Err(panic) => Err(format!("wrong: {panic}")),
            Ok(Err(fault)) if case["differs"] == true && fault.starts_with("wrong") => Ok(()),
            Ok(Ok(())) if case["differs"] == true => Err("wrong: it no longer differs".into()),
            Ok(verdict) => verdict,
        };
        if let Err(fault) = verdict {
            println!("{} {fault}", case["id"]);
            (faults, wrong) = (faults + 1, wrong + usize::from(fault.starts_with("wrong")));
        }
    }
    println!("of {total}: {} match, {} refused, {wrong} wrong", total - faults, faults - wrong);
    assert!(total > 0 && wrong == 0 && (total - faults) as f64 >= share * total as f64);
}

#[test]
fn answers_are_sparks() {
    let own = || {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded");
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
    };
    let files: Vec<PathBuf> = std::env::var_os("MEDAL_SQL_CASES").map_or_else(own, |file| vec![file.into()]);
    on_a_large_stack(move || check(files.iter().flat_map(|file| cases(file)).collect(), 1.0));
}

/// A sample of Apache Spark's own test suite, which is public data and is kept outside the repository.
#[test]
fn sparks_own_tests_pass() {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/spark-tests/cases.jsonl.gz");
    let file = std::env::var_os("MEDAL_SPARK_TESTS").map_or_else(beside, PathBuf::from);
    if !file.exists() {
        return eprintln!("skipped: {} is absent; MEDAL_SPARK_TESTS names another place", file.display());
    }
    on_a_large_stack(move || check(cases(&file), 0.98));
}
