//! What the compiler and the runtime rely on.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, LargeStringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Expr, LogicalPlan, col};
use datafusion::prelude::SessionConfig;
use medal_sql::{DatePattern, Query, Scope, SqlError, parse, parse_type, type_name};

fn customer() -> Schema {
    let columns =
        [("Id", "int"), ("Name", "string"), ("Credit Limit.EUR", "decimal(18,2)"), ("Sys_ValidFrom", "timestamp")];
    Schema::new(columns.map(|(name, kind)| Field::new(name, parse_type(kind).unwrap(), name == "Name")).to_vec())
}

/// Plans a mapping over `silver.customer`.
pub fn mapping(sql: &str) -> Result<Query, Vec<SqlError>> {
    let time = Arc::new(Field::new("", parse_type("timestamp").unwrap(), false));
    let parameters = BTreeMap::from([(
        "loaddatetime".into(),
        Expr::Placeholder(Placeholder::new_with_field("$t".into(), Some(time))),
    )]);
    let table = |schema: &str, name: &str| ((schema, name) == ("silver", "customer")).then(|| Arc::new(customer()));
    medal_sql::plan_query(
        &parse(sql).map_err(|error| vec![error])?,
        &Scope { table: &table, parameters: &parameters, deterministic: true },
    )
}

#[test]
fn a_plan_has_the_spelled_names_and_sparks_types() {
    let query =
        mapping("select c.*, c.`credit limit.eur` * 2 as Twice, coalesce(NAME, '?') Shown from SILVER.Customer c")
            .unwrap();
    assert_eq!(query.names, ["Id", "Name", "Credit Limit.EUR", "Sys_ValidFrom", "Twice", "Shown"]);
    let fields = query.plan.schema().fields();
    assert_eq!(type_name(fields[4].data_type()), "decimal(20,2)");
    assert_eq!(
        fields.iter().map(|field| field.is_nullable()).collect::<Vec<_>>(),
        [false, true, false, false, false, false]
    );
}

#[test]
fn a_filter_keeps_its_columns_bare_and_placed() {
    let sql = "select 1 from silver.customer c where c.sys_validfrom <= @LoadDateTime and id = '7' and `credit limit.eur` > 0";
    let plan = mapping(sql).unwrap().plan;
    let LogicalPlan::Filter(filter) = plan.inputs()[0] else { panic!("{plan}") };
    assert!(
        !filter.predicate.exists(|part| Ok(matches!(part, Expr::Cast(_) | Expr::ScalarFunction(_)))).unwrap(),
        "{plan}"
    );
    let mut uses: Vec<_> = filter
        .predicate
        .column_refs()
        .into_iter()
        .map(|column| &sql[medal_sql::column_span(column).unwrap()])
        .collect();
    uses.sort();
    assert_eq!(uses, ["`credit limit.eur`", "c.sys_validfrom", "id"]);
}

