//! Every type that a manifest accepts, as other programs read it.

use std::fs::File;

use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use serde_json::{Value, json};

use super::{files_in, loaded};
use crate::harness::{Outcome, Project, python, repository};

const LOCAL: &str = "timestamp_ntz'2026-03-29 02:30:00.000001'";

fn fact(columns: &[(&str, &str)]) -> String {
    let (mut schema, mut values) = (String::new(), String::new());
    for (place, (data_type, value)) in columns.iter().enumerate() {
        schema += &format!("c{place} = '{data_type}'\n");
        values += &format!(", cast({value} as {data_type}) as c{place}");
    }
    format!(
        "kind = 'fact'\nwrite.key = ['id']\nmapping.sql = \"select 1 as id{values}\"\n[schema]\nid = 'int'\n{schema}"
    )
}

/// By reader.
fn read_outside(project: &Project, table: &str) -> Option<serde_json::Map<String, Value>> {
    let mut python = python()?;
    python.arg(repository().join("tests/read_every_type.py")).arg(project.path(&format!("lake/Tables/{table}")));
    let outcome = Outcome::of(&mut python);
    assert_eq!(outcome.code, 0, "{table}: {}", outcome.stderr);
    Some(serde_json::from_str(&outcome.stdout).unwrap())
}

fn protocols(project: &Project, table: &str) -> Vec<Value> {
    let commits = files_in(&project.path(&format!("lake/Tables/{table}/_delta_log")));
    let commits = commits.iter().filter(|file| file.extension().is_some_and(|extension| extension == "json"));
    let log: String = commits.map(|file| std::fs::read_to_string(file).unwrap()).collect();
    log.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get("protocol").cloned()).collect()
}

#[test]
fn outside_readers_get_the_value_of_every_type() {
    let (local, nines) = ("2026-03-29 02:30:00.000001", "9".repeat(38));
    let cases = [
        ("boolean", "true".to_owned(), json!(true)),
        ("tinyint", "-128".into(), json!(-128)),
        ("smallint", "32767".into(), json!(32767)),
        ("int", "-2147483648".into(), json!(i32::MIN)),
        ("bigint", "9223372036854775807".into(), json!(i64::MAX)),
        ("float", "0.5".into(), json!(0.5)),
        ("double", "0.1".into(), json!(0.1)),
        ("decimal(1,0)", "-9".into(), json!("-9")),
        ("decimal(9,9)", "0.123456789".into(), json!("0.123456789")),
        ("decimal(18,2)", "-9999999999999999.99".into(), json!("-9999999999999999.99")),
        ("decimal(38,0)", nines.clone(), json!(nines)),
        ("string", "repeat('é😀', 30)".into(), json!("é😀".repeat(30))),
        ("varchar(3)", "'abc'".into(), json!("abc")),
        ("binary", "unhex('00FF')".into(), json!(r"b'\x00\xff'")),
        ("date", "'0001-01-01'".into(), json!("0001-01-01")),
        ("timestamp", "'1582-10-10 01:02:03.000004'".into(), json!("1582-10-10 01:02:03.000004+00:00")),
        ("timestamp", "'9999-12-31'".into(), json!("9999-12-31 00:00:00+00:00")),
        ("timestamp_ntz", LOCAL.into(), json!(local)),
        ("array<int>", "array(1, null)".into(), json!([1, null])),
        ("array<array<timestamp_ntz>>", format!("array(array({LOCAL}))"), json!([[local]])),
        ("map<string,decimal(5,1)>", "map('a', 1.5)".into(), json!([["a", "1.5"]])),
        ("map<array<int>,date>", "map(array(1), null)".into(), json!([[[1], null]])),
        ("struct<`a b`:int,t:timestamp_ntz>", format!("struct(1, {LOCAL})"), json!({ "a b": 1, "t": local })),
        ("variant", "parse_json('[1]')".into(), json!({ "__variant": "[1]" })),
    ];
    let project = Project::empty();
    let columns: Vec<_> = cases.iter().map(|(data_type, value, _)| (*data_type, value.as_str())).collect();
    project.write("gold/every.toml", fact(&columns)).run("apply");
    project.run("verify");
    for (reader, rows) in read_outside(&project, "gold/every").into_iter().flatten() {
        for (place, (data_type, _, expected)) in cases.iter().enumerate() {
            assert_eq!(&rows[0][format!("c{place}")], expected, "{data_type} in {reader}");
        }
    }
}

