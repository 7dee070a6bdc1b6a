//! Rules out files by any condition on one date, such as on its month or its age, by trying each day that they span.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::ExprSchemable;
use datafusion::physical_expr::create_physical_expr;
use datafusion::prelude::Expr;
use itertools::Itertools;
use medal_common::time::DAY;

use crate::engine::Condition;
use crate::file::bounds;
use crate::rows::numbers;
use crate::snapshot::Snapshot;
use crate::stats::Bound;

/// A file that spans more is read.
const MOST_DAYS: i64 = 50 * 366;
/// The periods of `date_trunc` that are made of whole days.
const WHOLE_DAYS: [&str; 10] = ["year", "yyyy", "yy", "quarter", "month", "mon", "mm", "week", "day", "dd"];

impl Snapshot {
    /// `None` if the condition reads anything but the day of one column, or fails on some day.
    pub(crate) fn files_allowed_on_some_day(&self, condition: &Expr) -> Option<Vec<bool>> {
        let name = &condition.column_refs().into_iter().exactly_one().ok()?.name;
        let data_type = self.schema.field_with_name(name).ok()?.data_type();
        let own = Arc::new(Schema::new(vec![Field::new(name, data_type.clone(), true)]));
        let schema = DFSchema::try_from_qualified_schema("files", &own).ok()?;
        let day_length = match data_type {
            DataType::Date32 => 1,
            DataType::Timestamp(TimeUnit::Microsecond, _) if reads_only_days(condition, &schema) => DAY,
            _ => return None,
        };
        let ends = |bound| numbers(&bounds(&self.files, name, data_type, bound)).ok();
        let span = |(least, greatest): (Option<i64>, Option<i64>)| {
            Some((least?.div_euclid(day_length), greatest?.div_euclid(day_length)))
                .filter(|(first, last)| last - first < MOST_DAYS)
        };
        let spans = ends(Bound::Least)?.iter().zip(&ends(Bound::Greatest)?).map(span).collect_vec();
        let (first, last) = spans.iter().flatten().copied().reduce(|all, own| (all.0.min(own.0), all.1.max(own.1)))?;
        if last - first > 2 * MOST_DAYS || condition.is_volatile() {
            return None;
        }
        let days: Int64Array = (first..=last).map(|day| Some(day * day_length)).chain([None]).collect();
        let days = RecordBatch::try_new(own, vec![cast(&(Arc::new(days) as ArrayRef), data_type).ok()?]).ok()?;
        let compiled = create_physical_expr(condition, &schema, &ExecutionProps::new(), &Default::default()).ok()?;
        let holds = Condition(compiled).holds(&days).ok()?;
        let holds_of_null = holds.value(holds.len() - 1);
        let allowed = self.files.iter().zip(spans).map(|(file, span)| {
            let Some((own_first, own_last)) = span else { return true };
            holds_of_null && file.stats.null_count.get(name) != Some(&0)
                || (own_first..=own_last).any(|day| holds.value((day - first) as usize))
        });
        Some(allowed.collect())
    }
}

/// Whether a timestamp is cut to its day, or to more, wherever it is read.
fn reads_only_days(condition: &Expr, schema: &DFSchema) -> bool {
    let cuts_to_days = |part: &Expr| match part {
        Expr::ScalarFunction(call) => match (call.name(), call.args.as_slice()) {
            ("cast", [Expr::Column(_)]) => part.get_type(schema).is_ok_and(|own| own == DataType::Date32),
            ("date_trunc", [Expr::Literal(ScalarValue::Utf8(Some(period)), _), Expr::Column(_)]) => {
                WHOLE_DAYS.contains(&period.to_lowercase().as_str())
            }
            _ => false,
        },
        _ => false,
    };
    let search = condition.apply(|part| {
        Ok(match part {
            Expr::Column(_) => TreeNodeRecursion::Stop,
            _ if cuts_to_days(part) => TreeNodeRecursion::Jump,
            _ => TreeNodeRecursion::Continue,
        })
    });
    search.is_ok_and(|end| end != TreeNodeRecursion::Stop)
}
