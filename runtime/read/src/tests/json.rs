use super::*;

const ROWS: [&str; 2] = [r#"amount=1.50 id=1 name="Zoë""#, r#"id=2"#];

#[test]
fn lines_arrays_and_documents_are_the_same_records() {
    for text in [
        "{\"id\":1,\"name\":\"Zo\\u00eb\",\"amount\":1.5}\r\n\r\n{\"ID\":\"2\",\"amount\":\"\"}",
        "\u{feff}[{\"amount\": 15e-1, \"id\": 1.0, \"name\": \"Zoë\"},\n {\"id\": 2, \"name\": null}]\n",
        "{\n  \"id\": 1,\n  \"name\": \"Zoë\", \"amount\": \"1.50\"\n}\n{\n  \"id\": 2\n}\n",
    ] {
        let outcome = read(&orders(), "a.json", text);
        assert_eq!((outcome.rows, outcome.numbers), (ROWS.map(String::from).into(), vec![1, 2]));
    }
}

#[test]
fn records_are_found_inside_pages() {
    let mut source = orders();
    source.reading.records = Some("data.items".into());
    let pages = r#"{"items": [{"id": 9}], "data": {"note": "]}\"", "items": [{"id":1,"name":"Zoë","amount":1.5}]}, "n": 1}
                   {"data": {"items": []}} {"data": {"links": [{"items": [1]}], "items": [{"id": 2}]}}"#;
    assert_eq!(read(&source, "a.json", pages).rows, ROWS);
    assert_unreadable(&source, "a.json", r#"{"error": "try later"}"#, "no list at `data.items`");
    assert_unreadable(&source, "a.json", r#"{"data": {"items": null}}"#, "no list at `data.items`");
}

#[test]
fn a_half_written_document_is_never_a_short_extract() {
    let text = r#"[{"id": 1, "name": "a]"}, {"id": 2}]"#;
    for length in 1..text.len() {
        assert_unreadable(&orders(), "a.json", &text[..length], "stops before the end");
    }
    let outcome = read(&orders(), "a.jsonl", "{\"id\":1}\n{\"id\":2,\"na");
    assert_eq!((outcome.rows.len(), &outcome.rejects[0].key), (1, &None));
}

#[test]
fn a_broken_line_harms_no_other() {
    let deep = format!("{{\"id\":5,\"x\":{}{}}}", "[".repeat(5_000), "]".repeat(5_000));
    for first in ["{\"id\":1,", "[1]", "{", "7"] {
        let outcome = read(&orders(), "a.jsonl", format!("{first}\n{{\"id\":3}}\n{{\"id\":4,\"ID\":5}}\n{deep}\n"));
        assert_eq!((&outcome.rows[..], &outcome.numbers[..]), (&["id=3".into()][..], &[2][..]), "{first}");
        assert!(outcome.reasons()[1].contains("`ID` twice") && outcome.reasons()[2].contains("more than 64 levels"));
    }
}

#[test]
fn a_number_is_not_read_by_the_locale() {
    let mut source = orders();
    source.reading.decimal = Some(',');
    let outcome = read(&source, "a.json", r#"[{"id":1,"amount":1.25},{"id":2,"amount":"1,25"}]"#);
    assert_eq!(outcome.rows, ["amount=1.25 id=1", "amount=1.25 id=2"]);
}

#[test]
fn reordered_keys_are_no_change() {
    let source = source("m map<string,int>; s struct<a:int,b:string>");
    let one = r#"{"m":{"x":1,"y":2},"s":{"a":1,"b":"é"},"other":{"p":[1.10,{"r":1,"q":2}],"o":"é"}}"#;
    let other =
        r#"{"other": {"o": "\u00e9", "p": [1.10, {"q": 2, "r": 1}]}, "s": {"B":"é","a":1}, "m": {"y":2,"x":1}}"#;
    let expected = r#"m={"x":1,"y":2} other="{\"o\":\"é\",\"p\":[1.10,{\"q\":2,\"r\":1}]}" s={"a":1,"b":"é"}"#;
    assert_eq!(read(&source, "a.jsonl", format!("{one}\n{other}")).rows, [expected, expected]);
}

#[test]
fn nested_values_are_typed_as_strictly() {
    let source = source("lines array<struct<n:int,at:date>>; m map<int,boolean>");
    let text = r#"{"lines":[{"n":"1","at":"2026-01-02"},null,{}],"m":{"1":true}}
                  {"lines":[{"n":1},{"n":1.5}]}
                  {"lines":{"n":1}}
                  {"m":{"x":true}}
                  {"lines":[]}"#;
    let outcome = read(&source, "a.jsonl", text);
    assert_eq!(
        outcome.rows,
        [r#"lines=[{"n":1,"at":"2026-01-02"},null,{"n":null,"at":null}] m={"1":true}"#, "lines=[]"]
    );
    assert_eq!(outcome.reasons()[0], r#"lines[].n: "1.5" has more decimals than int holds"#);
    assert_eq!(outcome.reasons()[2], r#"m{key}: "x" is not a valid int"#);
}

#[test]
fn a_key_part_is_missing_only_if_no_record_has_it() {
    let source = source("*a int; *b int");
    assert_eq!(read(&source, "a.jsonl", "{\"a\":1}\n{\"a\":2,\"b\":3}").rows, ["a=1", "a=2 b=3"]);
    assert_unreadable(&source, "a.jsonl", "{\"a\":1}\n{\"a\":2}", "lacks the column `b`");
    assert_eq!(read(&source, "a.json", "[]").types.len(), 1);
}

#[test]
fn too_many_names_are_refused() {
    let text: String = (0..2_001).map(|name| format!("{{\"c{name}\":1}}\n")).collect();
    assert_unreadable(&source(""), "a.jsonl", text, "more than 2000 columns");
}
