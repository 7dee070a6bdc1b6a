//! What a resolved query does with each column. Lineage, the rules and the diff all read this, and never the text.

mod expression;
mod term;
mod uses;
mod walk;

use std::ops::Range;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;

pub use term::{Shape, TermId, Value};
pub use uses::{ColumnId, Flow, Role, Uses};

use crate::catalog::{Catalog, Table};

#[derive(Debug, Default)]
pub struct Trace {
    /// Each reading of a table, from left to right.
    pub scans: Vec<Scan>,
    /// The query's columns.
    pub outputs: Vec<Value>,
    /// All that decides the query's rows.
    pub conditions: Vec<Condition>,
    pub units: Vec<Unit>,
    /// Equal for two queries that pick the same rows, whatever their columns.
    pub rows: u64,
}

#[derive(Debug)]
pub struct Scan {
    pub table: Arc<Table>,
    /// The names that it goes by, the nearest first.
    pub aliases: Vec<String>,
}

#[derive(Debug)]
pub struct Condition {
    pub value: Value,
    pub role: Role,
    /// The scans whose rows must meet it.
    pub restricts: Range<usize>,
}

/// A table, or a grouping of tables, as one party to a join.
#[derive(Debug)]
pub struct Unit {
    /// Its first scan.
    pub scan: usize,
    /// The leaves that identify one of its rows, if any are known to.
    pub key: Option<Vec<TermId>>,
    pub other_keys: Vec<Vec<TermId>>,
    /// The leaves that such a row decides.
    pub gives: Vec<TermId>,
    pub is_grouping: bool,
    /// It is in a join that can return a row more than once.
    pub is_joined: bool,
    /// It is under a grouping or an `exists`, so that its repeats do not reach the result.
    pub is_hidden: bool,
}

impl Trace {
    pub fn of(plan: &LogicalPlan, catalog: &Catalog) -> Self {
        let mut walker = walk::Walker { catalog, trace: Self::default(), stage: 0, outer: Vec::new() };
        let outputs = walker.columns(plan);
        Self { outputs, ..walker.trace }
    }

    /// The scan and the declared name of a term that is a column.
    pub fn column(&self, value: &Value) -> Option<(usize, &str)> {
        let Shape::Column { scan, field } = value.shape else { return None };
        Some((scan, self.scans[scan].table.schema.field(field).name()))
    }
}
