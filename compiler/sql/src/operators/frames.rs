//! Window functions over rows that are sorted. Each gives its values in the rows' own order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, Int64Array, PrimitiveArray, UInt32Array,
    UInt64Array, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::error::Result;

use super::sorting::Sorted;

/// One end of a frame.
#[derive(Clone, Copy, Debug)]
pub(super) enum Bound {
    /// The partition's own.
    Edge,
    /// That of the rows which tie with the current one.
    Peers,
    /// So many rows after the current one.
    Rows(i64),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Function {
    RowNumber,
    Rank,
    DenseRank,
    /// The value so many rows later.
    Shift(i64),
    Count([Bound; 2]),
    Sum([Bound; 2]),
    Min([Bound; 2]),
    Max([Bound; 2]),
}

impl Sorted {
    /// `values` are the function's argument, where it has one.
    pub fn apply(&self, function: Function, values: &ArrayRef, returns: &DataType) -> Result<ArrayRef> {
        let in_order = || take(values, &UInt32Array::from(self.rows.clone()), None);
        Ok(match function {
            Function::RowNumber => self.numbers(|_, place, _| place + 1),
            Function::Rank => self.numbers(|last, place, is_new| if is_new { place + 1 } else { last }),
            Function::DenseRank => self.numbers(|last, _, is_new| last + u64::from(is_new)),
            Function::Shift(rows) => {
                let frame = [Bound::Rows(rows); 2];
                let sources = self.each_frame(frame, |mut places| places.next().map(|place| self.rows[place]));
                take(values, &UInt32Array::from(sources), None)?
            }
            Function::Count(frame) => {
                let counts = counts_before(&in_order()?);
                Arc::new(Int64Array::from(
                    self.each_frame(frame, |places| i64::from(counts[places.end] - counts[places.start])),
                ))
            }
            Function::Sum(frame) if *returns == DataType::Int64 => self.sums::<Int64Type>(frame, &in_order()?, returns),
            Function::Sum(frame) => self.sums::<Decimal128Type>(frame, &in_order()?, returns),
            Function::Min(frame) => self.extremes(frame, &in_order()?, false)?,
            Function::Max(frame) => self.extremes(frame, &in_order()?, true)?,
        })
    }

    /// `next` is given the last row's number, the row's place in its partition, and whether it ties with none before it.
    fn numbers(&self, next: impl Fn(u64, u64, bool) -> u64) -> ArrayRef {
        let mut numbers = vec![0; self.rows.len()];
        for partition in &self.partitions {
            let mut last = 0;
            for place in partition.clone() {
                last = next(last, (place - partition.start) as u64, self.starts_peers[place]);
                numbers[self.rows[place] as usize] = last;
            }
        }
        Arc::new(UInt64Array::from(numbers))
    }

    /// For each row, a value of the places in its frame. Neither end of the frame ever moves back.
    fn each_frame<T: Clone + Default>(
        &self,
        [start, end]: [Bound; 2],
        mut value: impl FnMut(Range<usize>) -> T,
    ) -> Vec<T> {
        let mut values = vec![T::default(); self.rows.len()];
        for partition in &self.partitions {
            let mut peers = 0..0;
            let moved = |place: usize, rows: i64| {
                (place as i64).saturating_add(rows).clamp(partition.start as i64, partition.end as i64) as usize
            };
            for place in partition.clone() {
                if self.starts_peers[place] {
                    peers = place
                        ..(place + 1..partition.end).find(|next| self.starts_peers[*next]).unwrap_or(partition.end);
                }
                let first = match start {
                    Bound::Edge => partition.start,
                    Bound::Peers => peers.start,
                    Bound::Rows(rows) => moved(place, rows),
                };
                let after = match end {
                    Bound::Edge => partition.end,
                    Bound::Peers => peers.end,
                    Bound::Rows(rows) => moved(place + 1, rows),
                };
                values[self.rows[place] as usize] = value(first..after.max(first));
            }
        }
        values
    }

    /// The running total may wrap around. The difference of two is right even so.
    fn sums<T: ArrowPrimitiveType>(&self, frame: [Bound; 2], values: &ArrayRef, returns: &DataType) -> ArrayRef {
        let (counts, mut totals) = (counts_before(values), vec![T::Native::ZERO]);
        totals.extend(values.as_primitive::<T>().iter().scan(T::Native::ZERO, |total, term| {
            *total = total.add_wrapping(term.unwrap_or_default());
            Some(*total)
        }));
        let sum = |Range { start, end }: Range<usize>| {
            (counts[end] > counts[start]).then(|| totals[end].sub_wrapping(totals[start]))
        };
        Arc::new(self.each_frame(frame, sum).into_iter().collect::<PrimitiveArray<T>>().with_data_type(returns.clone()))
    }

    fn extremes(&self, frame: [Bound; 2], values: &ArrayRef, descending: bool) -> Result<ArrayRef> {
        let compare = make_comparator(values, values, SortOptions { descending, nulls_first: false })?;
        // The places that may yet be the best of some frame, best first.
        let (mut candidates, mut next) = (VecDeque::<usize>::new(), 0);
        let best = self.each_frame(frame, |places| {
            for place in next.max(places.start)..places.end {
                while candidates.back().is_some_and(|last| compare(place, *last).is_le()) {
                    candidates.pop_back();
                }
                candidates.push_back(place);
            }
            next = next.max(places.end);
            while candidates.front().is_some_and(|first| *first < places.start) {
                candidates.pop_front();
            }
            candidates.front().map(|place| *place as u32)
        });
        Ok(take(values, &UInt32Array::from(best), None)?)
    }
}

/// How many values that are not null come before each place, and before the end.
fn counts_before(values: &ArrayRef) -> Vec<u32> {
    let nulls = values.logical_nulls();
    let running = (0..values.len()).scan(0, |count, place| {
        *count += u32::from(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(place)));
        Some(*count)
    });
    std::iter::once(0).chain(running).collect()
}
