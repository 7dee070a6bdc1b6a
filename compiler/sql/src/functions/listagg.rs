//! `listagg`, of strings or of bytes.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::*;
use datafusion::error::Result as Computed;

use super::aggregate::Group;
use super::array::Elements;
use super::{Call, structure};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Nulls, nested};
use crate::typed::Typed;

pub fn plan(call: Call, group: Group) -> Result<Typed> {
    let returns = if call.data_type(0) == Binary { Binary } else { Utf8 };
    if call.data_type(1) != Null && (call.data_type(1) == Binary) != (returns == Binary) {
        return Err(call.mistyped());
    }
    let [text, separator] = call.cast(0, &returns)?.cast(1, &returns)?.take();
    let separator = separator.constant().ok_or_else(|| SqlError::mistyped("the separator must be a constant"))?;
    let rows = structure::numbered([text].into_iter().chain(group.order.iter().map(|(key, _)| key.clone())).collect());
    let flags = group.order.iter().flat_map(|(_, sort)| [sort.asc, sort.nulls_first]).map(Typed::literal);
    let args = [group.collect(rows), Typed::literal(separator).cast(&Binary)].into_iter().chain(flags);
    Ok(Typed::kernel("listagg", args, returns, Nulls::Maybe, join_in_order))
}

/// The arguments are structs of a text and its sort keys, the separator, and two flags for each key.
fn join_in_order(args: &Args) -> Computed<ArrayRef> {
    use datafusion::arrow::compute::cast;
    let rows = args.elements(0);
    let texts = cast(&nested::field(&rows, 0)?, &Binary)?;
    let keys = (1..args.len() / 2).map(|key| {
        Ok((
            Elements::new(nested::field(&rows, key)?)?,
            args.reader::<(bool, bool)>(2 * key)?(0).unwrap_or((true, true)),
        ))
    });
    let keys = keys.collect::<Computed<Vec<_>>>()?;
    let joined = args.map(|(span, separator): (Range<usize>, Option<&[u8]>)| {
        let mut indices: Vec<_> = span.filter(|index| texts.is_valid(*index)).collect();
        for (key, (ascending, nulls_first)) in keys.iter().rev() {
            indices
                .sort_by(|a, b| if *ascending { key.key(*a).cmp(key.key(*b)) } else { key.key(*b).cmp(key.key(*a)) });
            indices.sort_by_key(|index| key.is_null(*index) != *nulls_first);
        }
        let parts: Vec<_> = indices.iter().map(|index| texts.as_binary::<i32>().value(*index)).collect();
        (!parts.is_empty()).then(|| parts.join(separator.unwrap_or_default()))
    })?;
    Ok(cast(&joined, &args.returns)?)
}
