//! Rows that a watermark alone would miss, or would land twice.

use medal_plan::Load;

use super::databases::{Session, puller, urls};
use super::{Puller, fresh_name, setting};

/// A table with `id` and a watermark `mark`, of which only `id` is shown.
struct Watched {
    table: String,
    session: Session,
    puller: Puller,
}

impl Watched {
    async fn new(url: &str, mark_type: &str, overlap: u64, load: Load) -> Self {
        let (table, mut session) = (fresh_name(), Session::open(url).await);
        session.run(&format!("create table {table} (id int, mark {mark_type} null)")).await;
        let mut puller = puller(url, &table, "id int", Some(("mark", overlap)));
        (puller.source.load, puller.source.drop) = (load, vec!["mark".into()]);
        Self { table, session, puller }
    }

    /// Runs the statements, in which `T` is the table, and gives the ids that the next pull lands.
    async fn after(&mut self, sql: &str) -> Vec<i32> {
        self.session.run(&sql.replace('T', &self.table)).await;
        let rows = self.puller.rows().await.unwrap_or_default();
        let id = |row: &String| row.split(' ').find_map(|cell| cell.strip_prefix("id=")?.parse().ok()).unwrap();
        itertools::sorted(rows.iter().map(id)).collect()
    }
}

fn many(ids: std::ops::Range<i32>, mark: &str) -> String {
    format!("insert into T values {}", itertools::join(ids.map(|id| format!("({id}, {mark})")), ","))
}

#[tokio::test]
async fn events_that_share_a_watermark_land_once() {
    for url in urls() {
        for mark in ["'2026-01-01'", "null"] {
            let mut events = Watched::new(&url, "date", 300, Load::Append).await;
            assert_eq!(events.after(&many(0..3_000, mark)).await.len(), 3_000);
            assert_eq!(events.after(&format!("delete from T where id = 7; {}", many(0..2, mark))).await, [0, 1]);
            assert_eq!(
                events.after(&format!("alter table T add c int; insert into T values (-1, {mark}, 1)")).await,
                [-1]
            );
            assert_eq!(events.after("alter table T drop c").await, [0; 0]);
            assert_eq!(events.puller.warned(), [""; 0]);
        }
    }
}

#[tokio::test]
async fn a_position_with_only_a_count_and_a_sum_goes_on_without_repeats() {
    for url in urls() {
        let mut events = Watched::new(&url, "int", 0, Load::Changes).await;
        events.after(&many(0..2_000, "1")).await;
        let mut position: serde_json::Value = events.puller.position.take().unwrap().parse().unwrap();
        position.as_object_mut().unwrap().retain(|name, _| ["table", "watermark", "span", "window"].contains(&&**name));
        (events.puller.position, events.puller.source.load) = (Some(position.to_string()), Load::Append);
        assert_eq!(events.after("insert into T values (-1, 1)").await, [-1]);
        events.puller.position = Some(position.to_string());
        assert_eq!(events.after("delete from T where id = 0").await.len(), 2_000);
        assert_eq!(events.puller.warned(), ["rows-repeated 2000"]);
    }
}

#[tokio::test]
async fn a_row_behind_the_overlap_is_loaded_or_else_named() {
    for url in urls() {
        let time = if url.starts_with("mysql") { "datetime(6)" } else { "timestamp" };
        let times =
            ["2026-10-25 02:10:00", "2026-10-25 02:11:00", "2026-10-25 02:12:00", "2026-10-25 02:59:00", "2020-01-01"];
        let days = ["2026-01-01", "2026-01-02", "2026-01-03", "2026-10-25", "2020-01-01"];
        let kinds = [(time, times), ("date", days), ("bigint", ["5000", "5001", "5002", "9000", "-7"])];
        for ((mark_type, [first, between, last, high, ancient]), load) in
            itertools::iproduct!(kinds, [Load::Changes, Load::Append])
        {
            let mut rows = Watched::new(&url, mark_type, 60, load).await;
            rows.after(&format!("insert into T values (1, '{first}'), (2, '{last}'), (3, '{high}')")).await;
            assert_eq!(rows.after(&format!("insert into T values (4, '{ancient}')")).await, [4]);
            assert_eq!(rows.puller.warned(), ["rows-late 1"]);
            let landed = rows.after(&format!("insert into T values (5, '{between}')")).await;
            let expected =
                if load == Load::Append { (vec![], "rows-missed 1") } else { (vec![1, 2, 5], "rows-late 1") };
            assert_eq!((landed, &*rows.puller.warned().concat()), expected, "{mark_type}");
            assert_eq!(rows.after("delete from T where id in (1, 4)").await, [0; 0]);
            assert_eq!(rows.puller.warned(), [""; 0]);
        }
    }
}

