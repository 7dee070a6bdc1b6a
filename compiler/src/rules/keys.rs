//! `ambiguous-hash` and `fan-out`: a table's key must tell its rows apart.

use std::collections::HashSet;

use datafusion::logical_expr::Operator;

use super::Subject;
use crate::diagnostic::{Code, Diagnostic, quoted};
use crate::trace::{Role, Shape, TermId, Trace, Unit, Value};

pub fn ambiguous_hash(subject: &Subject) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (name, value) in subject.key() {
        let Some(part) = skipped_part(value) else { continue };
        let leaf = part.leaves().into_iter().find(|leaf| leaf.nullable);
        let what =
            leaf.and_then(|leaf| subject.trace.column(leaf)).map_or("one".to_owned(), |(_, name)| format!("`{name}`"));
        let message = format!("`{name}` hashes several parts, and {what} can be null, which `concat_ws` skips");
        let span = leaf.and_then(|leaf| leaf.span.clone()).or_else(|| subject.place_of(name));
        let help = "('a', null) and (null, 'a') get one key: write `coalesce(…, '')`, or declare the column `not null`";
        found.push(subject.place.error(Code::AmbiguousHash, span, message).help(help));
    }
    found
}

/// A nullable part among several that are joined and then hashed.
fn skipped_part(key: &Value) -> Option<&Value> {
    const HASHES: [&str; 7] = ["sha", "sha1", "sha2", "md5", "hash", "xxhash64", "crc32"];
    let mut skipped = None;
    key.walk(|hash| {
        if matches!(&hash.shape, Shape::Call(name) if HASHES.contains(&name.as_str())) {
            hash.walk(|joined| {
                if let (Shape::Call(name), [_, parts @ ..]) = (&joined.shape, joined.args.as_slice())
                    && name == "concat_ws"
                    && parts.iter().filter(|part| !part.leaves().is_empty()).count() > 1
                {
                    skipped = skipped.or(parts.iter().find(|part| part.nullable));
                }
                joined.results()
            });
        }
        hash.results()
    });
    skipped
}

/// The columns that hold, as they are, all that the key is made from: `CustomerNumber` beside its hash.
pub fn natural_key(subject: &Subject) -> Option<Vec<String>> {
    let holder = |leaf: &Value| {
        let mut columns = subject.model.columns.iter().zip(subject.outputs);
        columns.find(|(_, value)| value.id == leaf.id).map(|(column, _)| column.name.clone())
    };
    let key: Vec<String> = subject.key().flat_map(|(_, value)| value.leaves()).map(holder).collect::<Option<_>>()?;
    (!key.is_empty()).then_some(key)
}

/// Asks whether the table's key decides one row of every party to a join. In doubt it takes the answer to be yes.
pub fn fan_out(subject: &Subject) -> Vec<Diagnostic> {
    let trace = subject.trace;
    let key: Vec<&Value> = subject.key().flat_map(|(_, value)| value.leaves()).collect();
    if key.is_empty() || key.iter().any(|leaf| matches!(leaf.shape, Shape::Window { .. } | Shape::Aggregate { .. })) {
        return Vec::new();
    }
    let mut known: HashSet<TermId> = key.iter().map(|leaf| leaf.id).collect();
    // The author vouches for a table that the key is made from, and nothing is declared about one with no key.
    let is_trusted = |unit: &&Unit| unit.key.is_none() || unit.gives.iter().any(|leaf| known.contains(leaf));
    let (trusted, doubted): (Vec<&Unit>, Vec<&Unit>) =
        trace.units.iter().filter(|unit| !unit.is_hidden).partition(is_trusted);
    known.extend(trusted.into_iter().flat_map(|unit| &unit.gives));
    close(trace, &mut known);
    let repeats = |unit: &&Unit| unit.is_joined && unit.key.iter().flatten().any(|leaf| !known.contains(leaf));
    let report = |unit: &Unit| {
        let table = &trace.scans[unit.scan].table;
        let message =
            format!("a row can match several of {}, and so repeat the key {}", table.name, quoted(&subject.model.key));
        let help = if unit.is_grouping {
            "join on everything that its subquery groups by".to_owned()
        } else {
            format!("join on all of its key, {}, or group it first", quoted(&table.key))
        };
        subject.at_scan(Code::FanOut, unit.scan, message).help(help)
    };
    // Those joined through the first are likely to be put right with it.
    doubted.into_iter().find(repeats).map(report).into_iter().collect()
}

/// Adds every leaf that the known ones decide, through keys and conditions.
fn close(trace: &Trace, known: &mut HashSet<TermId>) {
    let keys = trace.units.iter().flat_map(|unit| unit.key.iter().chain(&unit.other_keys).map(move |key| (key, unit)));
    let mut rules: Vec<(Vec<TermId>, Vec<TermId>)> =
        keys.map(|(key, unit)| (key.clone(), unit.gives.clone())).collect();
    let tests = trace.conditions.iter().filter(|condition| matches!(condition.role, Role::Filter | Role::Join));
    tests.for_each(|condition| implications(&condition.value, &mut rules));
    while let Some(next) = rules.iter().position(|(given, _)| given.iter().all(|leaf| known.contains(leaf))) {
        known.extend(rules.swap_remove(next).1);
    }
}

fn implications(condition: &Value, rules: &mut Vec<(Vec<TermId>, Vec<TermId>)>) {
    use Operator::*;
    let leaves = |value: &Value| value.leaves().iter().map(|leaf| leaf.id).collect::<Vec<_>>();
    let mut ranges = Vec::new();
    condition.walk(|part| {
        match (&part.shape, part.args.as_slice()) {
            (Shape::Operator(And | Or) | Shape::Padded, _) => return part.args.iter().collect(),
            (Shape::Operator(Eq | IsNotDistinctFrom), [one, other]) => {
                // Each side of a union is equal to the other value by itself.
                for (one, other) in [(one, other), (other, one)] {
                    let sides = if one.uncast().shape == Shape::Either { one.uncast().results() } else { vec![one] };
                    rules.extend(sides.into_iter().map(|side| (leaves(side), leaves(other))));
                }
            }
            (Shape::Operator(Lt | LtEq), [low, high]) | (Shape::Operator(Gt | GtEq), [high, low]) => {
                ranges.push((low, high))
            }
            (Shape::Column { .. }, _) | (Shape::IsNull, _) => rules.push((Vec::new(), leaves(part))),
            (Shape::Not, [flag]) if matches!(flag.shape, Shape::Column { .. }) => {
                rules.push((Vec::new(), leaves(flag)))
            }
            _ => {}
        }
        Vec::new()
    });
    // `start <= x and x < end` picks one of ranges that do not overlap, as in a table of rates.
    for (start, within) in &ranges {
        for (_, end) in ranges.iter().filter(|(low, _)| low.uncast().id == within.uncast().id) {
            rules.push((leaves(within), [leaves(start), leaves(end)].concat()));
        }
    }
}
