//! Chooses the columns by which a table is refreshed and clustered.
//!
//! A restriction cannot pass through `sha2`, and statistics on a hash rule out no file. So the columns from which the
//! key is made are carried to the output beside it.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{ExprSchemable, LogicalPlan, Projection};
use datafusion::prelude::Expr;
use itertools::Itertools;
use medal_plan::TableName;

use crate::bind::table_of;
use crate::normalise::Facts;
use crate::route::{Reached, reach};
use crate::time::reads_time;
use crate::unique::is_key;

#[derive(Clone, Debug)]
pub struct Slice {
    /// The output columns that hold each row's slice. Each is a hidden one, unless the model has that value as it is.
    pub columns: Vec<String>,
    /// What they hold, in the mapping's own names.
    pub origins: Vec<String>,
    /// Two rows with one key are always in one slice, so a key need only be checked within its own.
    pub follows_key: bool,
    /// The mapping cannot return a key twice, whatever its tables hold.
    pub key_is_unique: bool,
    /// Each scan in which the first of the columns is a plain column, and its name there.
    pub leading: Vec<(TableName, String)>,
}

/// Whether different values of the columns from which an expression is made always give it different values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Injective {
    No,
    UnlessNull,
    Yes,
}

/// A key column's ingredients, as output columns.
pub(crate) struct Ingredients {
    pub columns: Vec<Column>,
    pub injective: Injective,
    /// It is its one ingredient, as that is.
    pub is_copy: bool,
}

impl Ingredients {
    pub fn itself(column: Column) -> Self {
        Self { columns: vec![column], injective: Injective::Yes, is_copy: true }
    }
}

/// Widens the plan so that its output also has the columns from which `column` is made.
pub(crate) fn expose(node: LogicalPlan, column: &Column, serial: &mut usize) -> Result<(LogicalPlan, Ingredients)> {
    let itself = |node| Ok((node, Ingredients::itself(column.clone())));
    let index = node.schema().index_of_column(column)?;
    match node {
        LogicalPlan::Projection(Projection { mut expr, input, .. }) => {
            let is_copy = expr[index].clone().unalias_nested().data.try_as_col().is_some();
            let mut made =
                Ingredients { columns: Vec::new(), injective: injective(&expr[index], input.schema()), is_copy };
            let mut input = Arc::unwrap_or_clone(input);
            for part in columns_in(&expr[index])? {
                let (widened, inner) = expose(input, &part, serial)?;
                (input, made.injective) = (widened, made.injective.min(inner.injective));
                made.is_copy &= inner.is_copy;
                for ingredient in inner.columns {
                    *serial += 1;
                    expr.push(Expr::Column(ingredient).alias(format!("_medal_part_{serial}")));
                    made.columns.push(Column::new_unqualified(format!("_medal_part_{serial}")));
                }
            }
            Ok((LogicalPlan::Projection(Projection::try_new(expr, Arc::new(input))?), made))
        }
        LogicalPlan::SubqueryAlias(alias) => {
            let inner = Column::from(alias.input.schema().qualified_field(index));
            let (input, mut made) = expose(Arc::unwrap_or_clone(alias.input), &inner, serial)?;
            let indices: Vec<usize> =
                made.columns.iter().map(|column| input.schema().index_of_column(column)).try_collect()?;
            let node = LogicalPlan::SubqueryAlias(datafusion::logical_expr::SubqueryAlias::try_new(
                Arc::new(input),
                alias.alias,
            )?);
            made.columns =
                indices.into_iter().map(|index| Column::from(node.schema().qualified_field(index))).collect();
            Ok((node, made))
        }
        LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Join(_) | LogicalPlan::Window(_) => {
            let mut made = None;
            let widened = node.map_children(|input| {
                if made.is_some() || !input.schema().has_column(column) {
                    return Ok(Transformed::no(input));
                }
                let (input, inner) = expose(input, column, serial)?;
                made = Some(inner);
                Ok(Transformed::yes(input))
            })?;
            match made {
                Some(made) => Ok((widened.data.recompute_schema()?, made)),
                None => itself(widened.data),
            }
        }
        other => itself(other),
    }
}

