//! The ends of some ordered partitions: in each, the rows from a floor on.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{Expr, lit};
use medal_common::Result;

use crate::keys::KeySet;
use crate::rows::numbers;

/// The place of null, which is below every other.
pub const LOWEST: i64 = i64::MIN;

/// A place in a partition is a number, a date or a timestamp, as the integer that holds it.
#[derive(Clone)]
pub struct Floors {
    pub partitions: Arc<KeySet>,
    /// By the row that [`KeySet::finder`] gives.
    pub floors: Vec<i64>,
    place_type: DataType,
}

impl Floors {
    /// Each partition's least place. The last of the columns holds the places, and the others the partition.
    pub fn least_of(rows: &[ArrayRef]) -> Result<Option<Self>> {
        let Some((places, keys)) = rows.split_last() else { return Ok(None) };
        let (partitions, floors) = (KeySet::new(keys.to_vec())?, vec![i64::MAX; places.len()]);
        let mut least = Self { partitions, floors, place_type: places.data_type().clone() };
        for (partition, place) in least.places_in(rows)? {
            least.floors[partition] = least.floors[partition].min(place);
        }
        Ok(Some(least))
    }

    /// The partition and the place of each row that is in one of these partitions.
    pub fn places_in(&self, rows: &[ArrayRef]) -> Result<Vec<(usize, i64)>> {
        let mut found = Vec::new();
        self.visit(rows, |partition, place| found.extend(partition.map(|partition| (partition, place))))?;
        Ok(found)
    }

    fn visit(&self, rows: &[ArrayRef], mut visit: impl FnMut(Option<usize>, i64)) -> Result<()> {
        let Some((places, keys)) = rows.split_last() else { return Ok(()) };
        let find = self.partitions.finder(keys)?;
        for (row, place) in numbers(places)?.iter().enumerate() {
            visit(find(row).map(|partition| partition as usize), place.unwrap_or(LOWEST));
        }
        Ok(())
    }

    /// Each partition and its floor.
    pub fn iter(&self) -> impl Iterator<Item = (usize, i64)> {
        self.partitions.first_rows().map(|partition| (partition, self.floors[partition]))
    }

    pub fn moved(&self, to: impl Fn(i64) -> i64) -> Self {
        Self { floors: self.floors.iter().copied().map(to).collect(), ..self.clone() }
    }

    /// The condition that a row is in one of the partitions, and not below its floor. The last part is its place.
    pub fn holds(&self, parts: Vec<Expr>) -> Expr {
        let Some((place, keys)) = parts.split_last() else { return lit(true) };
        let lowest = self.iter().map(|(_, floor)| floor).min().unwrap_or(LOWEST);
        let least = ScalarValue::Int64(Some(lowest)).cast_to(&self.place_type).ok().filter(|_| lowest > LOWEST);
        let is_exact = self.iter().all(|(_, floor)| floor == lowest) && (least.is_some() || lowest == LOWEST);
        // Only these two tell a scan which files and rows to skip.
        let is_in_partition = self.partitions.holds(keys.to_vec());
        let rough = least.map_or(is_in_partition.clone(), |least| place.clone().gt_eq(lit(least)).and(is_in_partition));
        if is_exact {
            return rough;
        }
        let own = self.clone();
        let is_high_enough = move |values: &[ColumnarValue]| {
            let mut holds = Vec::new();
            own.visit(&ColumnarValue::values_to_arrays(values)?, |partition, place| {
                holds.push(partition.is_some_and(|partition| place >= own.floors[partition]))
            })
            .map_err(|error| DataFusionError::External(error.into()))?;
            Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(holds))))
        };
        let types = self.partitions.columns().iter().map(|keys| keys.data_type()).chain([&self.place_type]).cloned();
        let function = create_udf(
            "is_in_tail",
            types.collect(),
            DataType::Boolean,
            Volatility::Immutable,
            Arc::new(is_high_enough),
        );
        rough.and(function.call(parts))
    }
}