#[tokio::test]
async fn joins_and_correlated_subqueries_are_hashed() {
    for from in [
        "t a join t b on a.x <=> b.x join t c on c.x = a.x",
        "t a where not exists (select 1 from t b where b.x = a.x + 1)",
        "t a where a.x = (select max(b.x) from t b where b.x = a.x)",
    ] {
        let plan = crate::plan(&format!("with t(x) as (values (1), (null)) select a.x from {from}")).unwrap().plan;
        let state = medal_sql::session_state(SessionConfig::new(), Arc::default());
        let physical = state.create_physical_plan(&plan).await.unwrap();
        let shown = datafusion::physical_plan::displayable(&*physical).indent(false).to_string();
        assert!(
            shown.contains("HashJoinExec") && !shown.contains("NestedLoop") && !shown.contains("CrossJoin"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn temporary_views_come_before_the_query() {
    let sql = "create temporary view a(x) as select 1; create or replace temp view b as select x + 1 as y from a; select y from b;";
    assert_eq!(crate::run(sql).await.unwrap().1, [[Some("2".to_owned())]]);
}

#[test]
fn a_script_lists_its_tables() {
    let sql = "create temp view v as select * from Silver.A; with w as (select 1) select (select 1 from gold.`b` x) from v, w";
    let tables = parse(sql).unwrap().tables();
    let tables: Vec<_> = tables
        .iter()
        .map(|table| (&*table.schema, &*table.name, table.alias.as_deref(), &sql[table.span.clone()]))
        .collect();
    assert_eq!(tables, [("silver", "a", None, "Silver.A"), ("gold", "b", Some("x"), "gold.`b`")]);
}

#[test]
fn only_a_change_of_meaning_changes_the_normal_form() {
    let same = |left: &str, right: &str| parse(left).unwrap().normalized() == parse(right).unwrap().normalized();
    assert!(same(
        "SELECT `A` AS b -- why\nFROM s.T AS t INNER JOIN s.u ON x != \"y\";",
        "select a b from s.t t join s.u on x<>'y'"
    ));
    assert!(!same("select 'a'", "select 'A'"));
    assert!(!same("select 1.0", "select 1.00"));
    assert!(!same("select `null`", "select null"));
    assert!(!same("select to_json(struct(a as Key))", "select to_json(struct(a as key))"));
    assert_eq!(medal_sql::normalized_expression("A>=0"), medal_sql::normalized_expression(" a >= 0 "));
}

#[test]
fn an_expression_reads_columns_as_they_are_spelled() {
    let planned = |sql| medal_sql::plan_expression(sql, &customer(), &BTreeMap::new());
    let (expr, data_type) = planned("`credit limit.eur` >= 0").unwrap();
    assert_eq!((expr.column_refs().iter().next().unwrap().name(), data_type), ("Credit Limit.EUR", DataType::Boolean));
    assert!(["max(id) > 0", "id in (select 1)", "now() is null"].into_iter().all(|sql| planned(sql).is_err()));
}

#[test]
fn type_names_read_back() {
    for name in ["decimal(38,0)", "timestamp", "binary", "array<struct<a:int,`b c`:map<string,date>>>"] {
        assert_eq!(type_name(&parse_type(name).unwrap()), name);
    }
    assert!(["decimal(39,0)", "decimal(2,3)", "int int", "array<", ""].iter().all(|name| parse_type(name).is_err()));
}

#[test]
fn store_assignment_is_ansi() {
    let assigned =
        |from, to| medal_sql::store_assignment(col("x"), &parse_type(from).unwrap(), &parse_type(to).unwrap());
    assert_eq!(assigned("int", "int"), Some(col("x")));
    for (from, to) in
        [("double", "int"), ("int", "string"), ("timestamp", "date"), ("void", "date"), ("array<int>", "array<bigint>")]
    {
        assert!(assigned(from, to).is_some(), "{from} to {to}");
    }
    for (from, to) in
        [("string", "int"), ("string", "date"), ("boolean", "int"), ("int", "timestamp"), ("array<int>", "string")]
    {
        assert!(assigned(from, to).is_none(), "{from} to {to}");
    }
}

#[test]
fn cast_takes_any_arrow_form_of_a_type() {
    let texts: ArrayRef = Arc::new(LargeStringArray::from(vec!["9999-12-31T23:59:59.5Z"]));
    let times = medal_sql::cast(&texts, &parse_type("timestamp").unwrap()).unwrap();
    assert_eq!(medal_sql::cast(&times, &DataType::Utf8).unwrap().as_string::<i32>().value(0), "9999-12-31 23:59:59.5");
}

#[test]
fn a_date_pattern_reads_strictly() {
    let pattern = DatePattern::new("dd-MM-yyyy[ HH:mmXXX]").unwrap();
    let (time, offset) = pattern.parse("05-03-2024 10:15+02:00").unwrap();
    assert_eq!((time.to_string(), offset.unwrap().local_minus_utc()), ("2024-03-05 10:15:00".to_owned(), 7200));
    assert!(pattern.parse("05-03-2024").is_some_and(|(_, offset)| offset.is_none()));
    assert!(["5-3-2024", "30-02-2024", "05-03-2024 10"].iter().all(|text| pattern.parse(text).is_none()));
}
