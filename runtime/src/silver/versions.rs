//! Versions as the fold holds them, which is by row number, and their return to Arrow.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt64Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use medal_plan::system;

use crate::Result;
use crate::table::timestamps;
use crate::time::{END, Micros, START, time_of_load};

/// Where in a chunk a version's values are.
#[derive(Clone, PartialEq)]
pub(super) struct Values {
    pub row: usize,
    /// The columns whose values are in another row, and that row.
    pub carried: Vec<(usize, usize)>,
}

impl Values {
    pub fn of(row: usize) -> Self {
        Self { row, carried: Vec::new() }
    }

    pub fn row_of(&self, column: usize) -> usize {
        self.carried.iter().find(|(carried, _)| *carried == column).map_or(self.row, |(_, row)| *row)
    }
}

#[derive(Clone)]
pub(super) struct Version {
    pub values: Values,
    pub from: Micros,
    pub to: Micros,
    pub deleted: bool,
    pub load: i64,
}

impl Version {
    /// When it first shows in silver as it then stood.
    pub fn shown_at(&self) -> Micros {
        if self.from == START { time_of_load(self.load).unwrap_or(START) } else { self.from }
    }
}

/// `rows` starts with the same source columns as `silver`.
pub(super) fn to_batch(versions: &[Version], rows: &RecordBatch, silver: &SchemaRef) -> Result<RecordBatch> {
    let places = |column: usize| {
        UInt64Array::from_iter_values(versions.iter().map(|version| version.values.row_of(column) as u64))
    };
    let shared = versions.iter().all(|version| version.values.carried.is_empty()).then(|| places(0));
    let source_columns = rows.columns().iter().enumerate().take(silver.fields().len() - system::SILVER_COLUMNS.len());
    let mut columns: Vec<ArrayRef> = source_columns
        .map(|(column, values)| take(values, &shared.clone().unwrap_or_else(|| places(column)), None))
        .collect::<Result<_, _>>()?;
    let flags = |flag: fn(&Version) -> bool| {
        Arc::new(BooleanArray::from(versions.iter().map(flag).collect::<Vec<_>>())) as ArrayRef
    };
    columns.extend([
        timestamps(versions.iter().map(|version| version.from)),
        timestamps(versions.iter().map(|version| version.to)),
        flags(|version| version.to == END),
        flags(|version| version.deleted),
        Arc::new(Int64Array::from_iter_values(versions.iter().map(|version| version.load))),
    ]);
    Ok(RecordBatch::try_new(Arc::clone(silver), columns)?)
}
