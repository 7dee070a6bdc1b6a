use datafusion::arrow::datatypes::{Field, Schema};

use crate::kept_by_hand;

/// Each row as `a|b`, and then each reason.
fn check(columns: &str, text: &str) -> Vec<String> {
    let field = |column: &str| {
        let (name, data_type) = column.trim().split_once(' ').unwrap();
        Field::new(name, medal_sql::parse_type(data_type).unwrap(), true)
    };
    let table = kept_by_hand(text, &Schema::new(columns.split(';').map(field).collect::<Vec<_>>())).unwrap();
    let row = |row: Vec<Option<String>>| itertools::join(row.iter().map(|text| text.as_deref().unwrap_or("NULL")), "|");
    table.rows.into_iter().map(row).chain(table.rejects.into_iter().map(|reject| reject.reason)).collect()
}

#[test]
fn text_that_sql_reads_alike_stays_as_it_was_written() {
    let columns = "n int; x decimal(9,2); f double; b boolean; d date; t timestamp";
    for row in [
        "007|1.5|1e3|Y|2026-3-5|2026-03-05T10:00:00+01:00",
        "1|1.50|NaN|true|2026-03|2026-03-05 10:00:00 Europe/Amsterdam",
    ] {
        assert_eq!(check(columns, &format!("n,x,f,b,d,t\n{}\n", row.replace('|', ","))), [row]);
    }
}

#[test]
fn other_spellings_become_sqls() {
    let text = "Rates\n\nDay;Rate;\n25/03/2026;1.234,5;\n03/04/2026;1,125;\n20260501;;\n";
    assert_eq!(
        check("rate decimal(9,3); day date", text),
        ["1234.500|2026-03-25", "1.125|2026-04-03", "NULL|2026-05-01"]
    );
}

#[test]
fn a_value_that_would_be_guessed_or_cut_is_refused() {
    for (data_type, value, words) in [
        ("date", "46106", "is not a valid date: write it like 2026-03-25"),
        ("timestamp", "46106", "is not a valid timestamp"),
        ("date", "2026", "is not a valid date"),
        ("date", "03/04/2026", "has two readings: write it like 2026-03-25"),
        ("date", "2026-03-25 09:00", "time of day"),
        ("date", "2026-03-25 or later", "is not a valid date"),
        ("decimal(9,3)", "1,234", "has two readings: write it like 1234.5"),
        ("decimal(9,2)", "1239e-3", "more decimals"),
        ("decimal(20,0)", "1.23457E+11", "cut short"),
    ] {
        let found = check(&format!("v {data_type}"), &format!("v\n\"{value}\"\n"));
        assert!(found.len() == 1 && found[0].contains(words), "{value}: {found:?}");
    }
}

#[test]
fn a_total_is_a_row_unless_amounts_add_up_to_it() {
    let text = "line,n\nSales,1\nCosts,2\nTotal,3\n";
    assert_eq!(check("line string; n int", text), ["Sales|1", "Costs|2", "Total|3"]);
    assert!(check("line string; n decimal(9,2)", text)[2].contains("line of totals"));
}
