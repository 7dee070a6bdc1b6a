//! The string functions' forms for binary, and the functions of bytes alone.

use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::*;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::error::Result as Computed;

use super::Form::{Aggregate, Kernel};
use super::aggregate::Group;
use super::string::{limit, window};
use super::{Call, Function};
use crate::error::Result;
use crate::kernel::{Args, Compute, Nulls, fault};
use crate::typed::Typed;

/// The bits in one of Spark's bitmaps.
const BITS: i64 = 32_768;
const BITMAP_BYTES: usize = BITS as usize / 8;

pub const FUNCTIONS: &[Function] = &[
    Function("validate_utf8(binary) -> string", Kernel(crate::cast::text::of_bytes)),
    Function("try_validate_utf8(binary) -> string?", Kernel(crate::cast::text::of_bytes)),
    Function("make_valid_utf8(binary) -> string", Kernel(|args| args.map(String::from_utf8_lossy))),
    Function(
        "bitmap_bit_position(bigint) -> bigint",
        Kernel(|args| args.map(|n: i64| if n > 0 { (n - 1) % BITS } else { -(n % BITS) })),
    ),
    Function(
        "bitmap_bucket_number(bigint) -> bigint",
        Kernel(|args| args.map(|n: i64| if n > 0 { (n - 1) / BITS + 1 } else { n / BITS })),
    ),
    Function(
        "bitmap_count(binary) -> bigint",
        Kernel(|args| args.map(|bytes: &[u8]| bytes.iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>())),
    ),
    Function("bitmap_construct_agg(bigint) -> binary", Aggregate(|call, group| bitmap(call, group, of_positions))),
    Function(
        "bitmap_or_agg(binary) -> binary",
        Aggregate(|call, group| bitmap(call, group, |args| merged(args, 0, |a, b| a | b))),
    ),
    Function(
        "bitmap_and_agg(binary) -> binary",
        Aggregate(|call, group| bitmap(call, group, |args| merged(args, u8::MAX, |a, b| a & b))),
    ),
];

fn bitmap(call: Call, group: Group, compute: Compute) -> Result<Typed> {
    let values = Group { distinct: true, ..group }.collect(call.args[0].clone());
    Ok(Typed::kernel(call.name, [values], Binary, Nulls::Never, compute))
}

fn of_positions(args: &Args) -> Computed<ArrayRef> {
    let positions = args.elements(0);
    args.map(|span: Range<usize>| {
        let mut bitmap = vec![0_u8; BITMAP_BYTES];
        for position in &positions.as_primitive::<Int64Type>().values()[span] {
            if !(0..BITS).contains(position) {
                return Err(fault!("a bitmap has no position {position}; write bitmap_bit_position(…)"));
            }
            bitmap[*position as usize / 8] |= 1 << (position % 8);
        }
        Ok(bitmap)
    })
}

fn merged(args: &Args, start: u8, merge: fn(u8, u8) -> u8) -> Computed<ArrayRef> {
    let bitmaps = args.elements(0);
    args.map(|span: Range<usize>| {
        let mut all = vec![start; BITMAP_BYTES];
        for index in span {
            let own = bitmaps.as_binary::<i32>().value(index).iter().copied().chain(std::iter::repeat(0));
            all.iter_mut().zip(own).for_each(|(all, own)| *all = merge(*all, own));
        }
        all
    })
}

/// Plans a string function over bytes, if it has such a form and all its strings are binary.
pub fn instead_of_strings(name: &'static str, args: &[Typed]) -> Option<Result<Typed>> {
    let (strings, default, returns, compute): (&[usize], _, _, Compute) = match name {
        "lpad" => (&[0, 2], Some(Typed::literal(zero())), Binary, |args| pad(args, true)),
        "rpad" => (&[0, 2], Some(Typed::literal(zero())), Binary, |args| pad(args, false)),
        "left" => (&[0], None, Binary, |args| args.map(|(bytes, count): (&[u8], i64)| slice(bytes, 1, count))),
        "overlay" => (&[0, 1], Some(Typed::literal(-1)), Binary, |args| args.map(overlay)),
        "reverse" => {
            (&[0], None, Binary, |args| args.map(|bytes: &[u8]| bytes.iter().rev().copied().collect::<Vec<_>>()))
        }
        "contains" => (&[0, 1], None, Boolean, |args| args.map(contains)),
        "startswith" => (&[0, 1], None, Boolean, |args| args.map(|(all, part): (&[u8], &[u8])| all.starts_with(part))),
        "endswith" => (&[0, 1], None, Boolean, |args| args.map(|(all, part): (&[u8], &[u8])| all.ends_with(part))),
        _ => return None,
    };
    if strings.iter().filter_map(|index| args.get(*index)).any(|arg| arg.data_type != Binary) {
        return None;
    }
    let most = if name == "overlay" { 4 } else { 3 };
    let call = Call { name, args: args.iter().cloned().chain(default).take(most).collect() };
    let mut numbers = (0..call.args.len()).filter(|index| !strings.contains(index));
    Some(numbers.try_fold(call, |call, index| call.cast(index, &Int32)).and_then(|call| call.kernel(returns, compute)))
}

fn zero() -> datafusion::common::ScalarValue {
    datafusion::common::ScalarValue::Binary(Some(vec![0]))
}

pub fn slice(bytes: &[u8], position: i64, length: i64) -> &[u8] {
    let indices = window(position, length, || bytes.len());
    &bytes[indices.start.min(bytes.len())..indices.end.min(bytes.len())]
}

fn contains((all, part): (&[u8], &[u8])) -> bool {
    part.is_empty() || all.windows(part.len()).any(|some| some == part)
}

fn pad(args: &Args, left: bool) -> Computed<ArrayRef> {
    args.map(|(bytes, length, padding): (&[u8], i64, &[u8])| {
        let kept = slice(bytes, 1, length);
        let missing = length.max(0) as usize - kept.len();
        limit(missing)?;
        let padding: Vec<_> = padding.iter().copied().cycle().take(missing).collect();
        Computed::Ok(if left { [&padding, kept].concat() } else { [kept, &padding].concat() })
    })
}

fn overlay((bytes, new, position, length): (&[u8], &[u8], i64, i64)) -> Vec<u8> {
    let length = if length < 0 { new.len() as i64 } else { length };
    [slice(bytes, 1, position - 1), new, slice(bytes, position + length, i32::MAX.into())].concat()
}
