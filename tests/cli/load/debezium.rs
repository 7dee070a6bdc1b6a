//! What a change feed does that a simulated database does not.

use serde_json::{Value, json};

use crate::harness::Project;

const LIVE: &str = "select id, name from silver.t where sys_isactive and not sys_isdeleted";

fn feed() -> Project {
    let project = Project::one_source();
    project.edit("sources/t.toml", "*.csv\"\nload = \"full\"", ".jsonl\"\nload = 'changes'\nformat = 'debezium'");
    project
}

fn row(id: u32, name: &str) -> Value {
    json!({ "id": id, "name": name, "amount": 1 })
}

fn event(second: i64, lsn: Option<u32>, op: &str, before: Value, after: Value) -> Value {
    let source = json!({ "ts_ms": 1_767_225_600_000 + second * 1_000, "lsn": lsn });
    json!({ "op": op, "before": before, "after": after, "source": source })
}

fn write(second: i64, lsn: u32, op: &str, id: u32, name: &str) -> Value {
    event(second, Some(lsn), op, Value::Null, row(id, name))
}

fn land<'a>(project: &'a Project, day: u32, events: &[Value]) -> &'a Project {
    project.write(&format!("in/2026-01-{day:02}.jsonl"), lines(events))
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

#[test]
fn a_transaction_that_was_open_when_the_snapshot_began_still_counts() {
    let project = feed();
    land(&project, 1, &[write(5, 100, "r", 1, "read")]).run("apply");
    land(&project, 2, &[write(6, 90, "u", 1, "committed later")]).run("run").omits("warning");
    assert_eq!(project.rows(LIVE), ["1|committed later"]);
    project.run("verify");
}

#[test]
fn an_event_with_no_position_takes_its_place_by_time() {
    let project = feed();
    land(&project, 1, &[write(1, 10, "c", 1, "a"), write(2, 20, "c", 2, "b"), write(3, 30, "c", 3, "c")]).run("apply");
    let tombstone = |id: u32| event(5, None, "d", json!({ "id": id }), Value::Null);
    land(&project, 2, &[tombstone(1), tombstone(2), tombstone(9)]).run("run").omits("warning");
    land(&project, 3, &[write(6, 40, "c", 2, "again"), event(7, None, "r", Value::Null, row(3, "read"))]).run("run");
    assert_eq!(project.rows(LIVE), ["2|again", "3|read"]);
    project.run("verify");
}

#[test]
fn rows_that_swap_their_keys_both_stay() {
    let project = feed();
    land(&project, 1, &[write(1, 10, "c", 1, "a"), write(1, 11, "c", 2, "b")]).run("apply");
    let swap = [event(2, Some(20), "u", row(1, "a"), row(2, "a")), event(2, Some(21), "u", row(2, "b"), row(1, "b"))];
    land(&project, 2, &swap).run("run");
    assert_eq!(project.rows(LIVE), ["1|b", "2|a"]);
}

#[test]
fn a_mysql_failover_starts_a_log_that_follows_the_last() {
    let project = feed();
    let on = |server: u32, second, pos: u32, name| {
        let mut event = write(second, 0, "u", 1, name);
        event["source"] =
            json!({ "ts_ms": event["source"]["ts_ms"], "file": "bin.000001", "pos": pos, "server_id": server });
        event
    };
    land(&project, 1, &[on(1, 1, 900, "a"), on(1, 2, 950, "b")]).run("apply");
    land(&project, 2, &[on(2, 9, 4, "replaced"), on(2, 8, 5, "c")]).run("run").omits("warning");
    assert_eq!(project.rows("select name, second(sys_validfrom) as s from silver.t"), ["a|1", "b|2", "c|9"]);
    project.run("verify");
}

#[test]
fn a_new_log_and_a_value_that_nothing_gives_are_told() {
    let project = feed();
    land(&project, 1, &[write(1, 900, "c", 1, "a"), write(2, 901, "u", 2, "__debezium_unavailable_value")]);
    project.run("apply").says("a large value is null").says("id = 2");
    land(&project, 2, &[write(60, 4, "u", 1, "b")]).run("run").says("1 overruled event").says("a new log");
}

#[test]
fn a_delete_without_its_own_part_of_the_key_is_quarantined() {
    let project = feed();
    project.edit("sources/t.toml", "in/", "in/{name}/").edit("sources/t.toml", "[\"id\"]", "['name', 'id']");
    let events = [write(1, 10, "c", 1, ""), event(2, Some(20), "d", Value::Null, Value::Null)];
    project.write("in/nl/2026-01-01.jsonl", lines(&events)).run("apply").says("carries no key");
    assert_eq!(project.rows(LIVE), ["1|nl"]);
}
