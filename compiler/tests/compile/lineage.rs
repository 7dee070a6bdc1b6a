//! Column lineage, and its forms.

use medal_compiler::{Lineage, Storage};
use serde_json::Value;

use crate::project::*;

fn uses(list: &Value) -> String {
    let one = |used: &Value| {
        let roles: Vec<&str> = used["roles"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        format!("{}:{}", used["column"].as_str().unwrap(), roles.join("+"))
    };
    list.as_array().unwrap().iter().map(one).filter(|used| !used.starts_with("Sys_")).collect::<Vec<_>>().join(" ")
}

#[test]
fn values_are_told_from_what_decides_rows() {
    let cases = [
        ("select id K, name V from c", "NAME:copy", ""),
        (
            "select K, upper(n) V from (select *, id K, name n from c where blocked = 0) x",
            "NAME:transform",
            "BLOCKED:filter",
        ),
        ("select id K, name V from c union all select line, doc from s", "NAME:copy DOC:copy", ""),
        ("select id K, case when blocked = 0 then name end V from c", "BLOCKED:condition NAME:transform", ""),
        (
            "select day K, sum(amount) V from s group by day having max(line) > 1",
            "AMOUNT:aggregate",
            "DAY:group LINE:filter",
        ),
        (
            "select doc K, lag(amount) over (partition by customer order by day) V from s",
            "AMOUNT:transform CUSTOMER:window DAY:window",
            "",
        ),
        ("select doc K, c.name V from s left join c on c.id = s.customer", "NAME:copy", "ID:join CUSTOMER:join"),
        (
            "select id K, name V from c where id in (select customer from s where amount > 0)",
            "NAME:copy",
            "ID:join AMOUNT:filter CUSTOMER:join",
        ),
        ("select id K, part V from c lateral view explode(split(name, ' ')) p as part", "NAME:transform", "NAME:join"),
    ];
    let views = "create temporary view c as select * from silver.customer where sys_isactive;\n\
                 with s as (select * from silver.sale where sys_isactive)";
    for (sql, values, rows) in cases {
        let plan = shop().mapping("dimension", &format!("{views} {sql}")).plan();
        let json = Lineage::of(&plan).to_json();
        let table = json["tables"].as_array().unwrap().iter().find(|table| table["table"] == "gold.t").unwrap();
        assert_eq!(
            (uses(&table["columns"][1]["from"]).as_str(), uses(&table["rows_from"]).as_str()),
            (values, rows),
            "{sql}"
        );
    }
}

#[test]
fn a_column_is_followed_from_its_file_to_its_consumers() {
    let plan = shop().plan();
    let lineage = Lineage::of(&plan);
    let forms = ["gold.factsale.amount", "silver.sale.DAY", "silver.customer.ID"]
        .map(|column| lineage.column(column).unwrap().to_string());
    let tables = lineage.tables();
    insta::assert_snapshot!([forms.join("\n"), tables.to_string(), tables.to_dot(), tables.to_mermaid()].join("\n"));
    assert!(lineage.column("gold.factSale.Amont").is_err());
}

#[test]
fn names_stay_text_in_a_graph() {
    let plan = shop().write("consumers/a\"] --> <b>\\.toml", "reads = [\"gold.totals\"]").plan();
    let graph = Lineage::of(&plan).tables();
    assert!(graph.to_dot().contains(r#""consumer a\"] --> <b>\\""#));
    assert!(graph.to_mermaid().contains("\"consumer a#34;#93; --#62; #60;b#62;#92;\""));
}

#[test]
fn open_lineage_names_tables_by_where_they_are_stored() {
    let plan = shop().plan();
    let storage = Storage { lake: "s3://bucket/prod".into(), layers: [].into() };
    let events = Lineage::of(&plan).to_open_lineage(&storage, "/project", chrono::DateTime::UNIX_EPOCH);
    assert_eq!(events.len(), 9);
    insta::assert_snapshot!(format!(
        "{:#}",
        events.iter().find(|event| event["job"]["name"] == "gold.totals").unwrap()
    ));
}
