//! Debezium change events: which row an event carries, when it changed, and where that is in the database's log.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray, TimestampMicrosecondArray};
use medal_plan::system;

use super::debezium_value::{self, Encodings};
use super::json::{Field, Table};
use super::json_value::{self, JsonError, Member, Scalar, member};
use crate::Unreadable;
use crate::columns::{Column, Records, Untyped, Values};
use crate::rules::{Heading, Rules};

#[derive(Debug, thiserror::Error)]
enum BadEvent {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error(
        "the record has no `op`, so it is not a Debezium change event: if events are flattened, use format = \"json\""
    )]
    NoOperation,
    #[error("the event's `op` is none of c, r, u, d and t, so it changes no row")]
    UnknownOperation,
    #[error("the event has no time in `source.ts_ms`")]
    NoTime,
    #[error("the event has no row in `after`")]
    NoRow,
}

struct Change {
    op: &'static str,
    micros: i64,
    position: Option<String>,
    unavailable: Option<String>,
}

pub fn read(records: &Records, mut table: Table, untyped: &mut Untyped) -> Result<(), Unreadable> {
    let (rules, mut changes, mut encodings) = (table.rules, Vec::new(), Encodings::default());
    for (row, record) in records.iter() {
        let change = match event(record, rules, &mut encodings) {
            Ok(None) => continue,
            Ok(Some((change, fields))) => table.add(&fields)?.map(|()| change).map_err(BadEvent::from),
            Err(error) => Err(error),
        };
        match change {
            Ok(change) => {
                untyped.rows.push(row);
                changes.push(change);
            }
            Err(error) => untyped.reject(row, record, error.to_string(), rules),
        }
    }
    let text = |part: fn(&Change) -> Option<&str>| Arc::new(changes.iter().map(part).collect::<StringArray>());
    let times = TimestampMicrosecondArray::from_iter_values(changes.iter().map(|change| change.micros));
    let added: [(&str, ArrayRef); 4] = [
        (system::OP, text(|change| Some(change.op))),
        (system::CHANGED_AT, Arc::new(times.with_timezone("UTC"))),
        (system::POSITION, text(|change| change.position.as_deref())),
        (system::UNAVAILABLE, text(|change| change.unavailable.as_deref())),
    ];
    let column =
        |(name, values): (&str, _)| Column::new(Heading { name: name.into(), declared: None }, Values::Typed(values));
    untyped.columns = table.finish().into_iter().chain(added.map(column)).collect();
    Ok(())
}

/// `None` is a tombstone.
fn event<'a>(
    record: &'a str,
    rules: &Rules,
    encodings: &mut Encodings,
) -> Result<Option<(Change, Vec<Field<'a>>)>, BadEvent> {
    if record == "null" {
        return Ok(None);
    }
    let mut event = json_value::members(record)?;
    let schema = member(&event, "schema");
    if event.iter().any(|(name, _)| name == "payload") && member(&event, "op").is_none() {
        let Some(payload) = member(&event, "payload") else { return Ok(None) };
        event = json_value::members(payload)?;
    }
    let op = member(&event, "op").ok_or(BadEvent::NoOperation)?.trim_matches('"');
    let op = ["c", "r", "u", "d", "t"].into_iter().find(|known| *known == op).ok_or(BadEvent::UnknownOperation)?;
    let source = json_value::members(member(&event, "source").ok_or(BadEvent::NoTime)?)?;
    // Older MySQL connectors send the rows of a snapshot as inserts.
    let is_snapshot =
        member(&source, "snapshot").is_some_and(|flag| !["false", "incremental"].contains(&flag.trim_matches('"')));
    let op = if op == "c" && is_snapshot { "r" } else { op };
    let row = match op {
        "t" => None,
        "d" => member(&event, "before"),
        _ => Some(member(&event, "after").ok_or(BadEvent::NoRow)?),
    };
    encodings.use_schema(schema);
    let (mut fields, mut unavailable) = (Vec::new(), Vec::new());
    for (name, json) in row.map(json_value::members).transpose()?.unwrap_or_default() {
        let value = if debezium_value::is_placeholder(json) {
            unavailable.extend((!rules.drops(&name)).then(|| name.trim().to_lowercase()));
            Scalar::Null
        } else {
            encodings.decode(&name, json, rules)?
        };
        fields.push((name, value));
    }
    let unavailable = (!unavailable.is_empty()).then(|| serde_json::Value::from(unavailable).to_string());
    let micros = changed_at(&source).ok_or(BadEvent::NoTime)?;
    Ok(Some((Change { op, micros, position: position(&source), unavailable }, fields)))
}

fn changed_at(source: &[Member]) -> Option<i64> {
    const YEARS_1_TO_9999: std::ops::Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;
    [("ts_us", 1), ("ts_ms", 1_000)]
        .into_iter()
        .find_map(|(name, micros)| member(source, name)?.trim_matches('"').parse::<i64>().ok()?.checked_mul(micros))
        .filter(|micros| YEARS_1_TO_9999.contains(micros))
}

fn position(source: &[Member]) -> Option<String> {
    let text = |name| member(source, name).map(|json| json.trim_matches('"'));
    let number = |name| text(name).and_then(|digits| digits.parse::<u64>().ok());
    if let Some(commit) = text("commit_lsn") {
        // SQL Server writes these in hexadecimal of a fixed width. A snapshot has no change, and so sorts first.
        let (change, serial) = (text("change_lsn").unwrap_or_default(), number("event_serial_no").unwrap_or(0));
        return Some(format!("{commit}/{change}/{serial:010}").to_lowercase());
    }
    if let Some(file) = text("file") {
        // A MySQL binlog's number outgrows its six digits.
        let file: u64 = file.rsplit('.').next()?.parse().ok()?;
        return Some(format!("{file:010}/{:020}/{:010}", number("pos")?, number("row").unwrap_or(0)));
    }
    number("lsn").or_else(|| number("scn")).map(|place| format!("{place:020}"))
}
