//! Trying a change before it is deployed: unit tests with no lake, and real rows before and after.

mod compare;
mod given;
mod preview;
mod unit;

use std::collections::{BTreeMap, BTreeSet};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use futures::{StreamExt, future, stream};
use medal_plan::TableName;

pub use compare::{ColumnMovement, Comparison, Total, Transition};
pub use preview::Preview;
pub use unit::{Row, RowDiff, run_test};

use crate::lake::REQUESTS_AT_ONCE;
use crate::{Lake, Result};

/// Each value as Spark's `cast(… as string)` writes it.
fn texts(values: &ArrayRef) -> Result<Vec<Option<String>>> {
    let texts = medal_sql::cast(values, &DataType::Utf8)?;
    Ok(texts.as_string::<i32>().iter().map(|text| text.map(str::to_owned)).collect())
}

impl Lake {
    /// The id of the deployed plan, as [`crate::Request::replaces`] takes it.
    pub fn plan_id(&self) -> Option<&str> {
        self.head.as_ref().map(|entry| entry.plan.as_str())
    }

    /// The rows that each of these tables has now, from its Delta log. One that cannot be read is left out.
    pub async fn row_counts(&self, tables: BTreeSet<TableName>) -> BTreeMap<TableName, usize> {
        let count = |table: TableName| async move { Some((table.clone(), self.snapshot(&table).await.ok()?.rows())) };
        stream::iter(tables).map(count).buffer_unordered(REQUESTS_AT_ONCE).filter_map(future::ready).collect().await
    }

    /// Whether the table is in this lake itself, and not only upstream.
    pub fn holds(&self, table: &TableName) -> bool {
        self.state(table).is_some()
    }
}
