//! Each shortcut against a plain evaluation of the same mapping, on tables in memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{Expr, SessionConfig, SessionContext, lit};
use itertools::Itertools;
use medal_plan::{About, Layer, Model, Refresh, Strategy, TableName, Write};
use medal_sql::Scope;
use serde_json::json;

use crate::{Mapping, TableFacts, Tables, bind, time_parameters};

type Rows<'a> = &'a [[i32; 3]];

const ORDERS: Rows = &[[1, 10, 5], [2, 10, 7], [3, 20, 1], [4, 30, 2]];
const CUSTOMERS: Rows = &[[10, 0, 100], [20, 0, 200]];

/// Every table has these columns, of which `id` is the key.
fn batch(rows: Rows) -> RecordBatch {
    let values = |index: usize| Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row[index]))) as ArrayRef;
    RecordBatch::try_from_iter_with_nullable([
        ("id", values(0), true),
        ("ref", values(1), true),
        ("amount", values(2), true),
    ])
    .unwrap()
}

fn tables(tables: &[(&str, Rows)]) -> Tables {
    let scan = |rows: RecordBatch| {
        let source = provider_as_source(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]]).unwrap()));
        LogicalPlanBuilder::scan("rows", source, None).unwrap().build().unwrap()
    };
    tables.iter().map(|(name, rows)| (TableName::new(Layer::Gold, *name), scan(batch(rows)))).collect()
}

fn present() -> Tables {
    tables(&[("orders", ORDERS), ("customers", CUSTOMERS)])
}

/// Of a table with the key `k` and a value `v`.
fn analyse(sql: &str) -> (Mapping, Refresh) {
    let column = |name, data_type| json!({ "name": name, "type": data_type, "nullable": true, "pii": false });
    let model = json!({
        "table": "gold.t", "about": About::default(), "columns": [column("k", "string"), column("v", "bigint")],
        "parameters": {}, "mapping": medal_plan::Mapping::Sql(sql.into()), "inputs": [], "key": ["k"], "write": Write::Upsert,
        "unknown_row": false, "expectations": [], "fingerprint": "",
        "refresh": Refresh { strategy: Strategy::Full, reason: String::new() },
    });
    let model: Model = serde_json::from_value(model).unwrap();
    let (table, parameters) = (|_: &str, _: &str| Some(batch(&[]).schema()), time_parameters().into_iter().collect());
    let scope = Scope { table: &table, parameters: &parameters, deterministic: true };
    let query = medal_sql::plan_query(&medal_sql::parse(sql).unwrap(), &scope).unwrap();
    let facts = |_: &TableName| TableFacts {
        key: vec!["id".into()],
        key_is_unique: true,
        never_null: vec!["id".into()],
        ..TableFacts::default()
    };
    let mapping = Mapping::analyse(&model, &query, &facts).unwrap();
    let refresh = mapping.refresh(&model);
    (mapping, refresh)
}

async fn lines(plan: LogicalPlan) -> BTreeSet<String> {
    let context = SessionContext::new_with_state(medal_sql::session_state(SessionConfig::new(), Arc::default()));
    let batches = context.execute_logical_plan(plan).await.unwrap().collect().await.unwrap();
    let line = |rows: &RecordBatch, row| {
        rows.columns().iter().map(|values| array_value_to_string(values, row).unwrap()).join("|")
    };
    batches.iter().flat_map(|rows| (0..rows.num_rows()).map(move |row| line(rows, row))).collect()
}

const LOOKUP: &str = "select sha2(cast(o.id as string), 256) as k, c.amount as v
                      from gold.orders o left join gold.customers c on o.ref = c.id";
const TOTALS: &str = "select cast(ref as string) as k, sum(amount) as v from gold.orders group by ref";

#[test]
fn a_strategy_follows_from_the_sql() {
    for (sql, strategy, reason) in [
        (LOOKUP, Strategy::ByKey, "traced to id"),
        (TOTALS, Strategy::ByKey, "added to its totals by ref"),
        ("select 'all' as k, count(*) as v from gold.orders", Strategy::ByKey, "added to its totals"),
        ("select 'all' as k, max(id) as v from gold.orders", Strategy::Full, "no column of its key"),
        (
            "select cast(id as string) as k, 1 as v from gold.orders where ref < day(@loaddatetime)",
            Strategy::ByKey,
            "traced to id",
        ),
        ("select cast(id as string) as k, year(@loaddatetime) as v from gold.orders", Strategy::Full, "@loaddatetime"),
        ("select 'one' as k, 1 as v", Strategy::Full, "reads no table"),
    ] {
        let refresh = analyse(sql).1;
        assert!(refresh.strategy == strategy && refresh.reason.contains(reason), "{sql}: {refresh:?}");
    }
}

#[test]
fn a_slice_follows_the_key_only_where_no_two_values_make_one_key() {
    let follows =
        |key: &str| analyse(&format!("select {key} as k, amount as v from gold.orders")).0.slice.unwrap().follows_key;
    assert!(follows("md5(cast(id as string))"));
    assert!(!follows("cast(id % 10 as string)"));
}

