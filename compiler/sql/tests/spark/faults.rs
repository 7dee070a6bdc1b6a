//! What a user is told about SQL that is wrong, too large, or fails on its rows.

use medal_sql::ErrorKind::{self, *};

use crate::interface::mapping;
use crate::run;

#[track_caller]
fn check(sql: &str, kind: ErrorKind, place: &str, says: &str) {
    let error = mapping(sql).unwrap_err().remove(0);
    assert_eq!((error.kind, &sql[error.span.clone().unwrap()]), (kind, place), "{error:?}");
    assert!(format!("{error} {}", error.help.as_deref().unwrap_or("")).contains(says), "{error:?}");
}

#[test]
fn an_error_has_its_place_and_its_fix() {
    check("select 'é', c.nmae from silver.customer c", UnknownColumn, "c.nmae", "did you mean `Name`");
    check("select x.name from silver.customer c", UnknownColumn, "x.name", "did you mean `c.name`");
    check("select 1 from silver.custmer", UnknownTable, "silver.custmer", "no table");
    check("select 1 from customer", UnknownTable, "customer", "silver.customer");
    check("select @loaddate", UnknownParameter, "@loaddate", "@loaddatetime");
    check("select getdate()", UnknownFunction, "getdate", "@loaddatetime");
    check("select date_bin(1)", UnknownFunction, "date_bin", "no function");
    check("select current_date", NonDeterministic, "current_date", "@loaddatetime");
    check("select 1 + rand()", NonDeterministic, "rand()", "hash");
    check("select id from silver.customer a, silver.customer b", Ambiguous, "id", "`a.Id` or `b.Id`");
    check("select name, count(*) from silver.customer group by id", Grouping, "name", "group by");
    check("select 1 from silver.customer where sum(id) > 1", Grouping, "sum(id)", "having");
    check("select year(id) from silver.customer", Type, "id", "expected date");
    check("select md5(id) from silver.customer", Type, "md5(id)", "cast(… as string)");
    check("select isnull(1, 2)", Type, "isnull(1, 2)", "coalesce");
    check("select date_format(@loaddatetime, 'YYYY')", Type, "date_format(@loaddatetime, 'YYYY')", "`yyyy`");
    check("select cast(1 as datetime)", Type, "datetime", "timestamp");
    check("select top 1 id from silver.customer", Syntax, "top", "limit");
    check("select id, from silver.customer", Syntax, "from", "an expression");
    check("select 'open", Syntax, "'", "never closed");
    check("select 1; select 2", Syntax, "select", "one query");
}

#[test]
fn every_unknown_name_is_reported_at_once() {
    let sql = "select one, upper(two), three(id) from silver.customer where four > @five";
    let places: Vec<_> = mapping(sql).unwrap_err().into_iter().map(|error| &sql[error.span.unwrap()]).collect();
    assert_eq!(places, ["one", "two", "three", "four", "@five"]);
}