fn columns_in(expression: &Expr) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    expression.apply(|part| {
        columns.extend(part.try_as_col().cloned());
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    })?;
    Ok(columns.into_iter().unique().collect())
}

fn injective(expression: &Expr, schema: &DFSchema) -> Injective {
    let type_of = |expression: &Expr| expression.get_type(schema).unwrap_or(DataType::Null);
    let converts = |from: &Expr| {
        let (before, after) = (type_of(from), type_of(expression));
        let spelled = is_plain(&before) && matches!(after, DataType::Utf8 | DataType::Binary);
        if before == after || spelled || before.is_integer() && after.is_integer() {
            injective(from, schema)
        } else {
            Injective::No
        }
    };
    let is_literal = |expression: &Expr| matches!(expression, Expr::Literal(..));
    match expression {
        Expr::Column(_) | Expr::Literal(..) => Injective::Yes,
        Expr::Alias(alias) => injective(&alias.expr, schema),
        Expr::Cast(cast) => converts(&cast.expr),
        Expr::ScalarFunction(call) => match (call.name(), call.args.as_slice()) {
            ("cast", [from, rest @ ..]) if rest.iter().all(is_literal) => converts(from),
            ("sha2" | "sha1" | "md5", [from, rest @ ..]) if rest.iter().all(is_literal) => injective(from, schema),
            ("concat_ws", [Expr::Literal(ScalarValue::Utf8(Some(separator)), _), parts @ ..]) => {
                // Only text can hold the separator, and one such part can still be told from its neighbours.
                let types: Vec<DataType> =
                    parts.iter().filter(|part| !is_literal(part)).map(|part| type_of(before_spelling(part))).collect();
                let separates = types.len() < 2
                    || separator.chars().any(|letter| !letter.is_alphanumeric() && !"+-.: ".contains(letter));
                let distinct = separates
                    && types.iter().all(is_plain)
                    && types.iter().filter(|part| **part == DataType::Utf8).count() < 2;
                let parts = parts.iter().map(|part| injective(part, schema));
                parts.fold(if distinct { Injective::UnlessNull } else { Injective::No }, Injective::min)
            }
            _ => Injective::No,
        },
        _ => Injective::No,
    }
}

fn before_spelling(part: &Expr) -> &Expr {
    match part {
        Expr::Cast(cast) => &cast.expr,
        Expr::ScalarFunction(call) if call.name() == "cast" => call.args.first().unwrap_or(part),
        _ => part,
    }
}

/// Equal values of such a type are identical, and have one spelling.
pub fn is_plain(data_type: &DataType) -> bool {
    data_type.is_integer()
        || data_type.is_decimal()
        || matches!(data_type, DataType::Utf8 | DataType::Boolean | DataType::Date32 | DataType::Timestamp(..))
}

pub(crate) struct Choice {
    pub columns: Vec<Column>,
    pub slice: Slice,
    /// Storing the columns would put personal data in a table that only holds its hash.
    pub reveals_pii: bool,
}

