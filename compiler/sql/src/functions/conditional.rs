//! Choices between values. All are `case` expressions, which evaluate only the branch that a row takes.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::logical_expr::Operator;

use super::Form::{Built, Kernel};
use super::compare::compare;
use super::{Call, Function, apply};
use crate::error::Result;
use crate::kernel::{Args, Nulls, fault, nested};
use crate::stages::{is_large, reusing};
use crate::typed::{Typed, choice, unify};
use crate::types;

pub const FUNCTIONS: &[Function] = &[
    Function("coalesce(value, ...)", Built(|call| coalesce(call.args))),
    Function("nvl or ifnull(value, otherwise)", Built(|call| coalesce(call.args))),
    Function("zeroifnull(value)", Built(|call| coalesce([call.args, vec![Typed::literal(0)]].concat()))),
    Function("nullifzero(value)", Built(|call| apply("nullif", [call.args, vec![Typed::literal(0)]].concat()))),
    Function(
        "nullif(value, unwanted)",
        Built(|call| {
            let [value, unwanted] = call.take();
            reusing(value, |value| {
                choice(vec![compare(value.clone(), Operator::Eq, unwanted)?], vec![Typed::null(&Null), value])
            })
        }),
    ),
    Function(
        "nvl2(value, present, absent)",
        Built(|call| {
            let [value, present, absent] = call.take();
            choice(vec![value.expr.is_not_null()], vec![present, absent])
        }),
    ),
    Function(
        "if(boolean, then, otherwise)",
        Built(|call| {
            let [condition, then, otherwise] = call.take();
            choice(vec![condition.expr], vec![then, otherwise])
        }),
    ),
    Function("decode(value, search, [result], ...)", Built(decode)),
    Function("greatest(value, value, ...)", Built(|call| extreme(call, |args| choose(args, true)))),
    Function("least(value, value, ...)", Built(|call| extreme(call, |args| choose(args, false)))),
    Function("isnan(double) -> boolean", Kernel(|args| args.map(|value: Option<f64>| value.is_some_and(f64::is_nan)))),
    Function(
        "nanvl(number, number)",
        Built(|call| {
            let to = if call.args.iter().all(|arg| arg.data_type == Float32) { Float32 } else { Float64 };
            let [value, otherwise] = call.take().map(|arg| arg.cast(&to));
            reusing(value, |value| choice(vec![apply("isnan", [value.clone()])?.expr], vec![otherwise, value]))
        }),
    ),
    Function("raise_error(string) -> void?", Built(|call| Ok(raise(call.args)))),
    Function(
        "assert_true(boolean, [string = 'an assert_true failed']) -> void?",
        Built(|call| {
            let [condition, message] = call.take();
            choice(vec![condition.expr], vec![Typed::null(&Null), raise(vec![message])])
        }),
    ),
    Function(
        "typeof(value) -> string",
        Built(|call| Ok(Typed::literal(call.args[0].type_name().replace('`', "").as_str()))),
    ),
    Function("string(value) -> string", Built(|call| cast(call, Utf8))),
    Function("boolean(value) -> boolean", Built(|call| cast(call, Boolean))),
    Function("tinyint(value) -> tinyint", Built(|call| cast(call, Int8))),
    Function("smallint(value) -> smallint", Built(|call| cast(call, Int16))),
    Function("int(value) -> int", Built(|call| cast(call, Int32))),
    Function("bigint(value) -> bigint", Built(|call| cast(call, Int64))),
    Function("float(value) -> float", Built(|call| cast(call, Float32))),
    Function("double(value) -> double", Built(|call| cast(call, Float64))),
    Function("decimal(value) -> decimal(10,0)", Built(|call| cast(call, Decimal128(10, 0)))),
    Function("binary(value) -> binary", Built(|call| cast(call, Binary))),
    Function("date(value) -> date", Built(|call| cast(call, Date32))),
    Function("timestamp(value) -> timestamp", Built(|call| cast(call, types::timestamp()))),
];

fn cast(call: Call, to: DataType) -> Result<Typed> {
    let [value] = call.take();
    value.explicit(&to, false)
}

fn coalesce(values: Vec<Typed>) -> Result<Typed> {
    let mut values = unify(values)?;
    let last = values.len() - 1;
    if !values[..last].iter().any(|value| is_large(&value.expr)) {
        return choice(values[..last].iter().map(|value| value.expr.clone().is_not_null()).collect(), values);
    }
    // Halving keeps a long list shallow.
    let otherwise = coalesce(values.split_off(values.len() / 2))?;
    reusing(coalesce(values)?, |value| choice(vec![value.expr.clone().is_not_null()], vec![value, otherwise]))
}

fn raise(message: Vec<Typed>) -> Typed {
    let compute = |args: &Args| Err(fault!("{}", args.reader::<&str>(0)?(0).unwrap_or("null")));
    Typed::kernel("raise_error", message, Null, Nulls::Maybe, compute)
}

fn decode(call: Call) -> Result<Typed> {
    if call.args.len() == 2 {
        return super::encoding::decode(call);
    }
    reusing(call.args[0].clone(), |value| {
        let (mut conditions, mut values) = (Vec::new(), Vec::new());
        let pairs = call.args[1..].chunks_exact(2);
        let otherwise = pairs.remainder().first().cloned();
        for pair in pairs {
            conditions.push(compare(value.clone(), Operator::IsNotDistinctFrom, pair[0].clone())?);
            values.push(pair[1].clone());
        }
        values.push(otherwise.unwrap_or_else(|| Typed::null(&Utf8)));
        choice(conditions, values)
    })
}

fn extreme(call: Call, compute: crate::kernel::Compute) -> Result<Typed> {
    let strings = call.args.iter().filter(|arg| arg.data_type == Utf8).count();
    if strings > 0 && call.args.iter().any(|arg| !matches!(arg.data_type, Utf8 | Null)) {
        return Err(call.mistyped().help("cast the string to the other type"));
    }
    let args = unify(call.args)?;
    let first = args[0].clone().ordered()?;
    Ok(Typed::kernel(call.name, args, first.data_type, Nulls::First, compute).with_units(first.units))
}

fn choose(args: &Args, greatest: bool) -> datafusion::error::Result<ArrayRef> {
    let (values, starts) = nested::pool(&args.arrays()?)?;
    let (keys, present) = (nested::keys(&values)?, nested::presence(&values));
    let indices = (0..args.rows).map(|row| {
        let indices = starts.iter().map(|start| start + row).filter(|index| present(*index));
        if greatest {
            indices.max_by_key(|index| keys.row(*index))
        } else {
            indices.min_by_key(|index| keys.row(*index))
        }
    });
    nested::pick(&values, indices)
}