#[test]
fn a_slice_is_stored_beside_the_key_only_where_it_is_not_the_key_itself() {
    let stored = |sql: &str| analyse(sql).0.slice.unwrap().columns;
    assert_eq!(stored(LOOKUP), ["_medal_slice_0"]);
    assert_eq!(stored("select k, v from (select string(ref) as k, max(id) as v from gold.orders group by 1)"), ["k"]);
}

#[tokio::test]
async fn a_changed_row_reaches_the_slices_that_join_to_it() {
    let (mapping, _) = analyse(LOOKUP);
    for (changed, wanted) in [
        (tables(&[("customers", &[[10, 0, 100]])]), &["1", "2"][..]),
        // An order whose customer has gone is padded with nulls from now on.
        (tables(&[("customers", &[[30, 0, 300]])]), &["4"]),
        (tables(&[("orders", &[[3, 20, 1]])]), &["3"]),
    ] {
        let mut slices = BTreeSet::new();
        for plan in mapping.affected(&changed).unwrap().unwrap() {
            slices.extend(lines(bind(plan, &present()).unwrap()).await);
        }
        assert_eq!(slices.into_iter().collect_vec(), wanted);
    }
    let (ranked, _) = analyse("select cast(id as string) as k, rank() over (order by amount) as v from gold.orders");
    assert!(ranked.affected(&tables(&[("orders", &[[3, 20, 1]])])).unwrap().is_none());
}

#[tokio::test]
async fn a_restricted_mapping_gives_whole_partitions_of_a_window() {
    let (mapping, _) =
        analyse("select concat_ws('~', ref, id) as k, sum(amount) over (partition by ref) as v from gold.orders");
    assert_eq!(mapping.slice.as_ref().unwrap().origins, ["ref"]);
    let restricted = mapping.restricted(&|parts: Vec<Expr>| parts[0].clone().eq(lit(10))).unwrap();
    assert_eq!(
        lines(bind(restricted.plan, &present()).unwrap()).await.into_iter().collect_vec(),
        ["10~1|12|10", "10~2|12|10"]
    );
}

#[tokio::test]
async fn adjusted_totals_equal_totals_taken_again() {
    let (mapping, _) = analyse(TOTALS);
    assert!(mapping.adds_up(&TableName::new(Layer::Gold, "orders")));
    let (old, new): (Rows, Rows) = (&[[2, 10, 7], [4, 30, 2]], &[[2, 20, 8], [5, 40, 3]]);
    let after = tables(&[("orders", &[[1, 10, 5], [2, 20, 8], [3, 20, 1], [5, 40, 3]])]);
    let stored = bind(mapping.plan.clone(), &present()).unwrap();
    let adjusted = mapping.adjusted(stored, &tables(&[("orders", old)]), &tables(&[("orders", new)])).unwrap();
    let wanted = lines(bind(mapping.plan.clone(), &after).unwrap()).await;
    assert_eq!((lines(adjusted).await, wanted.len()), (wanted, 3));
    let (greatest, _) = analyse("select cast(ref as string) as k, max(amount) as v from gold.orders group by ref");
    assert!(!greatest.adds_up(&TableName::new(Layer::Gold, "orders")));
}

#[test]
fn a_tail_reaches_as_far_as_its_frames_and_only_where_ties_cannot_matter() {
    for (call, wanted) in [
        ("sum(amount) over (partition by ref order by amount)", Some((None, 0))),
        ("lag(amount, 2) over (partition by ref order by amount, id)", Some((Some(2), 0))),
        ("lag(amount, 2) over (partition by ref order by id desc)", Some((Some(0), 2))),
        (
            "max(amount) over (partition by ref order by id rows between 3 preceding and 1 following)",
            Some((Some(3), 1)),
        ),
        ("max(amount) over (partition by ref order by id range between 3 preceding and current row)", Some((None, 0))),
        ("lag(id) over (partition by ref order by amount)", None),
        ("lag(amount) over (partition by ref order by id nulls last)", None),
        ("row_number() over (partition by ref order by id desc)", None),
        ("sum(amount) over (partition by ref)", None),
    ] {
        let (mapping, refresh) = analyse(&format!("select cast(id as string) as k, {call} as v from gold.orders"));
        assert_eq!(mapping.tail.map(|tail| (tail.rows_before, tail.rows_after)), wanted, "{call}");
        assert!(refresh.reason.contains("traced to ref") && !mapping.slice.unwrap().follows_key, "{call}");
    }
}

#[test]
fn totals_are_not_kept_over_rows_that_could_come_out_otherwise_next_time() {
    let adds_up = |order: &str| {
        let latest =
            format!("select * from gold.customers qualify row_number() over (partition by ref order by {order}) = 1");
        let sql = format!(
            "select string(c.amount) as k, sum(o.amount) as v from gold.orders o join ({latest}) c on c.ref = o.ref group by 1"
        );
        analyse(&sql).0.adds_up(&TableName::new(Layer::Gold, "orders"))
    };
    assert_eq!([adds_up("amount, id"), adds_up("amount")], [true, false]);
}
