//! Answers recorded from Spark, in `tests/recorded/*.jsonl`. `MEDAL_SQL_CASES` names another file to run instead.
//!
//! A case holds a query and either its columns and rows or the class of Spark's error. One that is marked `refused`
//! must be refused here, although Spark answers it. One marked `differs` must give another answer, as the manual says.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Rows, run};

/// Rows are a multiset, and doubles agree to twelve digits.
fn comparable(mut rows: Rows, types: &[String]) -> Rows {
    for (cell, _) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(types)).filter(|(_, kind)| *kind == "double") {
        *cell = cell.take().map(|text| format!("{:.11e}", text.parse::<f64>().unwrap()));
    }
    rows.sort();
    rows
}

async fn judge(case: Value) -> Result<(), String> {
    let sql = case["sql"].as_str().unwrap();
    let (types, rows) = match run(sql).await {
        Err(error) if error.contains("Internal error") => return Err(format!("refused: {error}")),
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
    if types != wanted {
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
        Ok((_, rows)) if rows.iter().all(|row| row.iter().flatten().eq(&types)) && rows.len() == got.len().min(1) => {
            Ok(())
        }
        other => Err(format!("wrong: as a subquery it gives {other:?}")),
    }
}

async fn check(files: Vec<PathBuf>) {
    let (mut total, mut faults) = (0, Vec::new());
    for line in files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect::<String>().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        total += 1;
        let verdict = match tokio::spawn(judge(case.clone())).await {
            Err(panic) => Err(format!("wrong: {panic}")),
            Ok(Err(fault)) if case["differs"] == true && fault.starts_with("wrong") => Ok(()),
            Ok(Ok(())) if case["differs"] == true => Err("wrong: it no longer differs".into()),
            Ok(verdict) => verdict,
        };
        faults.extend(
            verdict.err().map(|fault| format!("{} {}\n    {fault}", case["id"], case["sql"].as_str().unwrap())),
        );
    }
    let wrong = faults.iter().filter(|fault| fault.contains("\n    wrong")).count();
    println!("of {total}: {} match, {} refused, {wrong} wrong", total - faults.len(), faults.len() - wrong);
    assert!(total > 0 && faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn answers_are_sparks() {
    let own = || {
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    check(std::env::var_os("MEDAL_SQL_CASES").map_or_else(|| own().collect(), |file| vec![file.into()])).await;
}
