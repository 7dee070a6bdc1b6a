//! Dates and timestamps to and from text, by pattern.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::error::Result as Computed;

use super::Form::Built;
use super::{Call, Function, apply};
use crate::error::Result;
use crate::kernel::{Args, Memo, fault};
use crate::time::pattern::DatePattern;
use crate::time::{self, SECOND};
use crate::typed::Typed;
use crate::types::{self, LOCAL_TIMESTAMP};

pub const FUNCTIONS: &[Function] = &[
    Function("date_format(timestamp, string) -> string", Built(format)),
    Function(
        "from_unixtime(bigint, [string = 'yyyy-MM-dd HH:mm:ss']) -> string",
        Built(|call| {
            let [seconds, pattern] = call.take();
            apply("date_format", [seconds.cast(&types::timestamp()), pattern])
        }),
    ),
    Function("to_date(value, [string]) -> date", Built(|call| read(call, Date32))),
    Function("try_to_date(value, [string]) -> date?", Built(|call| read(call, Date32))),
    Function(
        "to_timestamp or to_timestamp_ltz(value, [string]) -> timestamp",
        Built(|call| read(call, types::timestamp())),
    ),
    Function("try_to_timestamp(value, [string]) -> timestamp?", Built(|call| read(call, types::timestamp()))),
    Function("to_timestamp_ntz(value, [string]) -> timestamp_ntz", Built(|call| read(call, LOCAL_TIMESTAMP))),
    Function(
        "unix_timestamp or to_unix_timestamp(value, [string = 'yyyy-MM-dd HH:mm:ss']) -> bigint",
        // Unlike a cast, this rounds toward 1970.
        Built(|call| {
            let args = vec![apply("to_timestamp", call.args)?];
            Call { name: call.name, args }.kernel(Int64, |args| args.map(|at: i64| at / SECOND))
        }),
    ),
];

fn format(call: Call) -> Result<Typed> {
    call.args[1].as_text().map(DatePattern::for_writing).transpose()?;
    call.kernel(Utf8, |args| {
        let mut memo = Memo::new();
        args.write(|(at, pattern): (i64, &str), text| {
            let pattern =
                memo.get(pattern, |pattern| DatePattern::for_writing(pattern).map_err(|error| fault!("{error}")))?;
            pattern.write(time::datetime(at)?, text);
            Ok(())
        })
    })
}

fn read(call: Call, to: DataType) -> Result<Typed> {
    let lenient = call.name.starts_with("try_");
    if call.args.len() == 1 || types::is_datetime(&call.data_type(0)) {
        let [value] = call.take();
        let by_text = value.data_type.is_numeric() && to != types::timestamp();
        return if by_text { value.cast(&Utf8) } else { value }.explicit(&to, lenient);
    }
    call.args[1].as_text().map(DatePattern::new).transpose()?;
    call.cast(0, &Utf8)?.kernel(to, parse)
}

fn parse(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(text, pattern): (&str, &str)| {
        let parsed =
            memo.get(pattern, |pattern| DatePattern::new(pattern).map_err(|error| fault!("{error}")))?.parse(text);
        let (local, offset) = parsed.ok_or_else(|| {
            fault!(
                "'{text}' does not match the pattern '{pattern}'; try_to_date and try_to_timestamp give null instead"
            )
        })?;
        let offset = offset.filter(|_| args.returns != LOCAL_TIMESTAMP).map_or(0, |offset| offset.local_minus_utc());
        let at = time::micros(local) - i64::from(offset) * SECOND;
        Computed::Ok(if args.returns == Date32 { time::day_of(at).into() } else { at })
    })
}
