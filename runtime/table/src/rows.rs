//! Small helpers for Arrow batches.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, TimestampMicrosecondArray, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::arrow::util::display::FormatOptions;
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::common::ScalarValue;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::lit;
use itertools::Itertools;
use medal_common::Result;
use medal_common::time::Micros;

use crate::engine::column;

/// Starts the name of a column that is in a table's files but not in its Delta schema, so that no reader sees it.
pub const HIDDEN_PREFIX: &str = "_medal_";

/// From names and Spark SQL types. Every column is nullable.
pub fn schema_of<N: AsRef<str>, T: AsRef<str>>(columns: impl IntoIterator<Item = (N, T)>) -> Result<SchemaRef> {
    let field =
        |(name, data_type): (N, T)| Ok(Field::new(name.as_ref(), medal_sql::parse_type(data_type.as_ref())?, true));
    Ok(Arc::new(Schema::new(columns.into_iter().map(field).collect::<Result<Vec<_>>>()?)))
}

pub fn column_of<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    Ok(batch.column(batch.schema_ref().index_of(name)?))
}

pub fn columns_of(batch: &RecordBatch, names: &[impl AsRef<str>]) -> Result<Vec<ArrayRef>> {
    names.iter().map(|name| column_of(batch, name.as_ref()).cloned()).collect()
}

/// Integers, or timestamps as microseconds.
pub fn numbers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(datafusion::arrow::compute::cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// The plan's rows with exactly the columns of `schema`. One that the plan lacks is null.
pub fn widen(rows: LogicalPlanBuilder, schema: &Schema) -> Result<LogicalPlanBuilder> {
    let value = |field: &Arc<Field>| match rows.schema().has_column_with_unqualified_name(field.name()) {
        true => Ok(column(field.name()).alias(field.name())),
        false => Ok(lit(ScalarValue::try_from(field.data_type())?).alias(field.name())),
    };
    let values = schema.fields().iter().map(value).collect::<Result<Vec<_>>>()?;
    Ok(rows.project(values)?)
}

/// The same rows under `schema`, matched by name in any letter case. A missing column is null.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let values = |field: &Arc<Field>| {
        let similar = || {
            let name = field.name().to_lowercase();
            Some(
                batch.column(batch.schema_ref().fields().iter().position(|other| other.name().to_lowercase() == name)?),
            )
        };
        Ok(match batch.column_by_name(field.name()).or_else(similar) {
            None => new_null_array(field.data_type(), batch.num_rows()),
            Some(values) if values.data_type() == field.data_type() => Arc::clone(values),
            Some(values) if *field.data_type() == DataType::Utf8 => medal_sql::cast(values, field.data_type())?,
            Some(values) => {
                cast_with_options(values, field.data_type(), &CastOptions { safe: false, ..CastOptions::default() })?
            }
        })
    };
    let columns = schema.fields().iter().map(values).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )?)
}

pub fn timestamps(times: impl IntoIterator<Item = Micros>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_timezone("UTC"))
}

pub fn memory_plan(rows: RecordBatch) -> Result<LogicalPlanBuilder> {
    let table = MemTable::try_new(rows.schema(), vec![vec![rows]])?;
    Ok(LogicalPlanBuilder::scan("rows", provider_as_source(Arc::new(table)), None)?)
}

/// The first few rows as a table for a message, without hidden columns, and with the values of `masked` left out.
pub fn show(rows: &RecordBatch, masked: &[String], most: usize) -> Result<String> {
    let first = rows.slice(0, rows.num_rows().min(most));
    let mut columns = Vec::new();
    for (field, values) in first.schema_ref().fields().iter().zip(first.columns()) {
        if masked.contains(field.name()) {
            columns.push((
                field.name(),
                Arc::new(datafusion::arrow::array::StringArray::from(vec!["(pii)"; first.num_rows()])) as ArrayRef,
            ));
        } else if !field.name().starts_with(HIDDEN_PREFIX) {
            columns.push((field.name(), medal_sql::cast(values, &DataType::Utf8)?));
        }
    }
    let table = pretty_format_batches_with_options(
        &[RecordBatch::try_from_iter(columns)?],
        &FormatOptions::new().with_null("NULL"),
    )?;
    Ok(if rows.num_rows() > most { format!("{table}\nand more") } else { table.to_string() })
}

pub fn with_system_columns(data: &Schema, more: &[(&str, &str)]) -> Result<SchemaRef> {
    let more = schema_of(more.iter().copied())?;
    Ok(Arc::new(Schema::new(data.fields().iter().chain(more.fields()).cloned().collect_vec())))
}

pub fn names_of(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}
