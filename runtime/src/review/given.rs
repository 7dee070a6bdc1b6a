//! A unit test's rows, as the tables that its mapping reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimestampMicrosecondType};
use datafusion::arrow::json::ReaderBuilder;
use medal_common::time::{self, END, Micros, START};
use medal_common::{Error, Result};
use medal_plan::system::{self, IS_ACTIVE, IS_DELETED, TIMESTAMP, VALID_FROM, VALID_TO};
use medal_plan::{Plan, TableName};

pub type Written = BTreeMap<String, Option<String>>;

/// The values of a column, from their text. An array, map or struct is written as JSON.
pub fn typed(rows: &[Written], name: &str, data_type: &DataType) -> Result<ArrayRef> {
    let texts = rows.iter().map(|row| row.get(name).and_then(Option::as_deref));
    if !data_type.is_nested() {
        return Ok(medal_sql::cast(&(Arc::new(texts.collect::<StringArray>()) as ArrayRef), data_type)?);
    }
    let json: String = texts.map(|text| format!("{{\"value\":{}}}\n", text.unwrap_or("null"))).collect();
    let schema = Arc::new(Schema::new(vec![Field::new("value", data_type.clone(), true)]));
    let mut reader =
        ReaderBuilder::new(Arc::clone(&schema)).with_batch_size(rows.len().max(1)).build(json.as_bytes())?;
    Ok(Arc::clone(reader.next().transpose()?.unwrap_or_else(|| RecordBatch::new_empty(schema)).column(0)))
}

fn times(rows: &[Written], name: &str, default: Micros) -> Result<Vec<Micros>> {
    let times = typed(rows, name, &time::timestamp_type())?;
    Ok(times.as_primitive::<TimestampMicrosecondType>().iter().map(|time| time.unwrap_or(default)).collect())
}

/// The last time at which one of these versions starts or ends.
pub fn last_change(rows: &[Written]) -> Result<Option<Micros>> {
    let all = times(rows, VALID_FROM, START)?.into_iter().chain(times(rows, VALID_TO, END)?);
    Ok(all.filter(|time| START < *time && *time < END).max())
}

/// The table as it stood at `at`. Every column is nullable, since a test gives only those that it is about.
pub fn table(plan: &Plan, table: &TableName, rows: &[Written], at: Micros) -> Result<RecordBatch> {
    let (declared, added): (Vec<(&str, &str)>, &[system::SystemColumn]) =
        match (plan.source_of(table), plan.model(table)) {
            (Some(source), _) => (
                source.columns.iter().map(|column| (&*column.name, &*column.data_type)).collect(),
                &system::SILVER_COLUMNS,
            ),
            (_, Some(model)) => (
                model.columns.iter().map(|column| (&*column.name, &*column.data_type)).collect(),
                if model.is_type_2() { &system::TYPE_2_COLUMNS } else { &[] },
            ),
            _ => return Err(Error::UnknownTable(table.clone())),
        };
    let (mut rows, mut is_visible) = (rows.to_vec(), vec![true; rows.len()]);
    if !added.is_empty() {
        let (starts, ends) = (times(&rows, VALID_FROM, START)?, times(&rows, VALID_TO, END)?);
        for (index, row) in rows.iter_mut().enumerate() {
            is_visible[index] = starts[index] <= at;
            fill_version(row, starts[index], ends[index], at);
        }
    }
    let columns = declared
        .iter()
        .chain(added)
        .map(|(name, type_name)| Ok((*name, typed(&rows, name, &medal_sql::parse_type(type_name)?)?, true)));
    let all = RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?;
    Ok(filter_record_batch(&all, &BooleanArray::from(is_visible))?)
}

fn fill_version(row: &mut Written, start: Micros, end: Micros, at: Micros) {
    let is_open = end > at;
    if is_open && end < END {
        row.remove(IS_ACTIVE);
    }
    row.insert(VALID_FROM.to_owned(), Some(time::text(start)));
    row.insert(VALID_TO.to_owned(), Some(time::text(if is_open { END } else { end })));
    let defaults = [
        (IS_ACTIVE, is_open.to_string()),
        (IS_DELETED, false.to_string()),
        (TIMESTAMP, time::load_id(start).to_string()),
    ];
    for (name, default) in defaults {
        row.entry(name.to_owned()).or_insert(Some(default));
    }
}
