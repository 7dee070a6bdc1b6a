//! Hashes of rows' values.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use medal_common::Result;

fn value_hashes(values: &ArrayRef) -> Result<Vec<u64>> {
    let mut values = Arc::clone(values);
    if values.data_type().is_nested() {
        // DataFusion's own hash of a nested value skips the nulls inside it.
        let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
        values = Arc::new(converter.convert_columns(&[values])?.try_into_binary()?);
    }
    let mut hashes = vec![0; values.len()];
    create_hashes([&values], &QualityRandomState::with_seed(0), &mut hashes)?;
    Ok(hashes)
}

/// One to one in each argument, so that a change in a single column always shows.
pub(crate) fn mix(so_far: u64, next: u64) -> u64 {
    let mixed = (so_far.rotate_left(23) ^ next).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    mixed ^ (mixed >> 29)
}

pub(crate) fn mix_all(so_far: &mut [u64], next: &[u64]) {
    so_far.iter_mut().zip(next).for_each(|(so_far, next)| *so_far = mix(*so_far, *next));
}

/// A hash for each row. It is never stored, so it may differ between builds.
pub fn key_hashes(columns: &[ArrayRef]) -> Result<Vec<u64>> {
    let Some((first, rest)) = columns.split_first() else { return Ok(Vec::new()) };
    let mut hashes = value_hashes(first)?;
    for values in rest {
        mix_all(&mut hashes, &value_hashes(values)?);
    }
    Ok(hashes)
}
