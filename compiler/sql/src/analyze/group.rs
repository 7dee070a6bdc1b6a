//! `group by`: the keys, grouping sets, and the node that computes aggregates.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Case, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, lit};
use itertools::Itertools;

use super::names::{Named, Names};
use super::{Analyzer, column_span, nodes};
use crate::error::{ErrorKind, Result, SqlError};
use crate::functions::{Call, map};
use crate::kernel::{Nulls, fault};
use crate::syntax::ast::{self, GroupBy, Kind};
use crate::typed::Typed;

#[derive(Default)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    /// Positions in `keys`, if there are grouping sets.
    pub sets: Option<Vec<Vec<usize>>>,
    /// Each key as it was written.
    pub written: Vec<Expr>,
    /// For each key that is grouped in another form, what was written and how to get that back.
    pub converted: Vec<(Expr, Expr)>,
}

/// Stands for `grouping(…)` or `grouping_id(…)` until the sets are known.
pub fn mark(call: Call) -> Typed {
    let returns = if call.name == "grouping" { DataType::Int8 } else { DataType::Int64 };
    Typed::kernel(call.name, call.args, returns, Nulls::Never, |_| Err(fault!("grouping needs grouping sets")))
}

pub fn marker(expr: &Expr) -> Option<(&str, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    matches!(call.name(), "grouping" | "grouping_id").then(|| (call.name(), &call.args[..]))
}

/// The item that a number in `group by` or `order by` stands for.
pub fn ordinal<'a>(expr: &ast::Expr, items: &'a [Named]) -> Result<Option<&'a Typed>> {
    let Kind::Literal(datafusion::common::ScalarValue::Int32(Some(position)), _) = expr.kind else { return Ok(None) };
    match usize::try_from(position).ok().and_then(|position| items.get(position.checked_sub(1)?)) {
        Some((_, item)) => Ok(Some(item)),
        None => Err(SqlError::new(
            ErrorKind::UnknownColumn,
            format!("there is no item {position}: the `select` has {}", items.len()),
        )
        .at(&expr.span)),
    }
}

/// Whether it holds an aggregate or a window function.
pub fn is_computed_later(expr: &Expr) -> bool {
    nodes::contains(expr, |part| nodes::is_aggregate(part) || nodes::is_window(part))
}

