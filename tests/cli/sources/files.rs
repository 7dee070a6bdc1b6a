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
