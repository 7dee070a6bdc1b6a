//! Expressions, other than calls.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

use super::names::{Named, Names};
use super::{Analyzer, nodes};
use crate::error::{ErrorKind, Result, SqlError};
use crate::functions::compare::compare;
use crate::functions::{apply, interval, structure};
use crate::stages;
use crate::syntax::ast::{self, Kind};
use crate::syntax::with_stack;
use crate::time::interval::Units;
use crate::typed::{Typed, choice};
use crate::types;

const OPERATORS_PER_STAGE: usize = 8;

/// Spark refuses this, as it would have to join on the map.
fn is_outer_map_with_inner_key(expr: &Expr) -> bool {
    let is_outer_map =
        |map: &Expr| matches!(map, Expr::OuterReferenceColumn(own, _) if types::entry_of(own.data_type()).is_some());
    matches!(expr, Expr::ScalarFunction(call) if call.args.first().is_some_and(is_outer_map)) && expr.any_column_refs()
}

/// The microseconds since midnight of `time'…'`.
pub fn time_literal(expr: &ast::Expr) -> Option<i64> {
    if let Kind::Literal(ScalarValue::Time64Microsecond(micros), _) = expr.kind { micros } else { None }
}

impl Analyzer<'_> {
    pub(super) fn expression(&mut self, expr: &ast::Expr, names: Names) -> Result<Typed> {
        if let Some(key) = self.as_key(expr, names) {
            return Ok(key);
        }
        let typed = with_stack(|| self.unplaced(expr, names));
        let checked = typed.and_then(|typed| {
            nodes::check_expression(&typed.expr)?;
            if is_outer_map_with_inner_key(&typed.expr) {
                return Err(SqlError::unsupported("a lookup in the outer query's map by a column of the subquery")
                    .help("write it as a join"));
            } else if let DataType::Time64(_) = typed.data_type {
                return Err(SqlError::unsupported("a value of the type `time`")
                    .help("cast it to a number of seconds, or give it to make_timestamp with a date"));
            } else if types::has_part(&typed.data_type, |part| Units::widest(part).is_some()) {
                // Its text and its number depend on its units, which only `Typed::held` keeps.
                return Err(SqlError::unsupported("an interval inside this array, map or struct")
                    .help("cast it to a number first, or write datediff(…)"));
            }
            Ok(typed.released())
        });
        checked.map_err(|error| error.at(&expr.span))
    }

    /// In `having`, an alias hides a column only where the column is no part of a key of the `group by`.
    fn as_key(&mut self, expr: &ast::Expr, names: Names) -> Option<Typed> {
        if names.keys.is_empty() {
            return None;
        }
        let unknown = self.unknown.len();
        let over_columns = self.expression(expr, Names { keys: &[], aliases_first: false, subqueries: false, ..names });
        self.unknown.truncate(unknown);
        over_columns.ok().filter(|value| {
            value.expr.any_column_refs() && names.keys.iter().any(|key| nodes::equivalent(key, &value.expr))
        })
    }

    fn chain(&mut self, first: &ast::Expr, links: &[(ast::Name, ast::Expr)], names: Names) -> Result<Typed> {
        let (mut done, mut left) = (Vec::new(), self.expression(first, names)?);
        for (index, (operator, right)) in links.iter().enumerate() {
            if index > 0 && index % OPERATORS_PER_STAGE == 0 {
                let previous = stages::previous(&left);
                done.push(std::mem::replace(&mut left, previous));
            }
            let right = self.expression(right, names)?;
            left = apply(&operator.text, [left, right]).map_err(|error| error.at(&operator.span))?;
        }
        done.push(left);
        Ok(stages::staged(done))
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, names: Names) -> Result<Expr> {
        self.expression(expr, names)?.condition().map_err(|error| error.at(&expr.span))
    }

    /// An expression by which rows are sorted or grouped.
    pub(super) fn key(&mut self, expr: &ast::Expr, names: Names) -> Result<Typed> {
        self.expression(expr, names)?.ordered().map_err(|error| error.at(&expr.span))
    }

    pub(super) fn sort_key(&mut self, order: &ast::Order, names: Names) -> Result<(Typed, Sort)> {
        let key = self.key(&order.value, names)?;
        Ok((key.clone(), Sort::new(key.expr, order.ascending, order.nulls_first)))
    }

    fn unplaced(&mut self, expr: &ast::Expr, names: Names) -> Result<Typed> {
        match &expr.kind {
            Kind::Literal(value, units) => {
                Ok(Typed { written: true, ..Typed::literal(value.clone()).with_units(*units) })
            }
            Kind::Path(path) => self.path(path, names),
            Kind::Parameter(name) => self.parameter(name, expr),
            Kind::Call(call) => self.call(call, &expr.span, names),
            Kind::Chain(first, links) => self.chain(first, links, names),
            Kind::Case { operand, branches, otherwise } => {
                self.case(operand.as_deref(), branches, otherwise.as_deref(), names)
            }
            Kind::Cast { value, to, lenient }
                if let Some(micros) =
                    time_literal(value).filter(|_| types::coerce::digits(&to.data_type).is_some()) =>
            {
                Typed::literal(ScalarValue::Decimal128(Some(micros.into()), 11, 6)).explicit(&to.data_type, *lenient)
            }
            Kind::Cast { value, to, lenient } => {
                let value = Typed { written: false, ..self.expression(value, names)? };
                match to.units {
                    Some(units) => interval::cast_to(value, units, *lenient),
                    None => value.explicit(&to.data_type, *lenient),
                }
            }
            Kind::Field(value, name) => {
                structure::field(self.expression(value, names)?, &name.text).map_err(|error| error.at(&name.span))
            }
            Kind::Row(values) => self.structure(values, names),
            Kind::Scalar(_) | Kind::Exists(_) | Kind::In(..) if !names.subqueries => {
                Err(SqlError::unsupported(format!("a subquery in {}", names.clause)))
            }
            Kind::Scalar(query) => self.scalar_subquery(query, names),
            Kind::Exists(query) => self.exists(query, names),
            Kind::In(value, query) => self.in_subquery(value, query, names),
            Kind::Star { .. } => {
                Err(SqlError::syntax("`*` can stand only in a `select` list or among a function's arguments"))
            }
            Kind::Lambda(..) => {
                Err(SqlError::syntax("a lambda can stand only in a function that takes one, such as transform"))
            }
            Kind::Named(..) => Err(SqlError::syntax("a name cannot be given here")),
        }
    }

    fn parameter(&mut self, name: &str, expr: &ast::Expr) -> Result<Typed> {
        let Some(value) = self.scope.parameters.get(name) else {
            let known: Vec<_> = self.scope.parameters.keys().map(|name| format!("@{name}")).collect();
            let error =
                SqlError::new(ErrorKind::UnknownParameter, format!("there is no parameter `@{name}`")).at(&expr.span);
            return Ok(self.stand_in(error.suggest(&format!("@{name}"), known.iter().map(String::as_str))));
        };
        let data_type = value.get_type(&DFSchema::empty())?;
        Ok(Typed { written: true, ..Typed::new(value.clone(), data_type.clone()).cast(&types::canonical(&data_type)) })
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[(ast::Expr, ast::Expr)],
        otherwise: Option<&ast::Expr>,
        names: Names,
    ) -> Result<Typed> {
        match operand.map(|operand| self.expression(operand, names)).transpose()? {
            Some(operand) => {
                stages::reusing(operand, |operand| self.branches(Some(operand), branches, otherwise, names))
            }
            None => self.branches(None, branches, otherwise, names),
        }
    }

    fn branches(
        &mut self,
        operand: Option<Typed>,
        branches: &[(ast::Expr, ast::Expr)],
        otherwise: Option<&ast::Expr>,
        names: Names,
    ) -> Result<Typed> {
        let (mut conditions, mut values) = (Vec::new(), Vec::new());
        for (when, then) in branches {
            conditions.push(match &operand {
                Some(operand) => compare(operand.clone(), Operator::Eq, self.expression(when, names)?)
                    .map_err(|error| error.at(&when.span))?,
                None => self.condition(when, names)?,
            });
            values.push(self.expression(then, names)?);
        }
        values.push(otherwise.map_or(Ok(Typed::null(&DataType::Null)), |otherwise| self.expression(otherwise, names))?);
        choice(conditions, values)
    }

    /// The values of an argument or an item, each with its own name if it has one. A star has several.
    pub(super) fn spread(&mut self, expr: &ast::Expr, names: Names) -> Result<Vec<Named>> {
        let name = match &expr.kind {
            Kind::Star { qualifier, except } => return self.star(qualifier, except, &expr.span, names),
            Kind::Named(value, name) => return Ok(vec![(name.text.clone(), self.expression(value, names)?)]),
            Kind::Path(path) => path.last().map_or("", |name| &name.text),
            Kind::Field(_, name) => &name.text,
            Kind::Call(call) if super::time_window::is_time_window(&call.name.text) => &call.name.text,
            _ => "",
        };
        Ok(vec![(name.to_owned(), self.expression(expr, names)?)])
    }

    pub(super) fn structure(&mut self, fields: &[ast::Expr], names: Names) -> Result<Typed> {
        let (mut labels, mut values) = (Vec::new(), Vec::new());
        for field in fields {
            for (name, value) in self.spread(field, names)? {
                labels.push(if name.is_empty() { format!("col{}", labels.len() + 1) } else { name });
                values.push(value.held());
            }
        }
        Ok(structure::of(labels, values))
    }

    /// The members of a row, or else the one value.
    pub(super) fn members(&mut self, expr: &ast::Expr, names: Names) -> Result<Vec<Typed>> {
        let members = if let Kind::Row(members) = &expr.kind { members } else { std::slice::from_ref(expr) };
        let values = members.iter().map(|member| match &member.kind {
            Kind::Named(value, _) => self.expression(value, names),
            _ => self.expression(member, names),
        });
        values.collect()
    }
}
