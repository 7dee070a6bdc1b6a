//! Debezium's events in the order of the database's log, which its clock need not follow.

use datafusion::arrow::array::{Array, AsArray, RecordBatch, StringArray};
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::prelude::{Expr, lit};
use itertools::Itertools;
use medal_common::Result;
use medal_common::time::{Micros, SECOND, literal};
use medal_plan::system;
use medal_table::{KeySet, column, column_of, columns, columns_of};

use super::chunk::Chunk;
use super::derivation::Derivation;
use super::record::Record;
use crate::arrival::Arrival;

impl<'a> Chunk<'a> {
    /// `records` are one key's, in the order of their times. False if that already was the log's order.
    pub fn put_in_log_order(&self, records: &mut Vec<Record<'a>>) -> bool {
        let position = |record: &Record| self.position(record);
        let agrees =
            |earlier: &Record, later: &Record| position(earlier).is_some() && position(earlier) < position(later);
        if records.is_sorted_by(agrees) || records.iter().all(|record| position(record).is_none()) {
            return false;
        }
        // After a MySQL failover the positions start again, so only the clock can order one server's log and the next.
        let server = |record: &Record| Some(position(record)?.split_once('@')?.1);
        let mut rest = std::mem::take(records);
        while !rest.is_empty() {
            let own = rest.iter().find_map(server);
            let next = rest.iter().position(|record| server(record).is_some_and(|other| Some(other) != own));
            let of_one_log = rest.drain(..next.unwrap_or(rest.len()));
            let (mut logged, unplaced): (Vec<_>, Vec<_>) = of_one_log.partition(|record| position(record).is_some());
            // A snapshot's position is where the changes start.
            logged.sort_by_key(|record| (position(record), !record.is_snapshot_read));
            self.put_reads_before_later_commits(&mut logged);
            records.extend(merge_by_time(logged, unplaced));
        }
        true
    }

    /// PostgreSQL's and Oracle's one number tells where a change was written, and not where it was committed. So a
    /// transaction that was open when a snapshot began lies before it in the log, and yet is not in it.
    fn put_reads_before_later_commits(&self, logged: &mut [Record]) {
        for index in 0..logged.len() {
            let read = logged[index];
            if read.is_snapshot_read && self.position(&read).is_some_and(|position| !position.contains('/')) {
                let is_later = |change: &&Record| !change.is_snapshot_read && change.time > read.time;
                let later = logged[..index].iter().rev().take_while(is_later).count();
                logged[index - later..=index].rotate_right(1);
            }
        }
    }
}

/// An event with no position, such as a tombstone or a row of an incremental snapshot, follows the last event that is
/// no later than it.
fn merge_by_time<'a>(logged: Vec<Record<'a>>, unplaced: Vec<Record<'a>>) -> Vec<Record<'a>> {
    let mut earliest_from_here = logged.iter().map(|record| record.time).collect_vec();
    for index in (1..logged.len()).rev() {
        earliest_from_here[index - 1] = earliest_from_here[index - 1].min(earliest_from_here[index]);
    }
    let follows = |record: &Record| {
        // MySQL dates a change in whole seconds, so a row that was read in the same second may be the older.
        let last = if record.is_snapshot_read { record.time - record.time.rem_euclid(SECOND) - 1 } else { record.time };
        earliest_from_here.partition_point(|time| *time <= last)
    };
    let unplaced = unplaced.into_iter().map(|record| (follows(&record), record));
    let all = unplaced.chain(logged.into_iter().enumerate());
    all.sorted_by_key(|(index, _)| *index).map(|(_, record)| record).collect()
}

impl Derivation<'_> {
    /// Whether every event dated before `from` also comes, in the log, before its key's events from then on. If not,
    /// history cannot be cut there.
    pub(super) async fn log_agrees_at(&self, from: Micros) -> Result<bool> {
        let having = |wanted: &dyn Fn((Micros, Micros)) -> bool| -> Vec<&Arrival> {
            let all = self.accepted.iter().chain(&self.changed).copied();
            all.filter(|arrival| arrival.contents.clock.is_some_and(wanted)).collect()
        };
        let (older, newer) = (having(&|(first, _)| first < from), having(&|(_, last)| last >= from));
        if older.is_empty() {
            return Ok(true);
        }
        let (time, position) = (column(system::CHANGED_AT), column(system::POSITION));
        let later = self.records_of(&newer)?.filter(time.clone().gt_eq(literal(from)))?;
        let start = later.clone().aggregate(Vec::<Expr>::new(), [min(position.clone())])?.build()?;
        let start = self.engine.collect(&start).await?;
        let Some(start) = start.column(0).as_string::<i32>().iter().flatten().next() else { return Ok(true) };

        let key = &self.source.versioning.key;
        let wanted = || columns(key).into_iter().chain(columns(&[system::POSITION, system::OP]));
        let overlapping = self.records_of(&older)?.filter(time.lt(literal(from)).and(position.gt_eq(lit(start))))?;
        let Some(overlapping) = self.engine.collect_if_few(&overlapping.project(wanted())?.build()?).await? else {
            return Ok(false);
        };
        if overlapping.num_rows() == 0 {
            return Ok(true);
        }
        match self.engine.collect_if_few(&later.project(wanted())?.build()?).await? {
            Some(later) => precede(&overlapping, &later, key),
            None => Ok(false),
        }
    }
}

/// Transactions overlap in a log all the time, which matters only where they share a key.
fn precede(earlier: &RecordBatch, later: &RecordBatch, key: &[String]) -> Result<bool> {
    let texts =
        |events: &RecordBatch, name| -> Result<StringArray> { Ok(column_of(events, name)?.as_string().clone()) };
    for events in [earlier, later] {
        if texts(events, system::OP)?.iter().any(|op| op == Some("t")) {
            return Ok(false);
        }
    }
    let (earlier_key, positions) = (columns_of(earlier, key)?, texts(earlier, system::POSITION)?);
    let keys = KeySet::new(earlier_key.clone())?;
    let (own, mut last) = (keys.finder(&earlier_key)?, vec![""; earlier.num_rows()]);
    for (row, first) in (0..earlier.num_rows()).filter_map(|row| Some((row, own(row)? as usize))) {
        last[first] = last[first].max(positions.value(row));
    }
    let (find, positions) = (keys.finder(&columns_of(later, key)?)?, texts(later, system::POSITION)?);
    let follows =
        |row| positions.is_null(row) || find(row).is_none_or(|first| last[first as usize] < positions.value(row));
    Ok((0..later.num_rows()).all(follows))
}