/// The widest-reaching of the ingredients that still pick out single rows of some table, else all that pass.
pub(crate) fn choose(plan: &LogicalPlan, keys: &[Ingredients], keyed: bool, facts: Facts) -> Result<Option<Choice>> {
    let reach_of =
        |columns: &[&Column]| reach(plan, columns.iter().map(|column| Expr::Column((*column).clone())).collect());
    let usable = |column: &&Column| {
        plan.schema().qualified_field_from_column(column).is_ok_and(|(_, field)| is_plain(field.data_type()))
    };
    let candidates: Vec<(&Column, Vec<Reached>)> = (keys.iter().flat_map(|key| &key.columns).filter(usable))
        .map(|column| (column, reach_of(&[column])))
        .filter(|(_, reached)| reached.iter().any(|reached| !reached.parts[0].column_refs().is_empty()))
        .filter(|(_, reached)| !reached.iter().any(|reached| reads_time(&reached.parts[0])))
        .collect();
    let covers = |wider: &[Reached], narrower: &[Reached]| {
        narrower.iter().all(|scan| wider.iter().any(|other| std::ptr::eq(scan.scan, other.scan)))
    };
    let facts_of = |reached: &Reached| table_of(reached.scan).map(|table| facts(&table)).unwrap_or_default();
    let names = |reached: &Reached| -> Vec<String> {
        reached.parts.iter().flat_map(Expr::column_refs).map(|column| column.name.clone()).collect()
    };
    let holds_a_key = |reached: &Reached| {
        let key = facts_of(reached).key;
        !key.is_empty() && key.iter().all(|part| names(reached).contains(part))
    };
    let in_a_key = |reached: &[Reached]| {
        reached.iter().any(|reached| names(reached).iter().any(|name| facts_of(reached).key.contains(name)))
    };
    let some_in_a_key = candidates.iter().any(|(_, reached)| in_a_key(reached));
    let groups = candidates.iter().map(|(_, scans)| {
        let wide_enough =
            candidates.iter().filter(|(_, other)| covers(other, scans) && (keyed || !some_in_a_key || in_a_key(other)));
        let columns: Vec<&Column> =
            wide_enough.map(|(column, _)| *column).take(if keyed { usize::MAX } else { 4 }).collect();
        (reach_of(&columns), columns)
    });
    let rank = |(reached, columns): &(Vec<Reached>, Vec<&Column>)| match reached.iter().any(holds_a_key) {
        true => (true, reached.len(), columns.len()),
        false => (false, columns.len(), reached.len()),
    };
    let Some((reached, columns)) =
        groups.filter(|(reached, columns)| !reached.is_empty() && !columns.is_empty()).rev().max_by_key(rank)
    else {
        return Ok(None);
    };

    let never_null = |column: &Column| {
        let reached = reach_of(&[column]);
        let promised = |reached: &Reached| {
            reached.parts[0].try_as_col().is_some_and(|column| facts_of(reached).never_null.contains(&column.name))
        };
        !reached.is_empty() && reached.iter().all(promised) && !has_full_join(plan)
    };
    let tells = |key: &Ingredients| {
        key.injective == Injective::Yes || key.injective == Injective::UnlessNull && key.columns.iter().all(never_null)
    };
    let plain_leader = |reached: &Reached| Some((table_of(reached.scan)?, reached.parts[0].try_as_col()?.name.clone()));
    let origin = |part: &Expr| part.column_refs().iter().map(|column| column.name.clone()).sorted().join(" and ");
    let slice = Slice {
        columns: (0..columns.len()).map(|index| format!("_medal_slice_{index}")).collect(),
        origins: reached[0].parts.iter().map(origin).collect(),
        follows_key: keyed
            && keys.iter().all(|key| tells(key) || !key.columns.iter().any(|column| columns.contains(&column))),
        key_is_unique: keyed
            && keys.iter().all(tells)
            && is_key(plan, &keys.iter().flat_map(|key| key.columns.clone()).collect_vec(), facts),
        leading: reached.iter().filter_map(plain_leader).collect(),
    };
    let reveals_pii =
        reached.iter().any(|reached| names(reached).iter().any(|name| facts_of(reached).pii.contains(name)));
    Ok(Some(Choice { columns: columns.into_iter().cloned().collect(), slice, reveals_pii }))
}

fn has_full_join(plan: &LogicalPlan) -> bool {
    let full = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::Join(join) if join.join_type == datafusion::logical_expr::JoinType::Full))
    };
    plan.exists(full).unwrap_or(true)
}
