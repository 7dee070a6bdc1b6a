//! `from_csv`, `to_csv` and `schema_of_csv`.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::error::Result as Computed;
use itertools::Itertools;

use super::Form::Built;
use super::csv_dialect::Dialect;
use super::json_read::{self, Json, Value};
use super::json_write::Writer;
use super::{Call, Function, options};
use crate::cast::{convert, number};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Nulls, fault, nested};
use crate::time::parse;
use crate::typed::Typed;
use crate::types;

pub const FUNCTIONS: &[Function] = &[
    Function("from_csv(string, schema, [options])", Built(from_csv)),
    Function("to_csv(struct, [options]) -> string?", Built(to_csv)),
    Function("schema_of_csv(string, [options]) -> string", Built(schema_of)),
];

/// A field of this name is not read, but is given the text of a record that does not fit.
const CORRUPT_RECORD: &str = "_corrupt_record";

fn check_record(record: &DataType) -> Result<()> {
    let is_plain = |part: &DataType| !part.is_nested() || types::held_units(part).is_some();
    match record {
        Struct(fields) if !types::is_variant(record) && fields.iter().all(|own| is_plain(own.data_type())) => Ok(()),
        _ => Err(SqlError::mistyped(format!("a record of CSV cannot be {}", types::type_name(record)))
            .help("it is a struct whose fields are not arrays, maps or structs")),
    }
}

/// The options as arguments: each name, and then its value.
fn checked_options(map: Option<&Typed>, writing: bool) -> Result<Vec<Typed>> {
    let pairs = options::pairs(map)?;
    Dialect::new(pairs.iter().map(|(name, value)| (&**name, &**value)), writing)?;
    Ok(pairs.iter().flat_map(|(name, value)| [name, value]).map(|text| Typed::literal(&**text)).collect())
}

fn dialect(args: &Args, first: usize, writing: bool) -> Computed<Dialect> {
    let pairs = (first..args.len()).step_by(2).map(|index| Ok(args.reader(index)?(0).unwrap_or_default()));
    Dialect::new(pairs.collect::<Computed<Vec<(&str, &str)>>>()?, writing).map_err(|error| fault!("{error}"))
}

fn from_csv(call: Call) -> Result<Typed> {
    let schema = call.args[1].constant_text("the schema")?;
    let returns = crate::syntax::parse_schema(&schema).map_err(|error| SqlError { span: None, ..error })?;
    check_record(&returns)?;
    let args = call.args[..2].iter().cloned().chain(checked_options(call.args.get(2), false)?);
    Ok(Typed::kernel(call.name, args, returns, Nulls::First, read))
}

fn read(args: &Args) -> Computed<ArrayRef> {
    let (dialect, Struct(fields)) = (dialect(args, 2, false)?, &args.returns) else {
        return Err(fault!("a record of CSV is a struct"));
    };
    let lines = (0..args.rows).map(args.reader::<&str>(0)?).collect_vec();
    let records = lines.iter().map(|line| line.map_or_else(Vec::new, |line| dialect.split(line))).collect_vec();
    let corrupt = fields.iter().position(|field| field.name() == CORRUPT_RECORD && *field.data_type() == Utf8);
    let read_fields = fields.iter().enumerate().filter(|(index, _)| Some(*index) != corrupt).collect_vec();
    let mut fits = records.iter().map(|record| record.len() == read_fields.len()).collect_vec();
    let mut columns = Vec::new();
    for (index, (_, field)) in read_fields.iter().enumerate() {
        let cells = records.iter().map(|record| record.get(index)?.as_deref()).collect_vec();
        let column = typed(&cells, field.data_type(), &dialect)?;
        let present = nested::presence(&column);
        fits.iter_mut().enumerate().for_each(|(row, fits)| *fits &= present(row) || cells[row].is_none());
        columns.push(column);
    }
    let misfits: StringArray = lines.iter().zip(fits).map(|(line, fits)| line.filter(|_| !fits)).collect();
    if let Some(line) = misfits.iter().flatten().next().filter(|_| dialect.fail_fast) {
        return Err(fault!("the CSV '{line}' does not fit its schema"));
    } else if let Some(index) = corrupt {
        columns.insert(index, Arc::new(misfits));
    }
    nested::structs(&args.returns, columns, Some(lines.iter().map(Option::is_some).collect()), args.rows)
}

