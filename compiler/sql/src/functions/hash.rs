//! Digests, and Spark's own hashes of typed values.

use std::any::TypeId;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::*;
use datafusion::error::Result as Computed;
use sha2::Digest;

use super::Form::Built;
use super::{Call, Function};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Compute, Nulls, fault, sha256, strings_too_large};
use crate::typed::Typed;

pub const FUNCTIONS: &[Function] = &[
    Function("sha2(text, int) -> string", Built(sha2)),
    Function("sha1 or sha(text) -> string", Built(|call| of_bytes(call, DataType::Utf8, digest::<sha1::Sha1>))),
    Function("md5(text) -> string", Built(|call| of_bytes(call, DataType::Utf8, digest::<md5::Md5>))),
    Function(
        "crc32(text) -> bigint",
        Built(|call| {
            of_bytes(call, DataType::Int64, |args| {
                args.map(|row: usize| i64::from(crc32fast::hash(bytes(args.raw(0).0, row))))
            })
        }),
    ),
    Function(
        "hash(value, ...) -> int",
        Built(|call| {
            of_values(call, DataType::Int32, |args| args.each(|row| Computed::Ok(row_hash(args, row, murmur3)? as i32)))
        }),
    ),
    Function(
        "xxhash64(value, ...) -> bigint",
        Built(|call| {
            of_values(call, DataType::Int64, |args| {
                args.each(|row| Computed::Ok(row_hash(args, row, twox_hash::XxHash64::oneshot)? as i64))
            })
        }),
    ),
];

/// A string is hashed as it is, with no cast, so that the rules about keys see `sha2(concat_ws(…))`.
fn of_bytes(call: Call, returns: DataType, compute: Compute) -> Result<Typed> {
    match call.data_type(0) {
        DataType::Utf8 | DataType::Binary => call.kernel(returns, compute),
        DataType::Null => Ok(Typed::null(&returns)),
        _ => {
            Err(SqlError::mistyped(format!("`{}` takes a string, but this is {}", call.name, call.args[0].type_name()))
                .help("write cast(… as string), or concat_ws('~', …)"))
        }
    }
}

fn sha2(call: Call) -> Result<Typed> {
    let compute: Compute = match call.args[1].constant_int("the number of bits")? {
        224 => digest::<sha2::Sha224>,
        0 | 256 => digest::<sha2::Sha256>,
        384 => digest::<sha2::Sha384>,
        512 => digest::<sha2::Sha512>,
        _ => return Ok(Typed::null(&DataType::Utf8)),
    };
    of_bytes(call, DataType::Utf8, compute)
}

fn bytes(array: &dyn Array, row: usize) -> &[u8] {
    array
        .as_string_opt::<i32>()
        .map_or_else(|| array.as_binary::<i32>().value(row), |texts| texts.value(row).as_bytes())
}

fn digest<D: Digest + 'static>(args: &Args) -> Computed<ArrayRef> {
    let input = datafusion::arrow::compute::cast(&args.array(0)?, &DataType::Binary)?;
    let width = 2 * <D as Digest>::output_size();
    if width * args.rows > i32::MAX as usize {
        return Err(strings_too_large());
    }
    let mut text = vec![0; width * args.rows];
    let messages = input.as_binary::<i32>().iter().map(Option::unwrap_or_default);
    if TypeId::of::<D>() != TypeId::of::<sha2::Sha256>() || sha256::of_short(messages.clone(), &mut text).is_none() {
        for (bytes, digits) in messages.zip(text.chunks_exact_mut(width)) {
            sha256::hexadecimal(&D::digest(bytes), digits);
        }
    }
    let offsets = OffsetBuffer::from_repeated_length(width, args.rows);
    Ok(Arc::new(StringArray::try_new(offsets, text.into(), input.nulls().cloned())?))
}

fn of_values(call: Call, returns: DataType, compute: Compute) -> Result<Typed> {
    match call.args.iter().find(|arg| !crate::types::is_ordered(&arg.data_type)) {
        Some(arg) => Err(SqlError::mistyped(format!("values of type {} cannot be hashed", arg.type_name()))),
        None => call.kernel_with(Nulls::Never, returns, compute),
    }
}

/// Hashes bytes, from a seed.
type Hasher = fn(u64, &[u8]) -> u64;

fn row_hash(args: &Args, row: usize, hasher: Hasher) -> Computed<u64> {
    (0..args.len())
        .map(|index| args.raw(index))
        .try_fold(42, |seed, (array, mask)| hash(array, row & mask, seed, hasher))
}

/// Each value's hash seeds the next, and a null leaves it as it is.
fn hash(array: &dyn Array, row: usize, seed: u64, hasher: Hasher) -> Computed<u64> {
    macro_rules! value {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row)
        };
    }
    let int = |value: i32| hasher(seed, &value.to_le_bytes());
    let long = |value: i64| hasher(seed, &value.to_le_bytes());
    Ok(match array.data_type() {
        _ if array.is_null(row) => seed,
        DataType::Null => seed,
        DataType::Boolean => int(array.as_boolean().value(row).into()),
        DataType::Int8 => int(value!(Int8Type).into()),
        DataType::Int16 => int(value!(Int16Type).into()),
        DataType::Int32 => int(value!(Int32Type)),
        DataType::Date32 => int(value!(Date32Type)),
        DataType::Interval(IntervalUnit::YearMonth) => int(value!(IntervalYearMonthType)),
        DataType::Int64 => long(value!(Int64Type)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => long(value!(TimestampMicrosecondType)),
        DataType::Duration(TimeUnit::Microsecond) => long(value!(DurationMicrosecondType)),
        DataType::Float32 if value!(Float32Type).is_nan() => int(0x7fc0_0000),
        DataType::Float64 if value!(Float64Type).is_nan() => long(0x7ff8 << 48),
        DataType::Float32 => int((value!(Float32Type) + 0.0).to_bits() as i32),
        DataType::Float64 => long((value!(Float64Type) + 0.0).to_bits() as i64),
        DataType::Decimal128(..=18, _) => long(value!(Decimal128Type) as i64),
        DataType::Decimal128(..) => {
            // The fewest bytes that hold the value and its sign.
            let value = value!(Decimal128Type);
            let spare = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
            hasher(seed, &value.to_be_bytes()[(spare as usize - 1) / 8..])
        }
        DataType::Utf8 | DataType::Binary => hasher(seed, bytes(array, row)),
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            (0..elements.len()).try_fold(seed, |seed, index| hash(&elements, index, seed, hasher))?
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().try_fold(seed, |seed, field| hash(field, row, seed, hasher))?
        }
        other => return Err(fault!("values of type {other} cannot be hashed")),
    })
}

/// 32-bit Murmur3 as Spark has it, which mixes each byte of the tail as a signed block of its own.
fn murmur3(seed: u64, bytes: &[u8]) -> u64 {
    let (blocks, tail) = bytes.as_chunks::<4>();
    let words = blocks.iter().map(|block| u32::from_le_bytes(*block)).chain(tail.iter().map(|byte| *byte as i8 as u32));
    let mut hash = words.fold(seed as u32, |hash, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    }) ^ bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    u64::from(hash ^ (hash >> 16))
}
