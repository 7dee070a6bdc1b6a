use serde_json::{Map, Value};

use crate::harness::{Project, public_data};

#[test]
fn the_message_names_the_setting_that_mends_the_file() {
    let project = Project::one_source();
    project.write("in/2026-01-01.csv", b"Export\r\n\r\nID;Name;Amount\r\n1;Zo\xeb;1.234,50\r\n2;b;2,00\r\n");
    project.exits(1, "apply").says("2026-01-01.csv").says("line 4").says("`encoding`");
    project.edit("sources/t.toml", "[source]", "[source]\nencoding = \"windows-1252\"");
    project.exits(1, "apply --allow-destructive").says("amount: \"1.234,50\"").says("decimal = \",\"");
    project.edit("sources/t.toml", "[source]", "[source]\ndecimal = \",\"").run("apply --allow-destructive");
    assert_eq!(project.rows("select id, name, amount from silver.t"), ["1|Zoë|1234.50", "2|b|2.00"]);
}

#[test]
fn a_file_that_stops_inside_a_row_deletes_nothing() {
    let project = Project::one_source();
    project.write("in/2026-01-01.csv", "id,name,amount\n1,a,1\n2,b,2\n3,c,3\n4,d,4\n");
    project.write("in/2026-01-02.csv", "id,name,amount\n1,a,1\n2,b,2\n3,").run("apply");
    assert_eq!(project.rows("select count(*) as n from silver.t where not sys_isdeleted"), ["4"]);
    assert_eq!(project.rows("select _raw from quarantine.t"), ["3,"]);
}

