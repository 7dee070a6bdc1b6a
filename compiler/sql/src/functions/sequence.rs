//! `sequence`, over integers, dates and timestamps.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::*;
use datafusion::error::Result as Computed;

use super::array::limit;
use super::{Call, interval};
use crate::cast::text::shown;
use crate::error::Result;
use crate::kernel::{Args, List, fault};
use crate::time::{self, DAY};
use crate::typed::{Typed, common_type};
use crate::types;

pub fn plan(call: Call) -> Result<Typed> {
    let ends = common_type(&call.args[..2])?;
    let stepped = call.args.len() == 3;
    if call.args.iter().all(|arg| arg.data_type.is_integer() || arg.data_type == Null) && ends != Null {
        let common = common_type(&call.args)?;
        (0..call.args.len())
            .try_fold(call, |call, index| call.cast(index, &common))?
            .kernel(types::array(common), values)
    } else if types::is_datetime(&ends) && (!stepped || types::is_interval(&call.data_type(2))) {
        if ends == Date32 && stepped && call.args[2].units.is_some_and(|units| units.first > time::interval::Unit::Day)
        {
            return Err(call.mistyped().help("step by days or months, or make the ends timestamps"));
        }
        call.cast(0, &ends)?.cast(1, &ends)?.kernel(types::array(ends), values)
    } else {
        Err(call.mistyped().help("give two integers, or two dates or timestamps and an interval"))
    }
}

fn values(args: &Args) -> Computed<ArrayRef> {
    let ends = args.reader::<(i64, i64)>(0)?;
    let step = (args.len() == 3).then(|| interval::steps(args, 2)).transpose()?;
    // Dates step as timestamps.
    let unit = if *args.data_type(0) == Date32 { DAY } else { 1 };
    let usual = if args.data_type(0).is_integer() { 1 } else { DAY };
    args.each(|row| {
        let (first, last) = ends(row).map(|(first, last)| (first.saturating_mul(unit), last.saturating_mul(unit)))?;
        let step = step.as_ref().map_or(Some((0, if first <= last { usual } else { -usual })), |step| step(row))?;
        Some(match between(first, last, step) {
            Ok(Some(values)) => Ok(List(values.into_iter().map(|value| value.div_euclid(unit)).collect())),
            Ok(None) => {
                let [first, last] = [0, 1].map(|index| args.raw(index)).map(|(array, mask)| shown(array, row & mask));
                Err(fault!("a sequence from {first} never comes to {last} with this step"))
            }
            Err(error) => Err(error),
        })
    })
}

/// Nothing, if the step leads away from the last value.
fn between(first: i64, last: i64, (months, amount): (i64, i64)) -> Computed<Option<Vec<i64>>> {
    let (distance, stride) =
        (i128::from(last) - i128::from(first), i128::from(months) * 28 * i128::from(DAY) + i128::from(amount));
    if distance != 0 && distance.signum() != stride.signum() {
        return Ok(None);
    }
    let most = limit(distance.checked_div(stride).unwrap_or(0) as u128 + 1)? as i64;
    let mut values = Vec::new();
    for count in 0..most {
        // Each value is counted from the first, so that the 31st comes back after a short month.
        let value = time::shift(first, months * count, 0)?.wrapping_add(amount.wrapping_mul(count));
        if value.cmp(&last) == stride.cmp(&0) && count > 0 {
            break;
        }
        values.push(value);
    }
    Ok(Some(values))
}
