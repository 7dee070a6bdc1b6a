//! A chunk of rows, with what the fold asks of each ready to hand.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::ops::Range;

use datafusion::arrow::array::{Array, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::{cast, concat_batches};
use medal_plan::system;

use super::absence::SpeaksFor;
use super::imported::Imported;
use super::replay::{Origin, Replay};
use super::versions::{Values, Version};
use crate::Result;
use crate::table::{RowOrder, column_of, columns_of, numbers};
use crate::time::{Micros, timestamp_type};

pub(super) struct Chunk<'a> {
    replay: &'a Replay,
    /// The chunk's own rows, and then the truncates.
    pub rows: RecordBatch,
    pub truncates: Range<usize>,
    pub values: RowOrder,
    pub source_order: RowOrder,
    log_order: RowOrder,
    /// `None` for a row that is a standing version.
    origins: Vec<Option<&'a Origin>>,
    imported: Option<Imported>,
    numbers: Int64Array,
    clock: Option<Int64Array>,
    deletes: Option<BooleanArray>,
    operations: Option<StringArray>,
    unavailable: Option<StringArray>,
    spoken_for: Vec<OnceCell<BooleanArray>>,
    valid_from: Int64Array,
    valid_to: Int64Array,
    is_deleted: BooleanArray,
    load: Int64Array,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub row: usize,
    pub origin: &'a Origin,
    /// By the source's clock, else its load's.
    pub time: Micros,
    pub is_delete: bool,
    pub is_snapshot_read: bool,
}

impl<'a> Chunk<'a> {
    pub fn new(replay: &'a Replay, own: &RecordBatch) -> Result<Self> {
        let rows = concat_batches(
            &replay.rows,
            [own].into_iter().chain(Some(&replay.truncates).filter(|rows| rows.num_rows() > 0)),
        )?;
        let integers = |name: &str| numbers(column_of(&rows, name)?);
        let texts = |name: &str| rows.column_by_name(name).map(|values| values.as_string::<i32>().clone());
        Ok(Self {
            replay,
            truncates: own.num_rows()..rows.num_rows(),
            values: RowOrder::within(&rows.columns()[..replay.data.fields().len()])?,
            source_order: RowOrder::within(&columns_of(&rows, &replay.source.versioning.order_by)?)?,
            log_order: RowOrder::within(rows.column_by_name(system::POSITION).cloned().as_slice())?,
            origins: integers(system::ARRIVAL)?.iter().map(|arrival| replay.origins.get(&arrival?)).collect(),
            imported: replay.source.history.as_ref().map(|history| Imported::new(history, &rows)).transpose()?,
            numbers: integers(system::ROW)?,
            clock: replay
                .source
                .clock()
                .map(|clock| numbers(&cast(column_of(&rows, clock)?, &timestamp_type())?))
                .transpose()?,
            deletes: replay.deleted_when.as_ref().map(|condition| condition.holds(&rows)).transpose()?,
            operations: texts(system::OP),
            unavailable: texts(system::UNAVAILABLE),
            spoken_for: replay.extracts.iter().map(|_| OnceCell::new()).collect(),
            valid_from: integers(system::VALID_FROM)?,
            valid_to: integers(system::VALID_TO)?,
            is_deleted: column_of(&rows, system::IS_DELETED)?.as_boolean().clone(),
            load: integers(system::TIMESTAMP)?,
            rows,
        })
    }

    /// The row as a record and its end, if it is an imported version.
    pub fn imported(&self, row: usize) -> Option<(Record<'a>, Micros)> {
        Some(self.imported.as_ref()?.version(row, self.origins[row].filter(|origin| origin.imported)?))
    }

    /// The row as a record, unless it is a standing version.
    pub fn record(&self, row: usize) -> Option<Record<'a>> {
        let origin = self.origins[row]?;
        let operation = self.operations.as_ref().map(|operations| operations.value(row));
        Some(Record {
            row,
            origin,
            time: self.clock.as_ref().map_or(origin.time, |clock| clock.value(row)),
            is_delete: matches!(operation, Some("d" | "t"))
                || self.deletes.as_ref().is_some_and(|deletes| deletes.value(row)),
            is_snapshot_read: operation == Some("r"),
        })
    }

    pub fn version(&self, row: usize) -> Version {
        let (from, to) = (self.valid_from.value(row), self.valid_to.value(row));
        Version { values: Values::of(row), from, to, deleted: self.is_deleted.value(row), load: self.load.value(row) }
    }

    /// Of records with one time, the greatest is the one that counts.
    pub fn compare(&self, left: &Record, right: &Record) -> Ordering {
        (left.time.cmp(&right.time))
            .then_with(|| self.log_order.compare(left.row, right.row))
            .then_with(|| self.source_order.compare(left.row, right.row))
            .then_with(|| {
                (left.origin.rank, self.numbers.value(left.row))
                    .cmp(&(right.origin.rank, self.numbers.value(right.row)))
            })
    }

    /// The record's values, with those that Debezium left out taken from `previous`.
    pub fn values_of(&self, record: &Record, previous: Option<&Values>) -> Values {
        let mut values = Values::of(record.row);
        if let Some((previous, unavailable)) =
            previous.zip(self.unavailable.as_ref()).filter(|(_, names)| names.is_valid(record.row))
        {
            let names: Vec<String> = serde_json::from_str(unavailable.value(record.row)).unwrap_or_default();
            let fields = self
                .replay
                .data
                .fields()
                .iter()
                .enumerate()
                .filter(|(_, field)| names.contains(&field.name().to_lowercase()));
            values.carried = fields.map(|(column, _)| (column, previous.row_of(column))).collect();
        }
        values
    }

    pub fn differ(&self, left: &Values, right: &Values, mut columns: impl Iterator<Item = usize>) -> bool {
        left != right
            && columns.any(|column| self.values.column_differs(column, left.row_of(column), right.row_of(column)))
    }

    /// Whether the extract at this place deletes a version with these values by leaving its key out.
    pub fn is_spoken_for(&self, extract: usize, values: &Values) -> Result<bool> {
        Ok(match (&self.replay.speaks_for[extract], self.spoken_for[extract].get()) {
            (SpeaksFor::Nothing, _) => false,
            (SpeaksFor::Everything, _) => true,
            (SpeaksFor::Rows(_), Some(known)) => known.value(values.row),
            (SpeaksFor::Rows(condition), None) => {
                let spoken_for = condition.holds(&self.rows)?;
                self.spoken_for[extract].get_or_init(|| spoken_for).value(values.row)
            }
        })
    }
}