#[tokio::test]
async fn changes_go_on_after_a_row_from_the_future_and_after_the_watermark_goes_back() {
    for (url, load) in itertools::iproduct!(urls().collect::<Vec<_>>(), [Load::Changes, Load::Append]) {
        let mut rows = Watched::new(&url, "int", 10, load).await;
        assert_eq!(rows.after("insert into T values (1, 100), (2, 2000000000)").await, [1, 2]);
        assert_eq!(rows.after("insert into T values (3, 500)").await, [3]);
        assert_eq!(rows.after("delete from T; insert into T values (4, 1)").await, [4]);
        assert_eq!(rows.puller.warned()[0], "watermark-went-back 1");
        assert_eq!(rows.after("insert into T values (5, 2)").await, [5]);
        assert_eq!(rows.puller.warned(), [""; 0]);
    }
}

#[tokio::test]
async fn events_land_from_a_table_that_is_filled_anew_and_not_again_from_one_that_is_restored() {
    for url in urls() {
        let mut events = Watched::new(&url, "int", 10, Load::Append).await;
        assert_eq!(events.after("insert into T values (1, 1), (2, 2), (3, 3), (4, 500)").await, [1, 2, 3, 4]);
        assert_eq!(events.after("delete from T where id = 4").await, [0; 0]);
        assert_eq!(events.puller.warned(), ["watermark-went-back 1"]);
        assert_eq!(events.after("insert into T values (5, 4), (6, 500)").await, [5, 6]);
        assert_eq!(events.after("truncate table T; insert into T values (7, 1), (8, 2)").await, [7, 8]);
        assert_eq!(events.puller.warned(), ["watermark-went-back 1"]);
    }
}

#[tokio::test]
async fn a_zero_date_is_no_watermark() {
    let Some(url) = setting("MEDAL_TEST_MYSQL") else { return };
    for mark_type in ["date", "datetime", "timestamp"] {
        let mut rows = Watched::new(&url, mark_type, 60, Load::Append).await;
        assert_eq!(rows.after("set sql_mode = ''; insert into T values (1, '2026-01-01'), (2, 0)").await, [1, 2]);
        assert_eq!(rows.after("insert into T values (3, 0), (4, null)").await, [3, 4]);
        assert_eq!(rows.after("insert into T values (5, '2026-02-01')").await, [5]);
        assert_eq!(rows.puller.warned(), [""; 0]);
    }
}

#[tokio::test]
async fn no_event_lands_twice_and_each_that_is_missed_is_counted() {
    use rand::{RngExt, SeedableRng};
    for (url, seed) in urls().zip(0..) {
        let mut random = rand::rngs::StdRng::seed_from_u64(seed);
        let mut events = Watched::new(&url, "int", 20, Load::Append).await;
        let (mut landed, mut missed, mut waiting) = (Vec::new(), 0, 0);
        for id in 0..40 {
            let mark = id * 10 - if random.random_bool(0.4) { random.random_range(0..200) } else { 0 };
            let new = events.after(&format!("insert into T values ({id}, {mark})")).await;
            waiting = events.puller.warnings.iter().filter(|own| own.code == "rows-missed").map(|own| own.count).sum();
            if !new.is_empty() {
                missed += std::mem::take(&mut waiting);
            }
            landed.extend(new);
        }
        assert!(itertools::Itertools::all_unique(&mut landed.iter()), "seed {seed}");
        assert_eq!(landed.len() as u64 + missed + waiting, 40, "seed {seed}");
    }
}
