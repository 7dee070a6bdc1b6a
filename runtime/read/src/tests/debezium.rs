use medal_plan::Format;
use serde_json::json;

use super::*;

pub fn feed(columns: &str) -> Source {
    let mut source = source(columns);
    source.reading.format = Some(Format::Debezium);
    source
}

pub fn event(op: &str, row: Value) -> Value {
    let (before, after) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
    json!({"before": before, "after": after, "op": op, "ts_ms": 9, "source": {"ts_ms": 1_000, "lsn": 7}})
}

fn read_events(source: &Source, events: &[Value]) -> Outcome {
    let mut outcome = read(source, "events", itertools::join(events, "\n"));
    for row in &mut outcome.rows {
        *row = row
            .replace(r#"_changed_at="1970-01-01T00:00:01Z" "#, "")
            .replace(r#" _position="00000000000000000007""#, "");
    }
    outcome
}

#[test]
fn each_operation_gives_its_row() {
    let events = [
        event("r", json!({"id": 1, "name": ""})),
        Value::Null,
        json!({"schema": null, "payload": null}),
        event("d", json!({"id": 1, "name": null, "n": "junk"})),
        event("t", Value::Null),
        event("d", Value::Null),
        event("c", json!({"id": 2})),
        json!({"id": 3}),
    ];
    let outcome = read_events(&feed("*id int not null; name string not null; n int"), &events);
    assert_eq!(outcome.rows, [r#"_op="r" id=1 name="""#, r#"_op="d" id=1"#, r#"_op="t""#]);
    let reasons = outcome.reasons();
    assert!(reasons[0].contains("delete carries no key (id)") && reasons[0].contains("REPLICA IDENTITY"));
    assert!(reasons[1].contains("name is null") && reasons[2].contains("no `op`"));
}

#[test]
fn every_form_of_the_placeholder_is_listed() {
    let text = "__debezium_unavailable_value";
    let row = json!({"id": 1, "Body": text, "bytes": "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==", "tags": [text],
                     "ints": text.as_bytes(), "hstore": json!({text: text}).to_string(), "near": format!("{text}!")});
    let outcome = read_events(&feed("*id int; body string not null; ints array<int>"), &[event("u", row)]);
    let listed = r#"_unavailable="[\"body\",\"bytes\",\"tags\",\"ints\",\"hstore\"]""#;
    assert_eq!(outcome.rows, [format!(r#"_op="u" {listed} id=1 near="{text}!""#)]);
}

#[test]
fn the_envelope_tells_how_values_are_encoded() {
    let decimal = json!({"field": "v", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}});
    let named = |name: &str| json!({"field": "v", "name": format!("io.debezium.{name}")});
    for (declared, field, value, expected) in [
        ("v decimal(9,3)", decimal.clone(), json!("MDk="), "123.450"),
        ("", decimal, json!("+w=="), r#""-0.05""#),
        ("v double", named("data.VariableScaleDecimal"), json!({"scale": 1, "value": "Dw=="}), "1.5"),
        ("", named("time.Date"), json!(-1), r#""1969-12-31""#),
        ("v timestamp", named("time.Timestamp"), json!(1), r#""1970-01-01T00:00:00.001Z""#),
        ("v timestamp", named("time.MicroTimestamp"), json!(-1), r#""1969-12-31T23:59:59.999999Z""#),
        ("v timestamp", named("time.NanoTimestamp"), json!(1_999), r#""1970-01-01T00:00:00.000001Z""#),
        (
            "v timestamp",
            named("time.MicroTimestamp"),
            json!(9_223_372_036_825_200_000_i64),
            r#""9999-12-31T00:00:00Z""#,
        ),
        ("v timestamp", named("time.ZonedTimestamp"), json!("2026-01-01T01:00:00+01:00"), r#""2026-01-01T00:00:00Z""#),
        ("v string", named("time.MicroTime"), json!(3_600_500_000_i64), r#""01:00:00.500""#),
        (
            "v array<date>",
            json!({"field": "v", "type": "array", "items": named("time.Date")}),
            json!([1]),
            r#"["1970-01-02"]"#,
        ),
    ] {
        let schema = json!({"fields": [{"field": "after", "fields": [field]}]});
        let wrapped = json!({"schema": schema, "payload": event("c", json!({"v": value}))});
        assert_eq!(read_events(&feed(declared), &[wrapped]).rows, [format!(r#"_op="c" v={expected}"#)]);
    }
}

#[test]
fn without_an_envelope_the_declared_type_does() {
    let time = r#""2026-01-01T00:00:00Z""#;
    for (declared, value, expected) in [
        ("v decimal(9,2)", json!("MDk="), "123.45"),
        ("v decimal(9,2)", json!("1234"), "1234.00"),
        ("v decimal(9,2)", json!(1.5), "1.50"),
        ("v date", json!(20_454), r#""2026-01-01""#),
        ("v timestamp", json!(1_767_225_600_000_i64), time),
        ("v timestamp", json!(1_767_225_600_000_000_i64), time),
        ("v timestamp", json!(1_767_225_600_000_000_000_i64), time),
        ("v timestamp", json!(253_402_214_400_000_i64), r#""9999-12-31T00:00:00Z""#),
        ("v binary", json!("AAE="), r#""AAE=""#),
    ] {
        assert_eq!(
            read_events(&feed(declared), &[event("c", json!({"v": value}))]).rows,
            [format!(r#"_op="c" v={expected}"#)]
        );
    }
    assert!(
        read_events(&feed("v timestamp"), &[event("c", json!({"v": 86_400_000}))]).reasons()[0].contains("`format`")
    );
}

#[test]
fn positions_sort_in_log_order() {
    let lsn = |number: u8| format!("00000027:000001d0:{number:04x}");
    let sql_server = |commit, change: Option<u8>, serial: Option<u8>| json!({"commit_lsn": lsn(commit), "change_lsn": change.map(lsn), "event_serial_no": serial});
    let mysql = |file: &str, pos: u32, row: u32| json!({"file": format!("bin.{file}"), "pos": pos, "row": row});
    for sources in [
        vec![json!({"lsn": 9}), json!({"lsn": 10})],
        vec![mysql("999999", 9, 9), mysql("999999", 9, 10), mysql("999999", 10, 0), mysql("1000000", 4, 0)],
        vec![
            sql_server(9, None, None),
            sql_server(9, Some(8), Some(2)),
            sql_server(9, Some(8), Some(10)),
            sql_server(10, Some(1), Some(1)),
        ],
    ] {
        let events = sources.into_iter().map(|mut source| {
            source["ts_ms"] = 0.into();
            json!({"op": "u", "after": {}, "source": source})
        });
        let rows = read(&feed(""), "events", itertools::join(events, "\n")).rows;
        assert!(rows.len() > 1 && rows.is_sorted_by(|earlier, later| earlier < later), "{rows:?}");
    }
}

#[test]
fn real_events_read_alike_with_and_without_the_envelope() {
    let Some(folder) = shared_data("debezium") else { return };
    let read = |name: &str| {
        let bytes = std::fs::read(folder.join(format!("debezium-{name}.txt"))).unwrap();
        read(&feed("*id int; name string; description string; weight double"), "events", bytes)
    };
    assert_eq!(read("data-schema-include"), read("data-schema-exclude"));
    for name in ["data-schema-include", "postgres-data-schema-include", "postgres-data-schema-exclude"] {
        let ops = read(name).rows.into_iter().map(|row| row.split_once("_op=\"").unwrap().1[..1].to_owned());
        assert_eq!(ops.collect::<String>(), "rrrrrrrrruuccuud");
    }
    assert!(matches!(read("postgres-data-replica-identity").reasons()[..], [only] if only.contains("carries no key")));
}

/// What one column's values, each in an event of its own, are read as. A quarantined one is left out.
fn column(declared: &str, field: Option<Value>, values: &[Value]) -> Vec<String> {
    let event = |value: &Value| match &field {
        Some(field) => {
            json!({"schema": {"fields": [{"field": "after", "fields": [field]}]}, "payload": event("c", json!({"v": value}))})
        }
        None => event("c", json!({"v": value})),
    };
    let rows = read_events(&feed(declared), &values.iter().map(event).collect::<Vec<_>>()).rows;
    rows.iter().map(|row| row.trim_start_matches(r#"_op="c" v="#).replace('"', "").replace("T00:00:00Z", "")).collect()
}

fn named(name: &str) -> Option<Value> {
    Some(json!({"field": "v", "name": format!("io.debezium.time.{name}")}))
}

#[test]
fn infinite_times_are_the_last_and_the_first_day() {
    for (declared, name, values) in [
        ("v timestamp", "ZonedTimestamp", json!(["infinity", "-infinity"])),
        ("v timestamp", "Timestamp", json!([9_223_372_036_825_200_i64, -9_223_372_036_832_400_i64])),
        ("v timestamp", "MicroTimestamp", json!([9_223_372_036_825_200_000_i64, -9_223_372_036_832_400_000_i64])),
        ("v timestamp", "NanoTimestamp", json!([i64::MAX, i64::MIN])),
        ("v timestamp", "IsoTimestamp", json!(["+294247-01-10T04:00:25.2Z", "-290308-12-21T19:59:27.6Z"])),
        ("v date", "Date", json!([-2_147_472_692_i64, -2_147_472_691_i64])),
        ("v date", "Date", json!([-622_191_234, -625_821_272])),
        ("v date", "IsoDate", json!(["-5877611-06-21Z", "-5877611-06-22Z"])),
    ] {
        for field in [named(name), None] {
            assert_eq!(column(declared, field, values.as_array().unwrap()), ["9999-12-31", "0001-01-01"], "{values}");
        }
    }
}

#[test]
fn iso_strings_have_no_zone_and_a_time_may_pass_a_day() {
    for field in [named("IsoDate"), None] {
        assert_eq!(column("v date", field, &[json!("2026-03-25Z")]), ["2026-03-25"]);
    }
    assert_eq!(column("v string", named("IsoTime"), &[json!("10:30:00Z")]), ["10:30:00"]);
    let times = [86_400_000_000_i64, 3_020_399_000_000, -1_500_000].map(Value::from);
    assert_eq!(column("v string", named("MicroTime"), &times), ["24:00:00", "838:59:59", "-00:00:01.500"]);

    let mut source = feed("v timestamp");
    source.reading.timezone = Some("Europe/Amsterdam".into());
    let schema = json!({"fields": [{"field": "after", "fields": [named("IsoTimestamp")]}]});
    let wrapped = json!({"schema": schema, "payload": event("c", json!({"v": "2026-01-01T01:00:00Z"}))});
    assert_eq!(read_events(&source, &[wrapped]).rows, [r#"_op="c" v="2026-01-01T00:00:00Z""#]);
}

#[test]
fn a_whole_column_settles_its_unit() {
    let (in_2026, in_2999, in_1970, in_1975) = (1_774_396_800_i64, 32_503_593_600, 2_678_400, 157_766_400);
    let times =
        |counts: &[i64]| column("v timestamp", None, &counts.iter().copied().map(Value::from).collect::<Vec<_>>());
    for unit in [1_000, 1_000_000] {
        let counts = [in_2999, in_1970, in_1975, in_2026].map(|seconds| seconds * unit);
        assert_eq!(times(&counts), ["2999-12-31", "1970-02-01", "1975-01-01", "2026-03-25"]);
    }
    assert!(times(&[in_2999 * 1_000]).is_empty(), "alone, it is as likely to be 1971");
    assert_eq!(times(&[in_2026 * 1_000, in_2026 * 1_000_000]), ["2026-03-25"], "the unit changed");
}

#[test]
fn a_whole_column_settles_base64_and_hexadecimal() {
    let texts = |declared, field, texts: &[&str]| {
        column(declared, field, &texts.iter().map(|text| json!(text)).collect::<Vec<_>>())
    };
    assert_eq!(texts("v decimal(9,2)", None, &["1234", "MDk="]), ["-26588.24", "123.45"]);
    assert_eq!(texts("v decimal(9,2)", None, &["1234", "0.50", "Infinity"]), ["1234.00", "0.50"]);
    for field in [None, Some(json!({"field": "v", "type": "string"}))] {
        assert_eq!(texts("v binary", field.clone(), &["deadbeef", "00"]), ["3q2+7w==", "AA=="]);
        assert_eq!(texts("v binary", field, &["deadbeef", "3q2-7w=="]), ["deadbeef", "3q2+7w=="]);
    }
    assert_eq!(texts("v binary", Some(json!({"field": "v", "type": "bytes"})), &["deadbeef"]), ["deadbeef"]);
    let placeholder = "__debezium_unavailable_value".bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    assert!(texts("v binary", None, &[&placeholder])[0].contains("_unavailable"));
}

#[test]
fn an_update_of_the_key_is_a_delete_and_an_insert() {
    let update = |before: Value, code: &str| {
        let mut event = event("u", json!({"id": 1, "code": code}));
        event["before"] = before;
        read_events(&feed("*code string; id int"), &[event]).rows
    };
    assert_eq!(update(json!({"id": 1, "code": "A"}), "B"), [r#"_op="d" code="A" id=1"#, r#"_op="c" code="B" id=1"#]);
    for unmoved in [json!({"id": 1, "code": "B"}), json!({"id": 1}), json!({"id": 1, "code": null}), Value::Null] {
        assert_eq!(update(unmoved, "B"), [r#"_op="u" code="B" id=1"#]);
    }
}
