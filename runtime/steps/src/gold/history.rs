//! Tables that keep history: folds what a mapping returned at each moment into first rows or type 2 versions.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt64Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{take, take_record_batch};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use medal_common::Result;
use medal_common::time::{END, Micros, START};
use medal_incremental::{FROM, TO};
use medal_plan::{Write, system};
use medal_table::{RowOrder, column_of, columns_of, conform, key_groups, numbers, spawn, timestamps};

use super::recipe::Recipe;
use super::screen::Audit;

/// Rows not yet linked, each batch with what there is to tell of it.
pub(super) type Rows = BoxStream<'static, Result<(RecordBatch, Audit)>>;

pub(super) struct Replay {
    pub recipe: Arc<Recipe>,
    pub moments: Vec<Micros>,
    /// The last moment is the present, at which a fault fails the step.
    pub ends_now: bool,
}

#[derive(Clone, Copy)]
struct Version {
    /// The row with its tracked values, and the one with its others.
    tracked: usize,
    latest: usize,
    from: Micros,
    to: Micros,
}

impl Replay {
    /// No key is split between two `chunks`.
    pub fn fold_all(self, chunks: BoxStream<'static, Result<RecordBatch>>, threads: usize) -> Rows {
        let replay = Arc::new(self);
        let folds = chunks.map_ok(move |chunk| {
            let replay = Arc::clone(&replay);
            spawn(async move { replay.fold(&chunk) })
        });
        folds.try_buffered(threads).boxed()
    }

    fn fold(&self, rows: &RecordBatch) -> Result<(RecordBatch, Audit)> {
        let (from, to) = (numbers(column_of(rows, FROM)?)?, numbers(column_of(rows, TO)?)?);
        let moments_before = |time: Micros| self.moments.partition_point(|moment| *moment < time);
        let spans: Vec<Range<usize>> = from
            .iter()
            .zip(&to)
            .map(|(from, to)| from.zip(to).map_or(0..0, |(from, to)| moments_before(from)..moments_before(to)))
            .collect();
        let mut audit = Audit::default();
        let screened = self.recipe.screen(
            rows,
            BooleanBuffer::collect_bool(spans.len(), |row| !spans[row].is_empty()),
            &mut audit,
        )?;
        let tracked = match &self.recipe.model.write {
            Write::Type2 { scd_columns } => Some(RowOrder::within(&columns_of(rows, scd_columns)?)?),
            _ => None,
        };
        let times = |name| {
            rows.column_by_name(name)
                .filter(|_| tracked.is_some())
                .map_or(Ok(Int64Array::from_value(END, rows.num_rows())), numbers)
        };
        let (valid_from, valid_to) = (times(system::VALID_FROM)?, times(system::VALID_TO)?);

        let (mut versions, mut history, mut edges, mut returned) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for key in key_groups(rows, &self.recipe.model.key)? {
            let stored = key.clone().filter(|row| from.is_null(*row));
            history.extend(stored.map(|row| Version {
                tracked: row,
                latest: row,
                from: valid_from.value(row),
                to: valid_to.value(row),
            }));
            history.sort_unstable_by_key(|version| version.from);
            // Between two edges the mapping returns the same rows for the key.
            edges.clear();
            edges.extend(
                key.filter(|row| screened.kept.value(*row))
                    .flat_map(|row| [(spans[row].start, row), (spans[row].end, row)]),
            );
            edges.sort_unstable();
            let (mut moment, mut next) = (0, 0);
            returned.clear();
            while moment < self.moments.len() {
                while let Some((_, row)) = edges.get(next).filter(|(edge, _)| *edge == moment) {
                    if spans[*row].start == moment {
                        returned.push(*row)
                    } else {
                        returned.retain(|other| other != row)
                    }
                    next += 1;
                }
                let until = edges.get(next).map_or(self.moments.len(), |(edge, _)| *edge);
                if returned.len() < 2 && returned.iter().all(|row| !screened.faulty.value(*row)) {
                    observe(&mut history, returned.first().copied(), self.moments[moment], tracked.as_ref());
                } else if self.ends_now && until == self.moments.len() {
                    return Err(self.recipe.fault(&take_record_batch(rows, &indices(returned.iter().copied()))?)?);
                } else {
                    audit.past_fault(1, self.moments[moment]);
                }
                moment = until;
            }
            let latest = history.last().map_or(0, |last| last.latest);
            versions.extend(history.drain(..).map(|version| Version { latest, ..version }));
        }
        Ok((self.to_batch(&versions, rows)?, audit))
    }

    fn to_batch(&self, versions: &[Version], rows: &RecordBatch) -> Result<RecordBatch> {
        let (tracked, latest) = (
            indices(versions.iter().map(|version| version.tracked)),
            indices(versions.iter().map(|version| version.latest)),
        );
        let (Write::Type2 { scd_columns }, Some(version_key)) = (&self.recipe.model.write, &self.recipe.version_key)
        else {
            return conform(&take_record_batch(rows, &tracked)?, &self.recipe.unlinked);
        };
        let values =
            |(field, values): (&Arc<datafusion::arrow::datatypes::Field>, &ArrayRef)| match field.name().as_str() {
                system::VALID_FROM => Ok(timestamps(versions.iter().map(|version| version.from))),
                system::VALID_TO => Ok(timestamps(versions.iter().map(|version| version.to))),
                system::IS_ACTIVE => {
                    Ok(Arc::new(versions.iter().map(|version| Some(version.to == END)).collect::<BooleanArray>())
                        as ArrayRef)
                }
                _ => take(values, if scd_columns.contains(field.name()) { &tracked } else { &latest }, None),
            };
        let schema = &self.recipe.unlinked;
        let mut columns: Vec<ArrayRef> =
            schema.fields().iter().zip(rows.columns()).map(values).collect::<Result<_, _>>()?;
        columns[schema.index_of(system::VERSION_KEY)?] =
            version_key.values(&RecordBatch::try_new(Arc::clone(schema), columns.clone())?)?;
        Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
    }
}

/// Takes in that the mapping returned this row for the key, or none. Without `tracked` columns, the first row stays.
fn observe(history: &mut Vec<Version>, row: Option<usize>, time: Micros, tracked: Option<&RowOrder>) {
    let from = if history.is_empty() { START } else { time };
    match (history.last_mut(), tracked) {
        (Some(_), None) => return,
        (Some(open), Some(tracked)) if open.to == END => match row {
            Some(row) if tracked.compare(row, open.tracked).is_eq() => return open.latest = row,
            _ => open.to = time,
        },
        _ => {}
    }
    history.extend(row.map(|row| Version { tracked: row, latest: row, from, to: END }));
}

fn indices(rows: impl Iterator<Item = usize>) -> UInt64Array {
    UInt64Array::from_iter_values(rows.map(|row| row as u64))
}
