use std::io::{Cursor, Write};

use super::*;

/// A workbook whose sheets are given as rows of cells parted by `|`. A number is stored as one, `@` marks a date, and
/// `=` a formula, whose stored result follows.
pub fn workbook(sheets: &[(&str, &[&str])]) -> Vec<u8> {
    workbook_with(sheets, "", "")
}

/// The same, with more XML at the end of each sheet and of the workbook.
fn workbook_with(sheets: &[(&str, &[&str])], in_sheet: &str, in_workbook: &str) -> Vec<u8> {
    const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let cell = |row: usize, (place, text): (usize, &str)| {
        let at = format!("{}{}", char::from(b'A' + place as u8), row + 1);
        match text.strip_prefix('@') {
            Some(serial) => format!(r#"<c r="{at}" s="1"><v>{serial}</v></c>"#),
            None if text.is_empty() => String::new(),
            None if text.parse::<f64>().is_ok() => format!(r#"<c r="{at}"><v>{text}</v></c>"#),
            None if text == "=''" => format!(r#"<c r="{at}" t="str"><f>A1</f><v></v></c>"#),
            None if text.starts_with('=') => format!(r#"<c r="{at}"><f>A1</f><v>{}</v></c>"#, &text[1..]),
            None if text.starts_with('#') => format!(r#"<c r="{at}" t="e"><v>{text}</v></c>"#),
            None => format!(r#"<c r="{at}" t="inlineStr"><is><t>{text}</t></is></c>"#),
        }
    };
    let (mut parts, mut listed, mut related) = (Vec::new(), String::new(), String::new());
    for (id, (name, rows)) in sheets.iter().enumerate() {
        let row = |(row, text): (usize, &&str)| {
            format!("<row>{}</row>", String::from_iter(text.split('|').enumerate().map(|each| cell(row, each))))
        };
        let rows = String::from_iter(rows.iter().enumerate().map(row));
        parts.push((
            format!("xl/worksheets/s{id}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData>{in_sheet}</worksheet>"),
        ));
        listed += &format!(r#"<sheet name="{name}" sheetId="{id}" r:id="r{id}"/>"#);
        related += &format!(r#"<Relationship Id="r{id}" Type="{RELATIONS}/worksheet" Target="worksheets/s{id}.xml"/>"#);
    }
    let root = format!(r#"<Relationship Id="r" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>"#);
    let styles = r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#;
    parts.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        (
            "xl/workbook.xml".into(),
            format!(r#"<workbook xmlns:r="{RELATIONS}"><sheets>{listed}</sheets>{in_workbook}</workbook>"#),
        ),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{related}</Relationships>")),
        ("xl/styles.xml".into(), styles.into()),
    ]);
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn the_sheet_and_header_are_found_by_the_declared_names() {
    let rows = ["Orders", "", "|ID|Amount|At", "|1|0.30000000000000004|@46023.5", "", "|2|#N/A", "|3||@46024||note"];
    let mut source = source("*id int; amount decimal(9,2); at timestamp");
    source.reading.decimal = Some(',');
    let outcome = read(&source, "a.xlsx", workbook(&[("Read me", &["id"]), ("Data", &rows)]));
    assert_eq!(
        outcome.rows,
        [r#"amount=0.30 at="2026-01-01T12:00:00Z" id=1"#, r#"_c5="note" at="2026-01-02T00:00:00Z" id=3"#]
    );
    assert_eq!(
        outcome.reasons(),
        [r##"amount: "#N/A" is a spreadsheet's error: mend the cell, or list that text in `nulls`"##]
    );
}

#[test]
fn like_sheets_need_a_setting() {
    let (bytes, mut source) = (workbook(&[("Jan", &["id", "1"]), ("Feb", &["id", "2"])]), orders());
    assert_unreadable(&source, "a.xlsx", &bytes, r#"sheets "Jan", "Feb" all have the declared columns: set `sheet`"#);
    source.reading.sheet = Some("feb".into());
    assert_eq!(read(&source, "a.xlsx", &bytes).rows, ["id=2"]);
    assert_unreadable(&source, "a.xlsx", &bytes[..bytes.len() / 2], "cut short");
    source.reading.sheet = Some("Mar".into());
    assert_unreadable(&source, "a.xlsx", &bytes, "no sheet `Mar`");
}

#[test]
fn a_long_number_keeps_its_digits_or_is_refused() {
    let bytes = workbook(&[("S", &["id", "1234567890123456", "1234567890123450", "12345678901234567"])]);
    for (declared, kept) in [("bigint", "id=1234567890123456"), ("string", r#"id="1234567890123456""#)] {
        let outcome = read(&source(&format!("*id {declared}")), "a.xlsx", &bytes);
        assert_eq!((&outcome.rows[..], outcome.rejects.len()), (&[kept.into()][..], 2));
        let is_refused = |reject: &Reject| reject.key.is_none() && reject.reason.contains("store the column as text");
        assert!(outcome.rejects.iter().all(is_refused));
    }
    assert_eq!(read(&source("id double"), "a.xlsx", &bytes).rows.len(), 3);
}

#[test]
fn an_error_is_no_string_unless_its_column_is_undeclared() {
    let (bytes, mut source) = (workbook(&[("S", &["id|name|other", "1|#REF!", "2|#N/A", "3|c|#DIV/0!"])]), orders());
    source.reading.nulls = Some(vec!["#N/A".into()]);
    let outcome = read(&source, "a.xlsx", bytes);
    assert_eq!(outcome.rows, ["id=2", r##"id=3 name="c" other="#DIV/0!""##]);
    assert!(outcome.reasons()[0].starts_with(r##"name: "#REF!" is a spreadsheet's error"##));
}

#[test]
fn a_formula_with_no_result_is_no_null_and_no_zero() {
    let outcome = |rows: &[&str], settings| read(&orders(), "a.xlsx", workbook_with(&[("S", rows)], "", settings));
    let saved = outcome(&["id|name|amount", "1|=''|=0", "2|b|=", "3|=|1"], "");
    assert_eq!((&saved.rows[..], saved.rejects.len()), (&["amount=0.00 id=1".into()][..], 2));
    assert!(saved.reasons()[0].starts_with(r#"amount: "=A1" is a formula that was never calculated"#));

    let to_calculate = r#"<calcPr fullCalcOnLoad="1"/>"#;
    assert_eq!(outcome(&["id|amount", "1|0", "2|=0", "3|=0"], to_calculate).rows, ["amount=0.00 id=1"]);
    assert_eq!(outcome(&["id|amount", "2|=0", "3|=5"], to_calculate).rows, ["amount=0.00 id=2", "amount=5.00 id=3"]);
}

#[test]
fn a_merged_cell_speaks_for_each_of_its_rows_and_for_its_first_column() {
    let rows = ["id|name|amount", "1|North|1", "2||2", "3", "4|South", "", "5||5"];
    let areas = ["B2:B3", "B5:C6", "A5:A6"].map(|area| format!(r#"<mergeCell ref="{area}"/>"#)).concat();
    let bytes = workbook_with(&[("S", &rows)], &format!("<mergeCells>{areas}</mergeCells>"), "");
    let (north, south) = (r#"name="North""#, r#"name="South""#);
    assert_eq!(
        read(&orders(), "a.xlsx", bytes).rows.join("; "),
        format!("amount=1.00 id=1 {north}; amount=2.00 id=2 {north}; id=3; id=4 {south}; amount=5.00 id=5")
    );
}
