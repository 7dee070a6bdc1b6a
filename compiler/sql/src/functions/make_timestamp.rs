//! Timestamps from their six fields, or from a date and a time of day.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::error::Result as Computed;

use super::Form::Built;
use super::datetime::{make_date, to_utc, zone};
use super::{Call, Function};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Memo, fault};
use crate::time::{self, HOUR, MINUTE};
use crate::typed::Typed;
use crate::types::{self, LOCAL_TIMESTAMP};

pub const FUNCTIONS: &[Function] = &[
    Function("make_timestamp(field, ...) -> timestamp", Built(zoned)),
    Function("try_make_timestamp(field, ...) -> timestamp?", Built(zoned)),
    Function("make_timestamp_ltz(field, field, ...) -> timestamp", Built(zoned)),
    Function("try_make_timestamp_ltz(field, field, ...) -> timestamp?", Built(zoned)),
    Function("make_timestamp_ntz(field, field, ...) -> timestamp_ntz", Built(|call| plan(call, LOCAL_TIMESTAMP))),
    Function("try_make_timestamp_ntz(field, field, ...) -> timestamp_ntz?", Built(|call| plan(call, LOCAL_TIMESTAMP))),
];

fn zoned(call: Call) -> Result<Typed> {
    plan(call, types::timestamp())
}

fn plan(mut call: Call, returns: DataType) -> Result<Typed> {
    let fields = if call.args.len() > 3 { 6 } else { 2 };
    if call.args.len() == 1 {
        call.args.push(Typed::literal(datafusion::common::ScalarValue::Time64Microsecond(Some(0))));
    }
    if call.args.len() == fields {
        call.args.push(Typed::literal("UTC"));
    } else if call.args.len() != fields + 1 || returns == LOCAL_TIMESTAMP {
        let error = SqlError::mistyped(format!("`{}` does not take {} arguments", call.name, call.args.len()));
        return Err(error.help("give the year, month, day, hour, minute and second, or a date and a time"));
    }
    call = call.cast(fields, &Utf8)?;
    if fields == 6 {
        let call = (0..5).try_fold(call, |call, index| call.cast(index, &Int32))?;
        return call.cast(5, &Decimal128(16, 6))?.kernel(returns, of_fields);
    } else if !matches!((call.data_type(0), call.data_type(1)), (Date32 | Null, Time64(_) | Null)) {
        return Err(call.mistyped());
    }
    if call.data_type(1) == Null {
        call = call.cast(1, &Int64)?;
    }
    call.cast(0, &Date32)?.kernel(returns, |args| {
        let mut memo = Memo::new();
        args.map(|(day, clock, name): (i32, i64, &str)| {
            to_utc(time::shift(time::midnight(day)?, 0, clock)?, *memo.get(name, zone)?)
        })
    })
}

fn of_fields(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(year, month, day, hour, minute, micros, name): (i32, i32, i32, i64, i64, i128, &str)| {
        if !(0..24).contains(&hour) || !(0..60).contains(&minute) || !(0..=MINUTE.into()).contains(&micros) {
            let second = micros as f64 / 1e6;
            return Err(fault!("there is no time with hour {hour}, minute {minute} and second {second}"));
        }
        let clock = hour * HOUR + minute * MINUTE + micros as i64;
        to_utc(time::shift(time::midnight(make_date((year, month, day))?)?, 0, clock)?, *memo.get(name, zone)?)
    })
}
