//! Functions of the clock and of chance, which a mapping may not use.

use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::common::ScalarValue;

use super::Form::Volatile;
use super::{Call, Function};
use crate::error::{Result, SqlError};
use crate::kernel::{Compute, Kernel, Nulls};
use crate::typed::Typed;
use crate::types;

pub const FUNCTIONS: &[Function] = &[
    // The analyser reads the clock once for a query, and gives it as the argument.
    Function("current_timestamp or now() -> timestamp", Volatile(|call| Ok(now(call, &types::timestamp())))),
    Function("current_date or curdate() -> date", Volatile(|call| Ok(now(call, &Date32)))),
    Function("localtimestamp() -> timestamp_ntz", Volatile(|call| Ok(now(call, &types::LOCAL_TIMESTAMP)))),
    Function(
        "rand or random([seed]) -> double",
        Volatile(|call| chance(call, Float64, |args| args.each(|_| rand::random::<f64>()))),
    ),
    Function("randn([seed]) -> double", Volatile(|call| chance(call, Float64, |args| args.each(|_| normal())))),
    Function(
        "uuid([seed]) -> string",
        Volatile(|call| chance(call, Utf8, |args| args.each(|_| uuid::Uuid::new_v4().to_string()))),
    ),
];

fn now(call: Call, to: &DataType) -> Typed {
    call.args.last().map_or(Typed::literal(ScalarValue::Null), Typed::clone).cast(to)
}

fn chance(call: Call, returns: DataType, compute: Compute) -> Result<Typed> {
    if call.args.len() > 1 {
        return Err(SqlError::unsupported("a seed").help("for values that repeat, hash a key with xxhash64(…)"));
    }
    Ok(Typed::new(Kernel::new(call.name, returns.clone(), Nulls::Never, compute).volatile().call(Vec::new()), returns))
}

/// The Box-Muller transform.
fn normal() -> f64 {
    (-2.0 * (1.0 - rand::random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * rand::random::<f64>()).cos()
}
