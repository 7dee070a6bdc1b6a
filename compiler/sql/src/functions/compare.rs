//! Comparisons and logic, in DataFusion's own forms, so that joins can hash and filters can prune.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};

use super::Form::Built;
use super::{Call, Function, arithmetic};
use crate::error::Result;
use crate::kernel::{Nulls, nested};
use crate::stages::reusing;
use crate::typed::{Typed, common_type, connect, unify_pair};
use crate::types::coerce;

pub const OPERATORS: &[Function] = &[
    Function("=(a, b)", Built(|call| comparison(call, Operator::Eq))),
    Function("<>(a, b)", Built(|call| comparison(call, Operator::NotEq))),
    Function("<(a, b)", Built(|call| comparison(call, Operator::Lt))),
    Function("<=(a, b)", Built(|call| comparison(call, Operator::LtEq))),
    Function(">(a, b)", Built(|call| comparison(call, Operator::Gt))),
    Function(">=(a, b)", Built(|call| comparison(call, Operator::GtEq))),
    Function("<=> or equal_null(a, b)", Built(|call| comparison(call, Operator::IsNotDistinctFrom))),
    Function("between(value, low, high)", Built(between)),
    Function("in(value, value, ...)", Built(membership)),
    Function("and(boolean, ...)", Built(|call| Ok(logic(call, Operator::And)))),
    Function("or(boolean, ...)", Built(|call| Ok(logic(call, Operator::Or)))),
    Function("not(boolean)", Built(|call| Ok(test(call, negate)))),
    Function("is true(boolean)", Built(|call| Ok(test(call, Expr::is_true)))),
    Function("is false(boolean)", Built(|call| Ok(test(call, Expr::is_false)))),
    Function("isnull(value)", Built(|call| Ok(test(call, Expr::is_null)))),
    Function("isnotnull(value)", Built(|call| Ok(test(call, Expr::is_not_null)))),
];

fn logic(call: Call, operator: Operator) -> Typed {
    Typed::boolean(connect(operator, call.args.into_iter().map(|arg| arg.expr)))
}

fn test(call: Call, test: fn(Expr) -> Expr) -> Typed {
    let [value] = call.take();
    Typed::boolean(test(value.expr))
}

fn negate(condition: Expr) -> Expr {
    match condition {
        Expr::IsNull(value) => Expr::IsNotNull(value),
        // With a subquery, Spark's `not in` is not the opposite of `in`, so a `not` goes all the way down to it.
        other if !other.exists(|part| Ok(matches!(part, Expr::InSubquery(_)))).unwrap_or(false) => {
            Expr::Not(Box::new(other))
        }
        Expr::InSubquery(test) => Expr::InSubquery(InSubquery { negated: !test.negated, ..test }),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => negate(*left).or(negate(*right)),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => negate(*left).and(negate(*right)),
        other => Expr::Not(Box::new(other)),
    }
}

fn comparison(call: Call, operator: Operator) -> Result<Typed> {
    let [left, right] = call.take();
    if operator == Operator::Eq && matches!(left.expr, Expr::InSubquery(_)) && right.expr == lit(false) {
        return Ok(Typed::boolean(negate(left.expr)));
    }
    compare(left, operator, right).map(Typed::boolean)
}

pub fn compare(left: Typed, operator: Operator, right: Typed) -> Result<Expr> {
    let (left, right) = comparable(left, right)?;
    if left.data_type.is_nested() {
        // Spark compares the nulls inside arrays and structs as values.
        let key = |value| Typed::kernel("sort_key", [value], DataType::Binary, Nulls::Passed, sort_key).expr;
        return Ok(binary_expr(key(left), operator, key(right)));
    }
    Ok(binary_expr(left.expr, operator, right.expr))
}

fn sort_key(args: &crate::kernel::Args) -> datafusion::error::Result<datafusion::arrow::array::ArrayRef> {
    let keys = nested::keys(args.raw(0).0)?;
    args.map(|row: usize| keys.row(row).data())
}