impl Analyzer<'_> {
    pub(super) fn grouping(&mut self, group: &GroupBy, names: Names) -> Result<Grouping> {
        let (written, sets) = match group {
            GroupBy::Keys(keys) => (keys, None),
            GroupBy::Sets { keys, sets } => (keys, Some(sets)),
            GroupBy::All => {
                let mut grouping = Grouping::default();
                for (_, item) in names.aliases {
                    if !is_computed_later(&item.expr) && item.expr.any_column_refs() {
                        grouping.add(item.clone())?;
                    }
                }
                return Ok(grouping);
            }
        };
        // Of several items with one name, Spark groups by the first.
        let aliases = names.aliases.iter().unique_by(|(name, _)| name.to_lowercase()).cloned().collect_vec();
        let (mut grouping, mut positions) = (Grouping::default(), Vec::new());
        for key in written {
            let value = match ordinal(key, names.aliases)? {
                Some(item) => item.clone(),
                None => self.expression(key, Names { aliases: &aliases, ..names })?,
            };
            if is_computed_later(&value.expr) {
                return Err(SqlError::new(
                    ErrorKind::Grouping,
                    "rows cannot be grouped by an aggregate or a window function",
                )
                .at(&key.span));
            }
            positions.push(grouping.add(value).map_err(|error| error.at(&key.span))?);
        }
        let sets = sets.map(|sets| sets.iter().map(|set| set.iter().map(|key| positions[*key]).collect()).collect());
        Ok(Grouping { sets, ..grouping })
    }

    /// Groups the rows, and rewrites `exprs` over the keys and the aggregates that they hold.
    pub(super) fn aggregate(
        &mut self,
        mut plan: LogicalPlan,
        grouping: Grouping,
        exprs: &mut [&mut Expr],
    ) -> Result<LogicalPlan> {
        let set = self.fresh("set");
        let mut computed = Vec::new();
        for (position, key) in grouping.keys.iter().enumerate() {
            computed.push(match &grouping.sets {
                None if matches!(key, Expr::Column(_)) => key.clone(),
                None => key.clone().alias(self.fresh("key")),
                Some(sets) => {
                    let holders = sets
                        .iter()
                        .positions(|keys| keys.contains(&position))
                        .map(|index| lit(index as i64))
                        .collect_vec();
                    let held =
                        if holders.is_empty() { lit(false) } else { nodes::column(&set).in_list(holders, false) };
                    Expr::Case(Case::new(None, vec![(held.into(), key.clone().into())], None)).alias(self.fresh("key"))
                }
            });
        }
        let mut found = Vec::new();
        for expr in exprs.iter_mut() {
            nodes::rewrite(expr, |part| {
                let restored = grouping.converted.iter().find(|(value, _)| value == part).map(|(_, restored)| restored);
                Ok(restored.or(nodes::is_aggregate(part).then_some(part)).cloned())
            })?;
            nodes::rewrite(expr, |part| {
                match (grouping.keys.iter().position(|key| nodes::equivalent(key, part)), part) {
                    (_, Expr::Literal(..)) => Ok(None),
                    (Some(position), _) => Ok(Some(if let Expr::Alias(key) = &computed[position] {
                        nodes::column(&key.name)
                    } else {
                        part.clone()
                    })),
                    (_, Expr::AggregateFunction(_)) => Ok(Some(self.slot(&mut found, part, "aggregate"))),
                    (_, Expr::Column(column)) if !column.name.starts_with(super::select::GENERATED) => {
                        let written = column_span(column).and_then(|span| self.text.get(span)).unwrap_or(&column.name);
                        let message = format!("`{written}` is neither in the `group by` nor inside an aggregate");
                        let error = SqlError::new(ErrorKind::Grouping, message)
                            .help("add it to the `group by`, or take its max(…) or min(…)");
                        Err(SqlError { span: column_span(column), ..error })
                    }
                    _ => marker(part).map(|(name, args)| grouping.bits(name, args, &set)).transpose(),
                }
            })?;
        }
        let mut aggregates = found.into_iter().map(|(function, name)| function.alias(name)).collect_vec();
        plan = self.keep_order(plan, &mut aggregates)?;
        if let Some(sets) = &grouping.sets {
            // Each row is repeated for each set, with nulls for the keys that the set leaves out.
            let numbers =
                LogicalPlanBuilder::values((0..sets.len()).map(|index| vec![lit(index as i64)]).collect())?.build()?;
            let numbers = nodes::project(numbers, vec![nodes::column("column1").alias(&set)])?;
            plan = nodes::join(plan, numbers, JoinType::Inner, None)?;
            computed.push(nodes::column(&set));
        } else if computed.is_empty() && aggregates.is_empty() {
            aggregates.push(datafusion::functions_aggregate::count::count(lit(1_i64)).alias(self.fresh("aggregate")));
        }
        plan = self.join_subqueries(plan, &mut computed.iter_mut().chain(&mut aggregates).collect_vec())?;
        nodes::aggregate(plan, computed, aggregates)
    }
}

impl Grouping {
    /// Gives the key's position.
    fn add(&mut self, value: Typed) -> Result<usize> {
        if let Some(position) = self.written.iter().position(|known| nodes::equivalent(known, &value.expr)) {
            return Ok(position);
        }
        let key = map::as_entries(&value)?.grouped()?;
        if key.expr != value.expr {
            self.converted.push((value.expr.clone(), map::from_entries_like(&key, &value.data_type)?.expr));
        }
        self.written.push(value.expr);
        self.keys.push(key.expr);
        Ok(self.keys.len() - 1)
    }

    /// A bit for each key that a row's set leaves out.
    fn bits(&self, name: &str, args: &[Expr], set: &str) -> Result<Expr> {
        let fault = |what: &str| SqlError::new(ErrorKind::Grouping, format!("`{name}` {what}"));
        let sets = self.sets.as_ref().ok_or_else(|| fault("needs `rollup`, `cube` or `grouping sets`"))?;
        if name == "grouping_id" && !args.is_empty() && args != self.written {
            return Err(fault("takes all the keys of the `group by` in order, or none"));
        }
        let keys = if args.is_empty() { &self.written } else { args }
            .iter()
            .map(|arg| self.written.iter().position(|key| nodes::equivalent(key, arg)));
        let keys = keys.collect::<Option<Vec<_>>>().ok_or_else(|| fault("takes a key of the `group by`"))?;
        let value = |held: &Vec<usize>| {
            let bits = keys.iter().fold(0_i64, |bits, key| bits << 1 | i64::from(!held.contains(key)));
            Box::new(if name == "grouping" { lit(bits as i8) } else { lit(bits) })
        };
        let branches =
            sets.iter().enumerate().map(|(index, held)| (nodes::column(set).eq(lit(index as i64)).into(), value(held)));
        Ok(Expr::Case(Case::new(None, branches.collect(), Some(value(&Vec::new())))))
    }
}
