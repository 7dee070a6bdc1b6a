//! medal's own operators against DataFusion's, over keys and values of each type, with nulls and extremes.

use std::sync::Arc;

use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::SessionConfig;
use itertools::Itertools;
use medal_sql::{InMemoryOperators, Rules};
use rand::prelude::*;

use crate::{on_a_large_stack, plan};

const COLUMNS: [(&str, [&str; 4]); 6] = [
    ("small", ["1", "2", "3", "-7"]),
    ("wide", ["-9223372036854775808L", "0L", "5L", "9223372036854775807L"]),
    ("money", ["-1.50BD", "0.00BD", "2.25BD", "99999999999999999999999.99BD"]),
    ("text", ["''", "'a'", "'ab'", "'é'"]),
    ("day", ["date '1900-01-01'", "date '2026-01-01'", "date '2026-01-02'", "date '9999-12-31'"]),
    ("real", ["-0.0D", "0.0D", "1.5D", "double('NaN')"]),
];

fn table(rng: &mut StdRng, rows: usize) -> String {
    let mut value = |values: &[&str; 4], row| {
        if row > 0 && rng.random_bool(0.2) { "null".to_owned() } else { values[rng.random_range(0..4)].to_owned() }
    };
    let rows = (0..rows)
        .map(|row| format!("({row}, {})", COLUMNS.iter().map(|(_, values)| value(values, row)).join(", ")))
        .join(", ");
    format!("(select * from values {rows} v(id, {}))", COLUMNS.map(|(name, _)| name).join(", "))
}

/// The query's rows are the same with either set of operators, and the plan that asks for medal's has this one.
async fn assert_same(sql: &str, operator: &str) {
    let (logical, mut answers) = (plan(sql).unwrap_or_else(|errors| panic!("{sql}: {errors:?}")).plan, Vec::new());
    let config = SessionConfig::new().with_target_partitions(3).with_batch_size(7);
    for (rules, config) in
        [(Rules::All, config.clone().with_extension(Arc::new(InMemoryOperators))), (Rules::Essential, config)]
    {
        let state = rules.session_state(config, Arc::default());
        let physical = state.create_physical_plan(&logical).await.unwrap();
        let shown = displayable(&*physical).indent(false).to_string();
        assert_eq!(shown.contains(operator), rules == Rules::All, "{sql}\n{shown}");
        let rows = pretty_format_batches(&collect(physical, state.task_ctx()).await.unwrap()).unwrap().to_string();
        answers
            .push(rows.lines().skip(3).filter(|line| line.starts_with('|')).map(str::to_owned).sorted().collect_vec());
    }
    assert_eq!(answers[0], answers[1], "{sql}");
}

#[test]
fn windows_are_those_of_datafusion() {
    on_a_large_stack(|| async {
        let rng = &mut StdRng::seed_from_u64(1);
        for _ in 0..60 {
            let mut names = |most| {
                let count = rng.random_range(0..=most);
                COLUMNS.sample(rng, count).map(|(name, _)| *name).collect_vec()
            };
            let (partition, order) = (names(2), names(3));
            let directions = ["", " desc", " nulls last", " desc nulls first"];
            let order = order.iter().map(|name| format!("{name}{}", directions.choose(rng).unwrap())).collect_vec();
            let has_ties = !order.is_empty() && rng.random();
            let order = order.into_iter().chain((!has_ties).then(|| "id".to_owned())).join(", ");
            let partition =
                if partition.is_empty() { String::new() } else { format!("partition by {}", partition.join(", ")) };
            let (frames, others): (&[_], _) = match has_ties {
                true => {
                    (&["", "range between current row and unbounded following"], ["rank()", "dense_rank()", "count(*)"])
                }
                false => (
                    &[
                        "rows between 3 preceding and 1 preceding",
                        "rows between 2 following and 4 following",
                        "rows between 1 preceding and current row",
                    ],
                    ["row_number()", "lag(text, 2)", "lead(real)"],
                ),
            };
            let (over, frame) = (format!("over ({partition} order by {order}"), frames.choose(rng).unwrap());
            let framed = ["sum(small)", "sum(money)", "count(text)", "min(text)", "max(day)", "min(wide)"]
                .map(|call| format!("{call} {over} {frame})"));
            let calls = framed.into_iter().chain(others.map(|call| format!("{call} {over})"))).join(", ");
            assert_same(&format!("select id, {calls} from {} t", table(rng, 30)), "InMemoryWindowExec").await;
        }
    });
}

#[test]
fn range_joins_are_those_of_datafusion() {
    on_a_large_stack(|| async {
        let rng = &mut StdRng::seed_from_u64(2);
        let ranges = [
            "l.small between r.small and r.id",
            "r.wide < l.wide and l.wide <= r.id",
            "l.day >= r.starts and l.day < r.ends",
        ];
        let others =
            ["true", "l.text = r.text", "l.money = r.money and l.small = r.small and 7 / (l.id + 1) > 1", "r.id > 99"];
        for ((range, other), kind) in ranges.iter().cartesian_product(others).cartesian_product(["inner", "left"]) {
            let spans = format!(
                "(select *, timestamp '2026-01-02' + make_dt_interval(id - 3) as ends, timestamp(day) as starts from {} s)",
                table(rng, 15)
            );
            let sql = format!(
                "select l.id, r.id, r.text from {} l {kind} join {spans} r on {range} and {other}",
                table(rng, 25)
            );
            assert_same(&sql, "RangeJoinExec").await;
        }
    });
}

#[test]
fn subtotals_from_the_finest_groups_are_those_from_every_row() {
    on_a_large_stack(|| async {
        let rng = &mut StdRng::seed_from_u64(3);
        for sets in
            ["rollup (text, small % 2)", "cube (text, small % 2)", "grouping sets ((text), (text), (small % 2), ())"]
        {
            let totals = "count(*), count(day), sum(money), sum(id) filter (where wide > 0), min(day), max(text), grouping(text)";
            assert_same(
                &format!("select text, small % 2, {totals} from {} t group by {sets}", table(rng, 40)),
                "_medal_finest",
            )
            .await;
        }
    });
}
