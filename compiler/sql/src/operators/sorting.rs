//! Puts rows in a window's order. Most keys fit one integer together, which sorts far faster than columns do.

use std::cmp::Ordering;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, DynComparator, make_comparator};
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::common::HashMap;
use datafusion::error::Result;
use itertools::Itertools;

/// The low bits of each packed key hold its row's number.
const ROW_BITS: u32 = 32;

pub(super) struct Sorted {
    /// The row at each place.
    pub rows: Vec<u32>,
    /// The places of each partition.
    pub partitions: Vec<Range<usize>>,
    /// Whether the row at each place is the first of those that tie with it.
    pub starts_peers: Vec<bool>,
}

/// `keys` are the partition's, and then the order's. The partitions themselves come in no particular order.
pub(super) fn sort(keys: &[(ArrayRef, SortOptions)], partition_keys: usize, rows: usize) -> Result<Sorted> {
    let (mut packed, mut widths) = (vec![0_u128; rows], Vec::new());
    for (index, (values, options)) in keys.iter().enumerate() {
        let Some(codes) = codes(values, *options, index < partition_keys)? else { break };
        let width = u64::BITS - codes.iter().max().map_or(u64::BITS, |code| code.leading_zeros());
        if widths.iter().sum::<u32>() + width + ROW_BITS > u128::BITS {
            break;
        }
        packed.iter_mut().zip(codes).for_each(|(packed, code)| *packed = *packed << width | u128::from(code));
        widths.push(width);
    }
    packed.iter_mut().zip(0_u32..).for_each(|(packed, row)| *packed = *packed << ROW_BITS | u128::from(row));
    packed.sort_unstable();

    let unpacked = keys[widths.len()..].iter().map(|(values, options)| make_comparator(values, values, *options));
    let unpacked: Vec<DynComparator> = unpacked.try_collect()?;
    let compare = |keys: &[DynComparator], left: u128, right: u128| {
        let orders = keys.iter().map(|compare| compare(left as u32 as usize, right as u32 as usize));
        orders.into_iter().find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    if !unpacked.is_empty() {
        for tied in packed.chunk_by_mut(|left, right| (left ^ right) >> ROW_BITS == 0) {
            tied.sort_by(|left, right| compare(&unpacked, *left, *right));
        }
    }

    let order_bits = ROW_BITS + widths.iter().skip(partition_keys).sum::<u32>();
    let (unpacked_partition, unpacked_order) = unpacked.split_at(partition_keys.saturating_sub(widths.len()));
    let (mut starts, mut starts_peers) = (vec![0], vec![true; rows]);
    for (place, (before, own)) in (1..).zip(packed.iter().copied().tuple_windows()) {
        if (before ^ own).checked_shr(order_bits).unwrap_or(0) != 0 || compare(unpacked_partition, before, own).is_ne()
        {
            starts.push(place);
        } else {
            starts_peers[place] = (before ^ own) >> ROW_BITS != 0 || compare(unpacked_order, before, own).is_ne();
        }
    }
    let partitions = starts.into_iter().chain([rows]).tuple_windows().map(|(start, end)| start..end).collect();
    Ok(Sorted { rows: packed.into_iter().map(|packed| packed as u32).collect(), partitions, starts_peers })
}

/// Small numbers that are in the values' order, or that at least are equal only where those are. `None` if there are none.
fn codes(values: &ArrayRef, options: SortOptions, any_order: bool) -> Result<Option<Vec<u64>>> {
    Ok(match values.data_type() {
        DataType::Utf8 if any_order => {
            let (mut known, mut last) = (HashMap::new(), None);
            let code = |text| match last {
                Some((before, code)) if before == text => code,
                _ => {
                    let next = known.len() as u64;
                    last.insert((text, *known.entry(text).or_insert(next))).1
                }
            };
            Some(values.as_string::<i32>().iter().map(code).collect())
        }
        DataType::Decimal128(..) => ranks(values, values.as_primitive::<Decimal128Type>().values(), options),
        counted if is_counted(counted) => {
            ranks(values, cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().values(), options)
        }
        _ => None,
    })
}

/// Whether values of the type are whole numbers within, and in the order of those.
pub(super) fn is_counted(data_type: &DataType) -> bool {
    data_type.is_signed_integer() || matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

/// Each number's distance from the first in the order, with room for null at one end.
fn ranks<T: Copy + Ord + Into<i128>>(values: &ArrayRef, numbers: &[T], options: SortOptions) -> Option<Vec<u64>> {
    let nulls = values.nulls();
    let is_valid = |row: usize| nulls.is_none_or(|nulls| nulls.is_valid(row));
    let present = numbers.iter().enumerate().filter(|(row, _)| is_valid(*row)).map(|(_, number)| *number);
    let (least, greatest) = present.minmax().into_option().map_or((0, 0), |(least, most)| (least.into(), most.into()));
    let of_null = u64::try_from(greatest.checked_sub(least)?).ok()?.checked_add(2)?;
    let rank = |(row, number): (usize, &T)| match is_valid(row) {
        true if options.descending => (greatest - (*number).into()) as u64 + 1,
        true => ((*number).into() - least) as u64 + 1,
        false if options.nulls_first => 0,
        false => of_null,
    };
    Some(numbers.iter().enumerate().map(rank).collect())
}
