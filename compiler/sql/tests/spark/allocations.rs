//! The kernels that keys and money go through allocate for each batch, and never for each row.

use crate::{batches, plan};

fn allocations(expression: &str, rows: u64) -> u64 {
    let table = format!(
        "select id, 'Order-' || id s, cast(id / 8 as decimal(18,2)) m, date_add(date'2020-01-01', int(id)) d, \
         timestamp_millis(id * 1234567) ts from range({rows})"
    );
    let query = plan(&format!("select {expression} from ({table})")).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    allocation_counter::measure(|| drop(runtime.block_on(batches(&query.plan)).unwrap())).count_total
}

#[test]
fn hot_kernels_do_not_allocate_for_each_row() {
    let added = |expression| allocations(expression, 4_000).saturating_sub(allocations(expression, 2_000));
    for expression in [
        "sha2(concat_ws('~', s, id, m, d, ts, id / 3, id > 5), 256), md5(concat(s, id)), xxhash64(s, m, d), hash(s, ts)",
        "m * 1.21 + m - 1, round(m / 3, 2), m % 7, id div 2, double(cast(m * 1e6BD as decimal(38,10))), int(m)",
        "year(d), trunc(d, 'month'), date_trunc('hour', ts), add_months(d, 1), datediff(ts, d), last_day(d)",
        "date_format(ts, 'yyyyMMdd HH:mm'), to_date(string(d), 'yyyy-MM-dd'), from_utc_timestamp(ts, 'Europe/Paris')",
        "upper(s), lower(s), initcap(s), trim(s), substr(s, 3, 4), replace(s, '-', ''), lpad(s, 20, '0')",
        "bigint(string(id)), cast(string(m) as decimal(18,2)), timestamp(string(ts)), coalesce(nullif(s, ''), 'x')",
    ] {
        assert!(added(expression) < 500, "{expression}");
    }
    assert!(added("soundex(s)") >= 2_000, "the count does not see a kernel that allocates");
}