#[test]
fn reordered_json_makes_no_version() {
    let project = Project::one_source();
    project.edit("sources/t.toml", "*.csv", "*.json");
    project.edit(
        "sources/t.toml",
        "name = \"string\"",
        "tags = \"map<string,int>\"\nlines = \"array<struct<n:int,m:int>>\"",
    );
    project
        .write("in/2026-01-01.json", r#"[{"id":1,"tags":{"a":1,"b":2},"lines":[{"n":1,"m":2}],"more":{"x":1,"y":2}}]"#);
    project
        .write("in/2026-01-02.json", r#"[{"more":{"y":2,"x":1},"lines":[{"m":2,"n":1}],"tags":{"b":2,"a":1},"id":1}]"#);
    project.run("apply");
    project
        .write("in/2026-01-03.json", r#"[{"id":1,"tags":{"a":1,"b":3},"lines":[{"n":1,"m":2}],"more":{"x":1,"y":2}}]"#);
    project.run("run");
    let versions = project.rows("select sys_timestamp, tags['b'] as b, lines[0].m as m, more from silver.t");
    assert_eq!(versions, [r#"20260101000000|2|2|{"x":1,"y":2}"#, r#"20260103000000|3|2|{"x":1,"y":2}"#]);
}

#[test]
fn a_debezium_truncate_deletes_what_came_before_it() {
    let project = Project::one_source();
    project.edit("sources/t.toml", "*.csv\"\nload = \"full\"", "*.jsonl\"\nload = \"changes\"\nformat = \"debezium\"");
    let event = |op: &str, second: u64, after: &str| {
        let time = 1_767_225_600_000 + second * 1_000;
        format!(r#"{{"op":"{op}","after":{after},"source":{{"ts_ms":{time},"lsn":{second}}}}}"#)
    };
    let events = [event("c", 1, r#"{"id":1,"amount":"MDk="}"#), event("t", 2, "null"), event("c", 3, r#"{"id":2}"#)];
    project.write("in/2026-01-02.jsonl", events.join("\n")).run("apply");
    let rows = project.rows("select id, amount, sys_isdeleted from silver.t where sys_isactive");
    assert_eq!(rows, ["1|123.45|true", "2|NULL|false"]);
}

#[test]
fn csv_spectrum_reaches_silver_as_its_json_says() {
    let Some(folder) = public_data("csv-spectrum") else { return };
    let (project, mut wanted) = (Project::empty(), Vec::new());
    project.copy_in(&folder.join("csvs"), "in");
    for file in std::fs::read_dir(folder.join("json")).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        // The JSON of this one does not describe its CSV.
        if name != "location_coordinates" {
            let rows: Vec<Map<String, Value>> = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
            let columns = rows[0].keys().map(|column| format!("{column} = \"string\"\n")).collect::<Vec<_>>().concat();
            let source = format!("[source]\nfiles = \"in/{name}.csv\"\nload = \"append\"\n[bronze.columns]\n{columns}");
            project.write(&format!("sources/{name}.toml"), source);
            wanted.push((name, rows));
        }
    }
    project.run("apply");
    assert_eq!(wanted.len(), 11);
    for (name, rows) in wanted {
        let columns = rows[0].keys().cloned().collect::<Vec<_>>().join(", ");
        let cell = |value: &Value| value.as_str().filter(|text| !text.is_empty()).unwrap_or("NULL").to_owned();
        let mut rows: Vec<_> = rows.iter().map(|row| row.values().map(cell).collect::<Vec<_>>().join("|")).collect();
        rows.sort();
        assert_eq!(project.rows(&format!("select {columns} from silver.{name}")), rows, "{name}");
    }
}

#[test]
fn json_that_leaves_nulls_out_has_every_declared_column() {
    let project = Project::one_source();
    project.edit("sources/t.toml", "*.csv\"\nload = \"full\"", "*.jsonl\"\nload = \"changes\"");
    project.write("in/2026-01-01.jsonl", r#"{"id":1,"name":"a","amount":5}"#).run("apply");
    project.write("in/2026-01-02.jsonl", r#"{"id":1,"name":"a"}"#).run("run").says("amount");
    assert_eq!(project.rows("select id, amount from silver.t where sys_isactive"), ["1|NULL"]);
}

#[test]
fn a_delete_needs_only_its_key() {
    let project = Project::one_source();
    project.edit("sources/t.toml", "*.csv\"\nload = \"full\"", "*\"\nload = \"changes\"");
    project.edit("sources/t.toml", "name = \"string\"", "name = \"string not null\"\nop = \"string\"");
    let rules =
        "deleted_when = \"op = 'D'\"\n[[expect]]\nname = \"priced\"\ncheck = \"1 / amount > 0\"\naction = \"fail\"";
    project.edit("sources/t.toml", "key = [\"id\"]", &format!("key = [\"id\"]\n{rules}"));
    project.write("in/2026-01-01.csv", "id,name,amount,op\n1,a,1,I\n2,b,2,I\n3,c,3,I\n4,d,4,I\n");
    project.write("in/2026-01-02.csv", "id,name,amount,op\n1,,0,D\n4,,4,X\n5,e,5,I\n");
    project.write("in/2026-01-03.jsonl", r#"{"id":2,"op":"D"}"#).run("apply");
    let deleted = "select id, name from silver.t where sys_isdeleted";
    assert_eq!(project.rows(deleted), ["1|a", "2|b"]);
    assert_eq!(project.rows("select _raw from quarantine.t"), ["4,,4,X"]);

    project.edit("sources/t.toml", "op = 'D'", "op in ('D', 'X')").run("apply --allow-destructive");
    assert_eq!(project.rows(deleted), ["1|a", "2|b", "4|d"]);
    project.run("verify");
    project.write("in/2026-01-04.jsonl", r#"{"id":3,"op":"U"}"#).exits(1, "run").says("lacks the column `name`");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_fails_the_run_and_holds_no_file() {
    use std::io::Write;
    use std::sync::Arc;

    use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
    use datafusion::parquet::arrow::ArrowWriter;

    let project = Project::one_source();
    project.edit("sources/t.toml", "*.csv", "*").run("apply");
    let columns: [(&str, ArrayRef); 2] =
        [("id", Arc::new(Int32Array::from(vec![1]))), ("name", Arc::new(StringArray::from(vec!["x".repeat(2 << 20)])))];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut writer = ArrowWriter::try_new(&mut packed, rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
    packed.flush().unwrap();
    project.write("in/2026-01-01.parquet.gz", packed.finish().unwrap());

    // No file may grow past 1 MiB, so the unpacked copy cannot be made.
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "trap '' XFSZ; ulimit -f 1024 && exec \"$0\" run", env!("CARGO_BIN_EXE_medal")]);
    let outcome = crate::harness::Outcome::of(command.current_dir(project.path("")).env_remove("MEDAL_LAKE"));
    assert_eq!(outcome.says("2026-01-01.parquet.gz").code, 1);
    project.run("run");
    assert_eq!(project.rows("select id from silver.t"), ["1"]);
}

#[test]
fn a_table_kept_by_hand_is_read_as_a_source_is() {
    let project = Project::empty();
    let schema = "[schema]\nid = \"int\"\nday = \"date\"\nrate = \"decimal(9,2)\"";
    project.write(
        "gold/r.toml",
        format!("kind = \"fact\"\n{schema}\n[mapping]\nfile = \"r.csv\"\n[write]\nkey = [\"id\"]"),
    );
    project.write("gold/r.csv", "id,day,rate\n1,2026-03-25,1\n2,46106,1\n");
    project.exits(1, "validate").says("gold/r.csv:3").says("day: \"46106\" is not a valid date");
    project.write("gold/r.csv", "Rates\r\nID;Day;Rate\r\n1;25.03.2026;1.234,5\r\n2;01.04.2026;\r\n").run("apply");
    assert_eq!(project.rows("select id, day, rate from gold.r"), ["1|2026-03-25|1234.50", "2|2026-04-01|NULL"]);
}