#[test]
fn a_local_timestamp_at_any_depth_brings_its_feature_and_keeps_the_others() {
    let project = Project::empty();
    let types = ["timestamp_ntz", "array<timestamp_ntz>", "map<timestamp_ntz,int>", "map<int,struct<t:timestamp_ntz>>"];
    for (place, data_type) in types.into_iter().enumerate() {
        project.write(&format!("gold/t{place}.toml"), fact(&[(data_type, "null")]));
    }
    let feed = "[properties]\n'delta.enableChangeDataFeed' = true\n";
    project.write("gold/fed.toml", fact(&[("timestamp", "null")]) + feed).run("apply");
    let with = |features: &[&str]| json!({ "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["timestampNtz"], "writerFeatures": features });
    let plain = with(&["appendOnly", "invariants", "timestampNtz"]);
    for place in 0..types.len() {
        assert_eq!(protocols(&project, &format!("gold/t{place}")), std::slice::from_ref(&plain));
    }

    project.write("gold/t0.toml", fact(&[("string", "null")]) + feed);
    project.write("gold/fed.toml", fact(&[("timestamp_ntz", "null")]) + feed).run("apply");
    assert_eq!(
        protocols(&project, "gold/t0"),
        [plain, with(&["appendOnly", "changeDataFeed", "invariants", "timestampNtz"])]
    );
    let all = ["appendOnly", "changeDataFeed", "checkConstraints", "generatedColumns", "invariants", "timestampNtz"];
    assert_eq!(protocols(&project, "gold/fed"), [json!({ "minReaderVersion": 1, "minWriterVersion": 4 }), with(&all)]);
    project.run("maintain --retain 0s");
    project.run("verify");
}

#[test]
fn a_type_that_delta_cannot_describe_is_refused() {
    let (project, nested) =
        (Project::empty(), |depth| format!("{}int{}", "struct<a:".repeat(depth), ">".repeat(depth)));
    let declare = |data_type: &str| {
        project.write(
            "gold/t.toml",
            fact(&[("int", "null")])
                .replace("c0 = 'int'", &format!("c0 = '{data_type}'"))
                .replace("cast(null as int)", "null"),
        )
    };
    declare("array<struct<a:int,A:int>>").exits(1, "validate").says("two fields named `A`");
    declare(&nested(41)).exits(1, "validate").says("nested too deeply");
    declare(&nested(40)).run("apply");
    assert_eq!(project.rows("select id from gold.t"), ["1"]);
}

/// Made by `tests/fixtures/make_without_feature`.
fn without_feature() -> Project {
    let (project, folder) = (Project::empty(), repository().join("tests/fixtures/without-feature"));
    project.copy_in(&folder, "");
    project.copy_in(&folder.join("lake"), "lake");
    project
}

#[test]
fn tables_that_were_written_without_the_feature_heal_in_any_run() {
    for words in ["run", "maintain --retain 0s", "run --select silver.visits"] {
        let project = without_feature();
        assert_eq!(project.rows("select Times from gold.factVisits"), ["[2026-01-01 10:00:00]"]);
        project.run(words);
        for table in ["bronze/visits", "silver/visits", "gold/factVisits"] {
            assert_eq!(
                protocols(&project, table).last().unwrap()["readerFeatures"],
                json!(["timestampNtz"]),
                "{words}"
            );
        }
        for (_, rows) in read_outside(&project, "gold/factVisits").into_iter().flatten() {
            assert_eq!(rows, json!([{ "Id": 1, "Times": ["2026-01-01 10:00:00"] }]));
        }
    }
}

#[test]
fn a_table_that_was_written_without_the_feature_can_be_retyped_and_compared() {
    let project = without_feature();
    project.write("in/2026-01-02.csv", "id,seen\n1,2026-01-02 11:00:00\n");
    project.edit("sources/visits.toml", "timestamp_ntz", "string").edit(
        "gold/factVisits.toml",
        "timestamp_ntz",
        "string",
    );
    project.run("apply --allow-destructive");
    assert_eq!(project.rows("select seen from silver.visits"), ["2026-01-01 10:00:00", "2026-01-02 11:00:00"]);
    project.run("diff silver.visits --from 2").says("1 added, 1 changed");
    project.run("verify");
}

/// Spark compares the version as text, and rebases dates in a file of any before 3.0.0, and INT96 before 3.1.0.
#[test]
fn every_file_tells_spark_that_its_dates_need_no_rebasing() {
    let project = loaded(3);
    let files = files_in(&project.path("lake/Tables"));
    let files: Vec<_> = files.iter().filter(|file| file.extension().is_some_and(|end| end == "parquet")).collect();
    assert!(files.len() > 10);
    for file in files {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(file).unwrap()).unwrap();
        let keys = footer.file_metadata().key_value_metadata().cloned().unwrap_or_default();
        let version = keys.iter().find(|pair| pair.key == "org.apache.spark.version");
        assert!(version.and_then(|pair| pair.value.as_deref()) >= Some("3.1.0"), "{}", file.display());
        assert!(keys.iter().all(|pair| !pair.key.starts_with("org.apache.spark.legacy")));
    }
}