#[tokio::test]
async fn a_row_that_fails_is_named() {
    for (value, says) in [
        ("i + 1", "overflow: 2147483647 + 1 does not fit in int"),
        ("m / 0", "division by zero in 12.50 / 0"),
        ("cast(s as date)", "'n/a' cannot be cast to date"),
        ("cast(m as decimal(2,1))", "12.50 does not fit in decimal(2,1)"),
        ("to_date(s, 'dd/MM/yyyy')", "'n/a' does not match the pattern 'dd/MM/yyyy'"),
    ] {
        let error =
            run(&format!("select {value} from values (2147483647, 12.50, 'n/a') t(i, m, s)")).await.unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}

#[tokio::test]
async fn a_flag_in_a_regular_expression_holds_only_where_java_says() {
    for (pattern, matches) in [("(?s)a.b", true), ("(?s:a).b", false), ("(?s)a(?-s).b", false), ("(?s)(?-s:a).b", true)]
    {
        let sql = format!("select 1 from values (1) t(x) where concat('a', chr(13), 'b') rlike '{pattern}'");
        assert_eq!(run(&sql).await.map(|(_, rows)| rows.len()), Ok(usize::from(matches)), "{pattern}");
    }
}

/// SQL of each shape that grows, at a size.
fn shapes(size: usize) -> Vec<String> {
    let chain = |link: &str| {
        (1..=size)
            .map(|n| link.replace("NEXT", &n.to_string()).replace("LAST", &(n - 1).to_string()))
            .collect::<String>()
    };
    vec![
        format!("select {}x{} from values (1) t(x)", "abs(".repeat(size), ")".repeat(size)),
        format!("select {}1{}", "(".repeat(size), ")".repeat(size)),
        format!("select {}x from values (true) t(x)", "not ".repeat(size)),
        format!("select {}0{} from values (1) t(x)", chain("case when x = -NEXT then 1 else "), " end".repeat(size)),
        format!("{}select 1 x{}", "select x from (".repeat(size), ")".repeat(size)),
        format!("with t0 as (select 1 x){} select x from t{size}", chain(", tNEXT as (select max(x) x from tLAST)")),
        format!("select t0.x from values (1) t0(x){}", chain(" left join values (1) tNEXT(x) on tNEXT.x = t0.x")),
        format!("select x0{} from values (1) t(x0)", chain(", abs(xLAST) xNEXT")),
    ]
}

#[test]
fn deep_sql_runs_within_the_limits() {
    crate::on_a_large_stack(run_deep_sql);
}

async fn run_deep_sql() {
    for sql in shapes(90) {
        assert_eq!(run(&sql).await.map(|(_, rows)| rows.len()), Ok(1), "{sql}");
    }
    let aliases =
        (1..4).map(|n| format!(", {}x{}{} x{n}", "abs(".repeat(80), n - 1, ")".repeat(80))).collect::<String>();
    assert!(run(&format!("select x3 from (select x0{aliases} from values (1) t(x0))")).await.is_ok());
    let wide = format!("select x from values (1) t(x) where {}", vec!["x + 0 = 1"; 500].join(" or "));
    assert!(run(&wide).await.is_ok());
}

#[test]
fn sql_past_a_limit_is_refused() {
    let doubling = (1..60).map(|n| format!(", t{n} as (select x from t{0} union all select x from t{0})", n - 1));
    let more = [
        format!("with t0 as (select 1 x){} select x from t59", doubling.collect::<String>()),
        format!("select id{} from silver.customer", " + id".repeat(10_001)),
        format!("select cast(null as {}int{})", "array<".repeat(5000), ">".repeat(5000)),
        format!("select '{}'", "x".repeat(1 << 20)),
    ];
    for sql in shapes(5000).into_iter().chain(more) {
        assert_eq!(mapping(&sql).map(drop).map_err(|errors| errors[0].kind), Err(TooLarge), "{}", &sql[..80]);
    }
}

#[test]
fn a_script_cut_short_anywhere_is_answered_without_a_panic() {
    let sql = "create temp view v as select * except (name) from silver.customer;
        with w(a) as (values (1)) select `id`, sum(1.5e1) over (order by 'é' rows 1 preceding), interval '1-2' year to month,
        transform(array(1), (x, i) -> x)[0]::string from v lateral view explode(map(1, 2)) e as k, j
        where id not in (select a from w) /* é */ group by rollup(id) order by 1 limit 1";
    assert!(mapping(sql).is_ok(), "{:?}", mapping(sql));
    for (end, _) in sql.char_indices() {
        for error in mapping(&sql[..end]).err().unwrap_or_default() {
            assert!(sql[..end].get(error.span.clone().unwrap()).is_some(), "{error:?}");
        }
    }
}

#[test]
fn the_engines_plans_and_requests_for_bug_reports_are_not_shown() {
    use datafusion::error::DataFusionError::{self, Execution, Internal, NotImplemented, Plan};
    let plan = "ProjectionExec: expr=[a@0 as a]\n  DataSourceExec: partitions=1";
    let internal = || Internal(format!("Assertion failed: {plan}"));
    let errors: [DataFusionError; 5] = [
        internal(),
        internal().context("Projection: t.a\n  TableScan: t"),
        Execution(internal().to_string()),
        Plan(format!("Plan: [{plan}] does not satisfy order requirements")),
        NotImplemented("Physical plan does not support logical expression Exists(Exists { TableScan: t })".into()),
    ];
    for error in errors {
        let message = medal_sql::engine_message(&error);
        assert!(message.starts_with(crate::ENGINE_FAILED), "{message}");
        assert!(["Exec:", "TableScan", "DataFusion", "bug", "@", "\n"].iter().all(|part| !message.contains(part)));
    }
    let fault = Execution("'x' cannot be cast to int".into()).context("Optimizer rule 'simplify_expressions' failed");
    assert_eq!(medal_sql::engine_message(&fault), "'x' cannot be cast to int");
}

#[tokio::test]
async fn a_recursion_that_multiplies_its_rows_is_stopped() {
    let sql = "with recursive r(n) as (select 1 union all select n + 1 from r, range(8)) select count(*) from r";
    assert!(run(sql).await.unwrap_err().contains("more than 1000000 rows in one level"));
}
