use super::*;

/// Each text, alone in its file, as its value or its reason.
#[track_caller]
fn check(source: &Source, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let outcome = read(source, "a.csv", format!("v,other\n\"{text}\",\n"));
        match outcome.rows.first() {
            Some(row) => assert_eq!(row.trim_start_matches("v=").trim_matches('"'), *expected, "{text}"),
            None => assert!(expected.contains(' ') && outcome.reasons()[0].contains(expected), "{text}: {outcome:?}"),
        }
    }
}

#[test]
fn whole_numbers_lose_nothing() {
    let cases = [
        (" +007 ", "7"),
        ("3.0", "3"),
        ("1e3", "1000"),
        ("1,234,567", "1234567"),
        ("-2147483648", "-2147483648"),
        ("2147483648", "out of range"),
        ("1.5", "more decimals"),
        ("1,234", "v: \"1,234\" has two readings: set decimal ="),
        ("1.000", "two readings"),
        ("0x10", "not a valid int"),
        ("1 2", "not a valid int"),
    ];
    check(&source("v int"), &cases);
    check(&source("v bigint"), &[("1.23457E+11", "spreadsheet cut short"), ("9007199254740993", "9007199254740993")]);
}

#[test]
fn decimals_lose_nothing() {
    let cases = [
        (".5", "0.50"),
        ("1.230", "1.23"),
        ("1.239", "more decimals"),
        ("9999999.99", "9999999.99"),
        ("10000000", "out of range"),
        ("12,34,567.8", "1234567.80"),
        ("1'234.5", "1234.50"),
        ("1\u{202f}234", "1234.00"),
        ("(1,234.50)", "-1234.50"),
        ("5-", "-5.00"),
        ("−5", "-5.00"),
        ("125e-2", "1.25"),
        ("0e9999", "spreadsheet cut short"),
        ("1234,50", "set decimal = \",\""),
        ("12,3456.7", "not a valid"),
        ("5%", "not a valid"),
        ("NaN", "not a valid"),
        ("-", "not a valid"),
    ];
    check(&source("v decimal(9,2)"), &cases);
    let widest = "9".repeat(38);
    check(&source("v decimal(38,0)"), &[(&widest, &widest), (&format!("{widest}9"), "out of range")]);
    let mut source = source("v decimal(9,3)");
    source.reading.decimal = Some(',');
    check(&source, &[("1.234,5", "1234.500"), ("1.234", "1234.000"), ("1,234", "1.234"), ("1.5", "decimal point")]);
    source.reading.decimal = Some('.');
    check(&source, &[("1,234", "1234.000")]);
}

#[test]
fn floats_and_booleans() {
    check(&source("v double"), &[("1e-3", "0.001"), ("NaN", "NaN"), ("1e999", "out of range"), ("1,000.5", "1000.5")]);
    check(&source("v boolean"), &[("TRUE", "true"), ("n", "false"), ("1", "true"), ("2", "not a valid boolean")]);
}

#[test]
fn a_date_with_one_reading_needs_no_format() {
    let spellings = [
        "2026-03-25",
        "2026/3/25",
        "20260325",
        "25-03-2026",
        "3/25/2026",
        "25.3.2026",
        "25 March 2026",
        "25-MAR-2026",
        "25MAR2026",
        "Mar 25, 2026",
        "Wednesday, March 25th, 2026",
        "2026-03-25T00:00:00Z",
        "3/25/2026 12:00:00 AM",
    ];
    check(&source("v date"), &spellings.map(|text| (text, "2026-03-25")));
    let others = [
        ("04/04/2026", "2026-04-04"),
        ("03/04/2026", "v: \"03/04/2026\" has two readings: give the column format = \"d/M/yyyy\" or \"M/d/yyyy\""),
        ("2026-02-30", "not a valid date"),
        ("25/03/26", "give the column a `format`"),
        ("01022026", "give the column a `format`"),
        ("2026", "not a valid date"),
        ("2026-03-25 09:00", "time of day"),
    ];
    check(&source("v date"), &others);
}