/// Types one field of each record, with null where it does not fit. This is stricter than a cast.
fn typed(cells: &[Option<&str>], to: &DataType, dialect: &Dialect) -> Computed<ArrayRef> {
    if types::is_datetime(to) {
        let instant =
            |text: &str| json_read::instant(&Json { value: Value::String(text.into()), text }, to, &dialect.times);
        let micros: Int64Array = cells.iter().map(|cell| instant((*cell)?)).collect();
        return convert(&datafusion::arrow::compute::cast(&micros, &types::LOCAL_TIMESTAMP)?, to, true);
    }
    let texts = cells.iter().map(|cell| {
        let text = (*cell)?;
        match to {
            Boolean => is_boolean(text).then_some(Cow::from(text)),
            Decimal128(..) => (text.trim() == text).then(|| text.replace(',', "").into()),
            _ if to.is_integer() => text.parse::<i64>().ok().map(|_| text.into()),
            _ if to.is_floating() => is_double(text).then_some(text.into()),
            _ => Some(text.into()),
        }
    });
    convert(&(Arc::new(texts.collect::<StringArray>()) as ArrayRef), to, true)
}

fn is_boolean(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
}

fn is_double(text: &str) -> bool {
    let is_word =
        matches!(text, "Inf" | "-Inf") || matches!(text.trim().trim_start_matches(['+', '-']), "NaN" | "Infinity");
    number::parse_float::<f64>(text).is_some() && (is_word || text.contains(|digit: char| digit.is_ascii_digit()))
}

fn to_csv(call: Call) -> Result<Typed> {
    check_record(&call.data_type(0))?;
    if types::has_part(&call.data_type(0), |part| *part == Binary) {
        return Err(SqlError::unsupported("`to_csv` of binary").help("write hex(…) or base64(…)"));
    }
    let args = [call.args[0].clone()].into_iter().chain(checked_options(call.args.get(1), true)?);
    Ok(Typed::kernel(call.name, args, Utf8, Nulls::Maybe, |args| {
        let dialect = dialect(args, 1, true)?;
        let (writer, columns) = (Writer::new(dialect.times.clone())?, args.raw(0).0.as_struct().columns());
        args.map(|row: usize| {
            let cells = columns.iter().map(|column| {
                let mut text = String::new();
                let present = column.is_valid(row) && !column.data_type().is_null();
                present.then(|| writer.write_plain(column, row, &mut text).map(|()| text)).transpose()
            });
            let line = dialect.join(&cells.collect::<Computed<Vec<_>>>()?);
            Computed::Ok(Some(line).filter(|line| !line.is_empty()))
        })
    }))
}

fn schema_of(call: Call) -> Result<Typed> {
    let (line, pairs) = (call.args[0].constant_text("the CSV")?, options::pairs(call.args.get(1))?);
    let dialect = Dialect::new(pairs.iter().map(|(name, value)| (&**name, &**value)), false)?;
    let fields =
        dialect.split(&line).into_iter().enumerate().map(|(index, cell)| {
            format!("_c{index}: {}", cell.map_or("STRING".into(), |text| inferred(&text, &dialect)))
        });
    Ok(Typed::literal(&*format!("STRUCT<{}>", { fields }.join(", "))))
}

fn inferred(text: &str, dialect: &Dialect) -> String {
    let json = Json { value: Value::String(text.into()), text };
    let fits = |to: &DataType| json_read::instant(&json, to, &dialect.times).is_some();
    let is_date = dialect.times.date.is_some() || (text.len() == "yyyy-MM-dd".len() && parse::date(text).is_some());
    let name = match text.parse::<i128>() {
        Ok(whole) if i32::try_from(whole).is_ok() => "INT",
        Ok(whole) if i64::try_from(whole).is_ok() => "BIGINT",
        Ok(whole) if number::fits(whole, 38) => return format!("DECIMAL({},0)", whole.unsigned_abs().ilog10() + 1),
        _ if is_double(text) => "DOUBLE",
        _ if is_date && fits(&Date32) => "DATE",
        _ if fits(&types::timestamp()) => "TIMESTAMP",
        _ if is_boolean(text) => "BOOLEAN",
        _ => "STRING",
    };
    name.to_owned()
}
