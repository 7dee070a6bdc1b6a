//! Where the versions of imported history lie in time.

use datafusion::arrow::array::{Array, AsArray, BooleanArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use medal_common::Result;
use medal_common::time::{END, Micros, START, timestamp_type};
use medal_plan::History;
use medal_table::{column_of, numbers};

use super::record::{Origin, Record};

pub(super) struct Imported {
    from: Int64Array,
    to: Int64Array,
    is_deleted: Option<BooleanArray>,
}

impl Imported {
    pub fn new(history: &History, rows: &RecordBatch) -> Result<Self> {
        let times = |name: &str| numbers(&cast(column_of(rows, name)?, &timestamp_type())?);
        let is_deleted = history.is_deleted.as_ref().map(|name| column_of(rows, name)).transpose()?;
        Ok(Self {
            from: times(&history.valid_from)?,
            to: times(&history.valid_to)?,
            is_deleted: is_deleted.and_then(|flags| flags.as_boolean_opt().cloned()),
        })
    }

    /// The version as a record at its start, and its end.
    pub fn version<'a>(&self, row: usize, origin: &'a Origin) -> (Record<'a>, Micros) {
        let is_delete = self.is_deleted.as_ref().is_some_and(|flags| flags.is_valid(row) && flags.value(row));
        // Tools mark an open version with all sorts of far dates.
        let end = self.to.is_valid(row).then(|| self.to.value(row)).filter(|end| *end <= origin.time);
        let time = self.from.value(row).max(START);
        (Record { row, origin, time, is_delete, is_insert: false, is_snapshot_read: false }, end.unwrap_or(END))
    }
}