#[test]
fn timestamps_are_utc_microseconds() {
    let mut source = source("v timestamp");
    source.reading.timezone = Some("Europe/Amsterdam".into());
    let cases = [
        ("2026-07-01 12:00:00", "2026-07-01T10:00:00Z"),
        ("2026-07-01T12:00:00.1234567-05:30", "2026-07-01T17:30:00.123456Z"),
        ("Jul 1, 2026 1:05 PM UTC", "2026-07-01T13:05:00Z"),
        ("2026-10-25 02:30", "2026-10-25T00:30:00Z"),
        ("2026-03-29 02:30", "2026-03-29T01:30:00Z"),
        ("9999-12-31 23:59:59Z", "9999-12-31T23:59:59Z"),
        ("2026-07-01 12:00 EST", "not a valid timestamp"),
        ("2026-07-01 25:00", "not a valid timestamp"),
    ];
    check(&source, &cases);
    source.columns[0].formats = vec!["epoch_millis".into()];
    check(&source, &[("-1", "1969-12-31T23:59:59.999Z"), ("2026-07-01", "column's `format`")]);
}

#[test]
fn declared_formats_are_tried_in_order() {
    let mut source = source("v date");
    source.columns[0].formats = vec!["dd/MM/yyyy".into(), "yyyyMMdd".into()];
    check(&source, &[("03/04/2026", "2026-04-03"), ("20260403", "2026-04-03"), ("04/25/2026", "column's `format`")]);
}

#[test]
fn the_rest_of_the_column_settles_two_readings() {
    let dates = |text| read(&source("v date"), "a.csv", text).rows;
    assert_eq!(dates("v\n03/04/2026\n25/04/2026\n"), [r#"v="2026-04-03""#, r#"v="2026-04-25""#]);
    assert_eq!(dates("v\n03/04/2026\n04/25/2026\n"), [r#"v="2026-03-04""#, r#"v="2026-04-25""#]);
    assert_eq!(dates("v\n03/04/2026\n04/25/2026\n25/04/2026\n").len(), 2);
    let numbers = |text| read(&source("v double"), "a.csv", text).rows;
    assert_eq!(numbers("v;w\n1,234;\n12.5;\n"), ["v=1234.0", "v=12.5"]);
    assert_eq!(numbers("v;w\n1.234;\n12,5;\n7;\n"), ["v=7.0"]);
}

#[test]
fn nulls_replace_the_empty_text() {
    let mut source = orders();
    source.reading.nulls = Some(vec!["NULL".into()]);
    assert_eq!(read(&source, "a.csv", "id,name,amount\n1,NULL, NULL\n2,,\n").rows, ["id=1", r#"id=2 name="""#]);
}

#[test]
fn a_null_clock_is_rejected() {
    let mut source = source("*id int; at date");
    source.versioning.valid_from = Some("at".into());
    assert_eq!(read(&source, "a.csv", "id,at\n1,\n").reasons(), ["at is null, and it is `valid_from`"]);
}

#[test]
fn an_abbreviation_names_an_offset() {
    let mut source = source("v timestamp");
    source.columns[0].formats = vec!["MMM d, yyyy H:mm z".into()];
    let cases = [
        ("NOV 2, 2025 1:30 PDT", "2025-11-02T08:30:00Z"),
        ("Nov 2, 2025 1:30 PST", "2025-11-02T09:30:00Z"),
        ("Oct 26, 2025 2:30 CEST", "2025-10-26T00:30:00Z"),
        ("Oct 26, 2025 2:30 CET", "2025-10-26T01:30:00Z"),
        ("Jul 1, 2025 0:00 MST", "2025-07-01T07:00:00Z"),
        ("Jul 1, 2025 0:00 CST", "2025-07-01T06:00:00Z"),
        ("Jul 1, 2025 9:00 GMT+2", "2025-07-01T07:00:00Z"),
        ("Jul 1, 2025 9:00 Asia/Tokyo", "2025-07-01T00:00:00Z"),
        ("Jul 1, 2025 9:00 XYZ", "column's `format`"),
    ];
    check(&source, &cases);
    source.reading.timezone = Some("Asia/Shanghai".into());
    check(&source, &[("Jul 1, 2025 8:00 CST", "2025-07-01T00:00:00Z")]);
}

#[test]
fn the_ends_of_time_stay_within_four_digits() {
    let mut times = source("v timestamp");
    times.reading.timezone = Some("America/New_York".into());
    let cases = [
        ("9999-12-31 23:59:59", "9999-12-31T23:59:59.999999Z"),
        ("0001-01-01T00:00:00+01:00", "0001-01-01T00:00:00Z"),
        ("infinity", "9999-12-31T00:00:00Z"),
    ];
    check(&times, &cases);
    check(&source("v date"), &[("Infinity", "9999-12-31"), ("-infinity", "0001-01-01")]);
}
