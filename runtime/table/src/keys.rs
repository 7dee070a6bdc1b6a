//! Sets of keys, which filter rows and rule out files. Null equals null throughout.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, BooleanBufferBuilder, DynComparator, UInt32Array, make_comparator,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{SortOptions, max, min, sort, take_arrays};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::prelude::Expr;
use hashbrown::HashTable;
use medal_common::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::file::bounds;
use crate::hash::key_hashes;
use crate::rows::numbers;
use crate::snapshot::Snapshot;
use crate::stats::Bound;
use crate::wire::Columns;

/// Compares rows of two sets of columns, with null least.
pub struct RowOrder(Vec<DynComparator>);

impl RowOrder {
    pub fn between(left: &[ArrayRef], right: &[ArrayRef]) -> Result<Self> {
        let comparators =
            left.iter().zip(right).map(|(left, right)| make_comparator(left, right, SortOptions::default()));
        Ok(Self(comparators.collect::<Result<_, _>>()?))
    }

    pub fn within(columns: &[ArrayRef]) -> Result<Self> {
        Self::between(columns, columns)
    }

    pub fn compare(&self, left: usize, right: usize) -> Ordering {
        self.0.iter().map(|compare| compare(left, right)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    pub fn column_differs(&self, column: usize, left: usize, right: usize) -> bool {
        self.0[column](left, right).is_ne()
    }
}

#[derive(Debug)]
pub struct KeySet {
    columns: Vec<ArrayRef>,
    /// The row in `columns` of each distinct key.
    index: HashTable<u32>,
    sorted: OnceLock<Vec<ArrayRef>>,
    dense: Option<Dense>,
}

/// Whole numbers or dates that lie close together, as a bit for each from the least on. That spares hashing them.
#[derive(Debug)]
struct Dense {
    least: i64,
    bits: BooleanBuffer,
}

impl Dense {
    const MOST_BITS: usize = 1 << 24;

    fn of(columns: &[ArrayRef]) -> Option<Self> {
        let [values] = columns else { return None };
        let is_counted = values.data_type().is_signed_integer() || *values.data_type() == DataType::Date32;
        let values = numbers(Some(values).filter(|_| is_counted && values.null_count() == 0)?).ok()?;
        let least = min(&values)?;
        let span = usize::try_from(max(&values)?.checked_sub(least)?).ok().filter(|span| *span < Self::MOST_BITS)?;
        let mut bits = BooleanBufferBuilder::new(span + 1);
        bits.append_n(span + 1, false);
        values.values().iter().for_each(|value| bits.set_bit((value - least) as usize, true));
        Some(Self { least, bits: bits.finish() })
    }

    fn contains(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let values = numbers(values)?;
        let found = BooleanBuffer::collect_bool(values.len(), |row| {
            let index = values.value(row).wrapping_sub(self.least).cast_unsigned();
            index < self.bits.len() as u64 && self.bits.value(index as usize)
        });
        Ok(values.nulls().map_or(found.clone(), |nulls| &found & nulls.inner()))
    }
}

impl KeySet {
    pub fn new(columns: Vec<ArrayRef>) -> Result<Arc<Self>> {
        Self::indexed(columns).map(Arc::new)
    }

    fn indexed(columns: Vec<ArrayRef>) -> Result<Self> {
        let (hashes, order) = (key_hashes(&columns)?, RowOrder::within(&columns)?);
        let mut index = HashTable::with_capacity(hashes.len());
        for (row, hash) in (0_u32..).zip(&hashes) {
            let same = |other: &u32| order.compare(row as usize, *other as usize).is_eq();
            index.entry(*hash, same, |other| hashes[*other as usize]).or_insert(row);
        }
        Ok(Self { dense: Dense::of(&columns), columns, index, sorted: OnceLock::new() })
    }

    /// The rows that made it, among which a key may repeat.
    pub fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }

    /// The first row with each key.
    pub(crate) fn first_rows(&self) -> impl Iterator<Item = usize> {
        self.index.iter().map(|row| *row as usize)
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// For each row of `keys`, the first row with that key among those that made this set.
    pub fn finder(&self, keys: &[ArrayRef]) -> Result<impl Fn(usize) -> Option<u32> + use<'_>> {
        let (hashes, order) = (key_hashes(keys)?, RowOrder::between(keys, &self.columns)?);
        Ok(move |row: usize| self.index.find(hashes[row], |other| order.compare(row, *other as usize).is_eq()).copied())
    }

    pub fn contains(&self, keys: &[ArrayRef]) -> Result<BooleanArray> {
        if let (Some(dense), [values], [own]) = (&self.dense, keys, self.columns.as_slice())
            && values.data_type() == own.data_type()
        {
            return Ok(dense.contains(values)?.into());
        }
        let (find, rows) = (self.finder(keys)?, keys.first().map_or(0, |part| part.len()));
        Ok(BooleanBuffer::collect_bool(rows, |row| find(row).is_some()).into())
    }

    /// The condition that `parts` make one of these keys. A scan under it skips the files that can hold none.
    pub fn holds(self: &Arc<Self>, parts: Vec<Expr>) -> Expr {
        self.function().call(parts)
    }

    pub fn function(self: &Arc<Self>) -> ScalarUDF {
        Membership { keys: Arc::clone(self), signature: Signature::variadic_any(Volatility::Immutable) }.into()
    }

    pub fn of_function(function: &ScalarUDF) -> Option<&Arc<Self>> {
        Some(&function.inner().downcast_ref::<Membership>()?.keys)
    }

    pub fn in_condition(condition: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = condition else { return None };
        Some((Self::of_function(&call.func)?, &call.args))
    }

    fn sorted_parts(&self) -> Result<&[ArrayRef]> {
        if let Some(sorted) = self.sorted.get() {
            return Ok(sorted);
        }
        let distinct = take_arrays(&self.columns, &UInt32Array::from_iter_values(self.index.iter().copied()), None)?;
        let sorted = distinct.iter().map(|part| sort(part, None)).collect::<Result<_, _>>()?;
        Ok(self.sorted.get_or_init(|| sorted))
    }

    pub(crate) fn files_that_may_hold(&self, table: &Snapshot, parts: &[Expr]) -> Result<Vec<bool>> {
        let mut possible = vec![!self.is_empty(); table.files.len()];
        for (part, values) in parts.iter().zip(self.sorted_parts()?) {
            let Expr::Column(column) = part else { continue };
            let [least, greatest] = [Bound::Least, Bound::Greatest]
                .map(|bound| bounds(&table.files, &column.name, values.data_type(), bound));
            let (to_least, to_greatest) = (
                make_comparator(values, &least, SortOptions::default())?,
                make_comparator(values, &greatest, SortOptions::default())?,
            );
            for (index, file) in table.files.iter().enumerate() {
                let null_matches = values.null_count() > 0 && file.stats.null_count.get(&column.name) != Some(&0);
                if !null_matches && least.is_valid(index) && greatest.is_valid(index) {
                    let first = first_where(values.len(), |row| to_least(row, index).is_ge());
                    possible[index] &= first < values.len() && to_greatest(first, index).is_le();
                }
            }
        }
        Ok(possible)
    }
}

impl Serialize for KeySet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Columns(self.columns.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::indexed(Columns::deserialize(deserializer)?.0).map_err(serde::de::Error::custom)
    }
}

/// Binary search over row numbers.
pub fn first_where(rows: usize, reached: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, rows);
    while low < high {
        let middle = low.midpoint(high);
        if reached(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

#[derive(Debug)]
struct Membership {
    keys: Arc<KeySet>,
    signature: Signature,
}

impl PartialEq for Membership {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.keys, &other.keys)
    }
}

impl Eq for Membership {}

impl Hash for Membership {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.keys).hash(state);
    }
}

impl ScalarUDFImpl for Membership {
    fn name(&self) -> &str {
        "is_among_keys"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        let parts: Vec<_> =
            call.args.iter().map(|part| part.to_array(call.number_rows)).collect::<EngineResult<_>>()?;
        let found = self.keys.contains(&parts).map_err(|error| DataFusionError::External(error.into()))?;
        Ok(ColumnarValue::Array(Arc::new(found)))
    }
}
