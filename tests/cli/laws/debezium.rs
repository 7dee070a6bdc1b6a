//! Law 2 for a change feed, against the database that made it: a simulated one, whose clock runs backwards at times.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};

use super::{Engine, Trial, block_on, compile, seeds};

const MANIFEST: &str = "[source]\nfiles = 'in/{company}/{yyyy-MM-dd}.jsonl'\nformat = 'debezium'\nload = 'changes'\n\
    [bronze.columns]\ncompany = 'string'\nid = 'int'\nlarge = 'string'\nsmall = 'int'\n[silver]\nkey = ['company', 'id']";
const LEFT_OUT: &str = "__debezium_unavailable_value";
const YEAR_1900: i64 = -2_208_988_800;

#[derive(Clone, PartialEq)]
struct Row {
    large: String,
    small: u32,
}

struct Version {
    from: i64,
    row: Row,
    is_deleted: bool,
}

#[derive(Default)]
struct Database {
    is_mysql: bool,
    position: u64,
    second: i64,
    rows: BTreeMap<u32, Row>,
    log: Vec<String>,
    history: BTreeMap<u32, Vec<Version>>,
}

impl Database {
    fn new(rng: &mut StdRng, is_mysql: bool) -> Self {
        let mut database = Self { is_mysql, position: rng.random_range(1..999), ..Self::default() };
        // The snapshot is slow, so the first changes are dated before its rows.
        database.second = 1_767_229_999;
        for id in 0..3 {
            let row = Row { large: format!("first {id}"), small: 0 };
            database.send("r", Value::Null, image(id, &row.large, 0));
            database.history.insert(id, vec![Version { from: YEAR_1900, row: row.clone(), is_deleted: false }]);
            database.rows.insert(id, row);
        }
        for turn in 0..30 {
            database.position += rng.random_range(1..500);
            let lag = if rng.random_bool(0.15) { rng.random_range(1..6) } else { 0 };
            // The last term keeps any two transactions from sharing a second.
            database.second = 1_767_225_600 + (turn - lag) * 1_000 + turn;
            database.change(rng);
        }
        database
    }

    fn change(&mut self, rng: &mut StdRng) {
        let (id, other, small) = (rng.random_range(0..5), rng.random_range(0..7), rng.random_range(0..2));
        let large = format!("at {}", self.position);
        let Some(old) = self.rows.get(&id).cloned() else {
            self.send("c", Value::Null, image(id, &large, small));
            return self.set(id, Some(Row { large, small }));
        };
        match rng.random_range(0..20) {
            0 => {
                self.send("t", Value::Null, Value::Null);
                self.rows.clone().into_keys().for_each(|id| self.set(id, None));
            }
            1..3 => {
                self.send("d", json!({ "id": id }), Value::Null);
                self.set(id, None);
            }
            way @ 3..11 if !self.rows.contains_key(&other) => {
                if way < 8 {
                    self.send("d", json!({ "id": id }), Value::Null);
                    self.send("c", Value::Null, image(other, LEFT_OUT, small));
                } else {
                    self.send("u", image(id, &old.large, old.small), image(other, &old.large, small));
                }
                self.set(id, None);
                self.set(other, Some(Row { small, ..old }));
            }
            11..15 => {
                self.send("u", Value::Null, image(id, &large, small));
                self.set(id, Some(Row { large, small }));
            }
            _ => {
                self.send("u", Value::Null, image(id, LEFT_OUT, small));
                self.set(id, Some(Row { small, ..old }));
            }
        }
    }

    fn send(&mut self, op: &str, before: Value, after: Value) {
        let source = match self.is_mysql {
            true => json!({ "ts_ms": self.second * 1_000, "file": "binlog.000001", "pos": self.position, "row": 0 }),
            false => json!({ "ts_ms": self.second * 1_000, "lsn": self.position }),
        };
        self.log.push(json!({ "op": op, "before": before, "after": after, "source": source }).to_string());
    }

    /// A version never starts before the one that it follows, and takes its place if they would start together.
    fn set(&mut self, id: u32, row: Option<Row>) {
        if self.rows.get(&id) == row.as_ref() {
            return;
        }
        self.rows.remove(&id);
        self.rows.extend(row.clone().map(|row| (id, row)));
        let versions = self.history.entry(id).or_default();
        let from = versions.pop_if(|last| last.from >= self.second).map_or(self.second, |replaced| replaced.from);
        let live = versions.last().filter(|last| !last.is_deleted).map(|last| last.row.clone());
        if live != row {
            versions.push(Version { from, is_deleted: row.is_none(), row: row.or(live).unwrap() });
        }
    }
}

fn image(id: u32, large: &str, small: u32) -> Value {
    json!({ "id": id, "large": large, "small": small })
}

async fn trial(seed: u64, engine: Engine) {
    let (mut rng, plan) = (StdRng::seed_from_u64(seed), compile([("sources/t.toml".into(), MANIFEST.into())]));
    let (mut files, mut versions, mut rows) = (BTreeMap::<_, Vec<String>>::new(), Vec::new(), Vec::new());
    for company in ["be", "nl"] {
        let database = Database::new(&mut rng, seed.is_multiple_of(2));
        for (place, event) in database.log.iter().enumerate() {
            // Some events are in another partition's file, and some are sent twice.
            for _ in 0..if rng.random_bool(0.1) { 2 } else { 1 } {
                let day = if rng.random_bool(0.08) { rng.random_range(0..6) } else { place * 6 / database.log.len() };
                files.entry((day + 1, company)).or_default().push(event.clone());
            }
        }
        for (id, history) in &database.history {
            versions.extend(history.iter().map(|Version { from, row, is_deleted }| {
                format!("{company}|{id}|{}|{}|{from}|{is_deleted}", row.large, row.small)
            }));
        }
        rows.extend(database.rows.iter().map(|(id, row)| format!("{company}|{id}|{}|{}", row.large, row.small)));
    }
    let mut files = Vec::from_iter(files);
    if seed % 4 > 1 {
        files.shuffle(&mut rng);
    }
    let mut trial = Trial::new(&plan, seed, engine).await;
    for run in files.chunks(2) {
        for ((day, company), events) in run {
            trial.project.write(&format!("in/{company}/2026-01-0{day}.jsonl"), events.join("\n"));
        }
        trial.apply().await;
    }
    versions.sort();
    let live = "select company, id, large, small from silver.t where sys_isactive and not sys_isdeleted";
    assert_eq!(trial.rows(live).await[1..], rows, "seed {seed}");
    let all = "select company, id, large, small, cast(sys_validfrom as bigint) as s, sys_isdeleted from silver.t";
    assert_eq!(trial.rows(all).await[1..], versions, "seed {seed}");
    trial.assert_equals_a_rebuild(&format!("seed {seed}")).await;
}

#[test]
fn a_feed_in_any_order_gives_the_history_of_its_database() {
    seeds(0..6).for_each(|seed| block_on(trial(seed, None)));
}

#[cfg(all(feature = "cluster", unix))]
#[test]
fn a_feed_gives_the_same_on_a_cluster() {
    let cluster = crate::cluster::Cluster::start();
    block_on(trial(4, Some(std::sync::Arc::new(cluster.client()))));
    cluster.assert_all_worked();
}
