//! SQL that nests or runs on is planned in proportion to its length, and gives the right answer.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;

use crate::{on_a_large_stack, plan, run};

async fn values(sql: &str) -> Vec<String> {
    let rows = run(sql).await.unwrap_or_else(|error| panic!("{error}: {sql:.200}")).1;
    let mut values: Vec<_> = rows.into_iter().flatten().map(|cell| cell.unwrap_or("null".into())).collect();
    values.sort();
    values
}

fn nested(shape: &str, innermost: &str, depth: usize) -> String {
    (0..depth).fold(innermost.to_owned(), |inner, _| shape.replace('#', &inner))
}

fn numbered(link: &str, count: usize) -> String {
    (1..=count).map(|number| link.replace('#', &number.to_string())).collect()
}

/// The terms of a query once it is optimised.
fn terms(sql: &str) -> usize {
    let state = medal_sql::session_state(Default::default(), Default::default());
    let (optimized, mut terms) = (state.optimize(&plan(sql).unwrap().plan).unwrap(), 0);
    let mut count = |_: &_| {
        terms += 1;
        Ok(TreeNodeRecursion::Continue)
    };
    optimized.apply(|node| node.apply_expressions(|expr| expr.apply(&mut count))).unwrap();
    terms
}

#[test]
fn a_function_that_needs_an_argument_twice_does_not_double_with_each_level() {
    on_a_large_stack(|| async {
        for (shape, innermost, wanted) in [
            ("coalesce(#, x)", "x", ["1", "null"]),
            ("nvl(abs(#), 7 div (y - 1))", "x", ["1", "7"]),
            ("coalesce(null, #, y)", "x", ["1", "2"]),
            ("nullif(#, 2)", "y", ["1", "null"]),
            ("nullifzero(zeroifnull(#))", "x", ["1", "null"]),
            ("nanvl(#, 0)", "x", ["1.0", "null"]),
            ("nvl2(#, y, null)", "x", ["1", "null"]),
            ("greatest(#, 0)", "x", ["0", "1"]),
            ("case # when 1 then 1 when 2 then 2 else 0 end", "x", ["0", "1"]),
            ("decode(#, 1, 1, 2, 2, 0)", "x", ["0", "1"]),
            ("if(#, x = 1, y = 1)", "x = 1", ["false", "true"]),
            ("coalesce(# and x + 0 = 1, false)", "x = 1", ["false", "true"]),
            ("if(true, x + 0 = 1 and # and 2 div (2 - y + x - x) = 2, null)", "x = 1", ["null", "true"]),
            ("if(true, y - 1 = 0 or # or 1 div (y - 1) = 0, null)", "x = 1", ["null", "true"]),
            ("(# between true and true)", "(x = 1)", ["null", "true"]),
            ("double(# in (1d, 2d))", "double(x)", ["1.0", "null"]),
            ("string(# like any ('t%', '1'))", "string(x)", ["null", "true"]),
            ("transform_values(#, (k, v) -> v + 1)", "map(1, x)", ["{1 -> 31}", "{1 -> null}"]),
            ("map_zip_with(#, map(1, 1), (k, a, b) -> a + b)", "map(1, x)", ["{1 -> 31}", "{1 -> null}"]),
            ("aggregate(#, 0, (s, e) -> s + e, s -> array(s, s - s))", "array(x)", ["[1, 0]", "[null, null]"]),
        ] {
            let sql = format!("select {} from values (1, 1), (null, 2) t(x, y)", nested(shape, innermost, 30));
            assert!(terms(&sql) < 2_000, "{shape}");
            assert_eq!(values(&sql).await, wanted, "{shape}");
        }
    });
}

#[test]
fn a_reused_value_may_hold_aggregates_windows_subqueries_and_keys() {
    on_a_large_stack(|| async {
        for (otherwise, rest, wanted) in [
            ("sum(y)", "group by x", ["1", "2"]),
            ("y + 5", "group by x, y + 5", ["1", "7"]),
            ("sum(y) over ()", "", ["1", "3"]),
            ("(select max(z) + y from values (7) u(z))", "", ["1", "9"]),
            ("transform(array(4), e -> coalesce(e + x, e))[0]", "", ["1", "4"]),
        ] {
            let value = nested(&format!("coalesce(#, {otherwise})"), "x", 6);
            let sql = format!("select {value} from values (1, 1), (null, 2) t(x, y) {rest}");
            assert_eq!(values(&sql).await, wanted, "{otherwise}");
        }
    });
}

#[test]
fn a_flat_run_of_operators_may_be_thousands_long() {
    on_a_large_stack(|| async {
        let run_of = |link: &str| numbered(link, 2_000);
        for (sql, wanted) in [
            (format!("select x{} from t", run_of(" + x")), "2001"),
            (format!("select 0.5{} from t", run_of(" - x * 2 + 1")), "-1999.5"),
            (format!("select x{} from t", run_of(" * x div x")), "1"),
            (format!("select x{} from t", run_of(" ^ #")), "2001"),
            (format!("select sum(x){} from t", run_of(" + max(x)")), "2001"),
            (format!("select length(x{}) from t", run_of(" || x")), "2001"),
            (format!("select x from t where x = 0{}", run_of(" or x = #")), "1"),
            (format!("select x from t where x > 0{}", run_of(" and x <= #")), "1"),
            (format!("select x > 0{} from t", numbered(" and x + # > 0", 400)), "true"),
            (format!("select sum(x) from (select x from t{})", numbered(" union all select #", 400)), "80201"),
            (format!("select 0{}", numbered(" except select #", 120)), "0"),
            (format!("select x from t{}", " intersect select 1".repeat(120)), "1"),
        ] {
            assert_eq!(values(&format!("with t(x) as (values (1)) {sql}")).await, [wanted], "{sql:.60}");
        }
        let overflow = run(&format!("select x{} + 2147483600 - x from values (1) t(x)", " + x".repeat(100))).await;
        assert!(overflow.unwrap_err().contains("101 + 2147483600 does not fit"));
    });
}

#[test]
fn a_correlated_subquery_does_not_copy_those_before_it() {
    on_a_large_stack(|| async {
        for (term, wanted) in [
            (" + (select max(z) + # from u where z > x)", ["102", "null"]),
            (" + (select z + # from u where z > x)", ["102", "null"]),
            (" + int(exists (select # from u where z > x))", ["0", "12"]),
            (" + int(x + # in (select z + x from u))", ["1", "1"]),
            (" + int(x + # not in (select z from u))", ["11", "12"]),
        ] {
            let sql = format!("with u(z) as (values (2)) select 0{} from values (1), (5) t(x)", numbered(term, 12));
            assert_eq!(values(&sql).await, wanted, "{term}");
        }
    });
}

#[test]
fn a_join_hashes_a_key_that_every_branch_of_an_or_compares() {
    on_a_large_stack(|| async {
        let on = "(a.k = b.k and a.n < b.n) or (a.n + b.n = 4 and a.k = b.k)";
        for (kind, wanted) in [("inner", &["1", "2"][..]), ("left", &["1", "2", "null"])] {
            let sides = ["(1, 1), (2, 3), (3, 0)", "(1, 2), (2, 1), (2, 2)"];
            let sql =
                format!("select b.k from values {} a(k, n) {kind} join values {} b(k, n) on {on}", sides[0], sides[1]);
            let state = medal_sql::session_state(Default::default(), Default::default());
            let has_key = |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::Join(join) if join.on.len() == 1));
            assert!(state.optimize(&plan(&sql).unwrap().plan).unwrap().exists(has_key).unwrap(), "{kind}");
            assert_eq!(values(&sql).await, wanted);
        }
    });
}
