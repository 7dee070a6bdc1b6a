//! A row that is missing from a full extract is a delete, so an extract must see every row.

use std::time::Duration;

use super::databases::{Session, puller, urls};
use super::{fresh_name, setting};

/// A new user of PostgreSQL, and its URL.
async fn new_user(url: &str, session: &mut Session) -> (String, String) {
    let user = fresh_name();
    session.run(&format!("create role {user} login password 's3cret p@ss'")).await;
    (url.replace("//medal:", &format!("//{user}:")), user)
}

#[tokio::test]
async fn a_table_that_is_reloaded_during_a_pull_is_not_seen_empty() {
    let Some(url) = setting("MEDAL_TEST_POSTGRES") else { return };
    let (mut loader, mut watcher) = (Session::open(&url).await, Session::open(&url).await);
    let (user_url, user) = new_user(&url, &mut loader).await;
    let table = "create table T as select 1 as id";
    let reload = "truncate T; insert into T values (2)";
    let ways = [
        (format!("{table}; grant select on T to U"), reload),
        (format!("{table}; grant select (id) on T to U"), reload),
        (
            format!("{table}; grant select on T to U"),
            "drop table T; create table T as select 2 as id; grant select on T to U",
        ),
        (
            "create table T_base as select 1 as id; create materialized view T as table T_base; grant select on T to U"
                .into(),
            "update T_base set id = 2; refresh materialized view T",
        ),
    ];
    // The check for row-level security would wait first, and so hide the race.
    for ((setup, reload), settings) in itertools::iproduct!(ways, ["", "?row_security=on"]) {
        let name = fresh_name();
        let sql = |text: &str| text.replace('T', &name).replace('U', &user);
        loader.run(&sql(&setup)).await;
        loader.run(&sql(&format!("begin; {reload}"))).await;
        let mut puller = puller(&format!("{user_url}{settings}"), &name, "", None);
        let commit = async {
            let waits = format!("select from pg_stat_activity where usename = '{user}' and wait_event_type = 'Lock'");
            let Session::Postgres(watcher) = &mut watcher else { unreachable!() };
            while watcher.query(&waits, &[]).await.unwrap().is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            loader.run("commit").await;
        };
        assert_eq!(tokio::join!(puller.rows(), commit).0.unwrap(), ["id=2"], "{setup}; {reload}");
    }
}

#[tokio::test]
async fn rows_that_a_policy_hides_are_not_deletes() {
    let Some(url) = setting("MEDAL_TEST_POSTGRES") else { return };
    let (table, mut owner) = (fresh_name(), Session::open(&url).await);
    let (url, user) = new_user(&url, &mut owner).await;
    let setup = "create table T as select generate_series(1, 2) as id; alter table T enable row level security; \
        create policy few on T using (id = 1); create view T_view with (security_invoker) as table T; \
        create table T_closed (id int); grant select on T, T_view to U";
    owner.run(&setup.replace('T', &table).replace('U', &user)).await;
    puller(&url, &table, "", None).assert_fails("row_security=on").await;
    puller(&url, &format!("{table}_view"), "", None).assert_fails("row_security=on").await;
    puller(&url, &format!("{table}_closed"), "", None).assert_fails("permission denied").await;
    assert_eq!(puller(&format!("{url}?row_security=on"), &table, "", None).rows().await.unwrap(), ["id=1"]);
    let mut changes = puller(&url, &table, "", Some(("id", 0)));
    assert_eq!(changes.rows().await.unwrap(), ["id=1"]);
    assert_eq!(changes.warned(), ["row-security 1"]);
}

/// The server that `.ci/servers` starts has a `sql_select_limit` of 1.
#[tokio::test]
async fn a_servers_limit_does_not_cut_a_table_short() {
    let Some(url) = setting("MEDAL_TEST_MYSQL") else { return };
    let table = fresh_name();
    Session::open(&url)
        .await
        .run(&format!("create table {table} (a int, b int); insert into {table} values (1, 2), (3, 4)"))
        .await;
    assert_eq!(puller(&url, &table, "", None).rows().await.unwrap(), ["a=1 b=2", "a=3 b=4"]);
}

#[tokio::test]
async fn a_server_that_sends_nothing_is_given_up() {
    for url in urls() {
        let (table, mut holder) = (fresh_name(), Session::open(&url).await);
        let (slow, lock) = match url.starts_with("mysql") {
            true => ("select id, sleep(5) as s from T where id > 1", "lock tables T write"),
            false => ("select id, pg_sleep(5)::text from T where id > 1", "begin; lock table T"),
        };
        let setup = format!("create table T (id int); insert into T values (1), (2); create view T_slow as {slow}");
        holder.run(&setup.replace('T', &table)).await;
        let impatient = format!("{url}?read_timeout=1");
        puller(&impatient, &format!("{table}_slow"), "", None).assert_fails("read_timeout=SECONDS").await;
        holder.run(&lock.replace('T', &table)).await;
        puller(&impatient, &table, "", None).assert_fails("read_timeout=SECONDS").await;
    }
}
