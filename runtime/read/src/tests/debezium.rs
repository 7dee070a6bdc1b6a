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