/// Brings two values to one type, casting a literal rather than a column where that gives the same answer.
fn comparable(left: Typed, right: Typed) -> Result<(Typed, Typed)> {
    let (left, right) = match (&left.data_type, &right.data_type) {
        (DataType::Null, DataType::Null) => (left.cast(&DataType::Boolean), right),
        (DataType::Decimal128(..), _) => (left, as_decimal(right)),
        (_, DataType::Decimal128(..)) => (as_decimal(left), right),
        (DataType::Struct(_), DataType::Struct(_)) => {
            let renamed = by_position(&right.data_type, &left.data_type);
            (left, right.cast(&renamed))
        }
        _ => (left, right),
    };
    let common = common_type([&left, &right])?;
    let (left, right) = if let Some(right) = narrowed(&right, &common, &left.data_type) {
        (left, right)
    } else if let Some(left) = narrowed(&left, &common, &right.data_type) {
        (left, right)
    } else {
        unify_pair(left, right)?
    };
    Ok((left.ordered()?, right))
}

fn as_decimal(value: Typed) -> Typed {
    match arithmetic::digits(&value) {
        Some((precision, scale)) if value.written => value.cast(&coerce::bounded(precision, scale)),
        _ => value,
    }
}

/// A struct's type under the field names of another.
pub fn by_position(data_type: &DataType, names: &DataType) -> DataType {
    match (data_type, names) {
        (DataType::Struct(fields), DataType::Struct(names))
            if fields.len() == names.len() && crate::types::held_units(data_type).is_none() =>
        {
            crate::types::structure(
                fields
                    .iter()
                    .zip(names)
                    .map(|(field, name)| (name.name(), by_position(field.data_type(), name.data_type()))),
            )
        }
        _ => data_type.clone(),
    }
}

/// A literal as the other side's own type, if that holds it exactly and loses nothing in the common type.
fn narrowed(literal: &Typed, common: &DataType, to: &DataType) -> Option<Typed> {
    literal.as_literal().filter(|_| coerce::lossless(to, common) && !common.is_floating() && !to.is_null())?;
    let wide = literal.clone().cast(common);
    let narrow = wide.clone().cast(to);
    (narrow.clone().cast(common).as_literal()? == wide.as_literal()? && *to != DataType::Utf8).then_some(narrow)
}

fn between(call: Call) -> Result<Typed> {
    let [value, low, high] = call.take();
    reusing(value, |value| {
        let bounds = (compare(value.clone(), Operator::GtEq, low)?, compare(value, Operator::LtEq, high)?);
        Ok(Typed::boolean(match bounds {
            (Expr::BinaryExpr(low), Expr::BinaryExpr(high)) if low.left == high.left => {
                low.left.between(*low.right, *high.right)
            }
            (low, high) => low.and(high),
        }))
    })
}

fn membership(call: Call) -> Result<Typed> {
    let mut list = call.args;
    let value = list.remove(0);
    // In a list, DataFusion would tell -0.0 from 0.0.
    let has_floats = std::iter::once(&value).chain(&list).any(|member| member.data_type.is_floating());
    if value.data_type.is_nested() || has_floats || value.data_type.is_null() {
        return reusing(value, |value| {
            let tests = list.into_iter().map(|member| compare(value.clone(), Operator::Eq, member));
            Ok(Typed::boolean(connect(Operator::Or, tests.collect::<Result<Vec<_>>>()?)))
        });
    }
    let common = common_type(std::iter::once(&value).chain(&list))?;
    let narrow: Option<Vec<_>> = list.iter().map(|member| narrowed(member, &common, &value.data_type)).collect();
    let (value, list) = match narrow {
        Some(narrow) => (value, narrow),
        None => (value.cast(&common), list.into_iter().map(|member| member.cast(&common)).collect()),
    };
    // DataFusion merges lists as if a null were a value like any other, so nulls are kept out of them.
    let (nulls, list): (Vec<_>, Vec<_>) =
        list.into_iter().partition(|member| member.as_literal().is_some_and(|member| member.is_null()));
    let found =
        (!list.is_empty()).then(|| value.expr.in_list(list.into_iter().map(|member| member.expr).collect(), false));
    let unknown = (!nulls.is_empty()).then(|| Typed::null(&DataType::Boolean).expr);
    Ok(Typed::boolean(connect(Operator::Or, found.into_iter().chain(unknown))))
}
