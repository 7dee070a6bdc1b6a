//! Whole queries: `with`, recursion, `order by` and `limit`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;

use super::names::{Attribute, Names, Relation};
use super::select::sorted;
use super::{Analyzer, nodes};
use crate::error::{Result, SqlError};
use crate::kernel::{Nulls, fault};
use crate::syntax::ast::{self, Body, Name, SetOperator};
use crate::syntax::with_stack;
use crate::typed::Typed;
use crate::types::coerce;

/// A hidden column that counts the rounds of a recursion, so that a cycle fails and does not run for ever.
pub const LEVEL: &str = "__level";
const DEFAULT_LEVELS: u32 = 100;
const MAX_ROWS_IN_A_LEVEL: i64 = 1_000_000;
const ROW_IN_LEVEL: &str = "__row_in_level";

/// Gives a relation's columns the names that follow its own.
pub fn renamed(mut relation: Relation, names: &[Name]) -> Result<Relation> {
    let count = relation.visible().count();
    if let Some(first) = names.first().filter(|_| names.len() != count) {
        return Err(SqlError::syntax(format!("{} names are given for {count} columns", names.len())).at(&first.span));
    }
    for (column, name) in relation.columns.iter_mut().filter(|column| !column.hidden).zip(names) {
        column.name.clone_from(&name.text);
        column.repeated = false;
    }
    Ok(relation)
}

impl Analyzer<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        let defined = self.defined.len();
        let relation = with_stack(|| self.clauses(query)).map_err(|error| error.at(&query.span));
        self.defined.truncate(defined);
        relation
    }

    fn clauses(&mut self, query: &ast::Query) -> Result<Relation> {
        if let Some(repeated) = query.with.iter().duplicates_by(|named| named.name.text.to_lowercase()).next() {
            return Err(SqlError::syntax(format!("`{}` is defined twice", repeated.name.text)).at(&repeated.name.span));
        }
        for named in &query.with {
            self.define(named, query.recursive)?;
        }
        let Relation { mut plan, columns } = self.body(&query.body, &query.order)?;
        if query.limit.is_some() || query.offset.is_some() {
            let (skip, fetch) = (self.count(query.offset.as_ref())?, self.count(query.limit.as_ref())?);
            plan = LogicalPlanBuilder::from(plan).limit(skip.unwrap_or(0), fetch)?.build()?;
        }
        nodes::check_plan(&plan)?;
        Ok(Relation { plan, columns })
    }

    pub(super) fn body(&mut self, body: &Body, order: &[ast::Order]) -> Result<Relation> {
        let qualifiers = self.qualifiers.len();
        let relation = with_stack(|| match body {
            Body::Select(select) => self.select(select, order),
            Body::Nested(query) => self.query(query).and_then(|relation| self.sort(relation, order)),
            Body::Table(table) => {
                let table = self.table(table)?;
                let values = table.visible().map(|column| (column.name.clone(), column.value())).collect();
                self.sort(nodes::output(table.plan, values)?, order)
            }
            Body::Set { operator, all, inputs, span } => {
                let inputs = inputs.iter().map(|input| self.body(input, &[])).collect::<Result<_>>()?;
                let combined = self.combine(*operator, *all, inputs).map_err(|error| error.at(span))?;
                self.sort(combined, order)
            }
        });
        self.qualifiers.truncate(qualifiers);
        relation
    }

    fn sort(&mut self, relation: Relation, order: &[ast::Order]) -> Result<Relation> {
        let aliases = relation.visible().map(|column| (column.name.clone(), column.value())).collect_vec();
        let names = Names { aliases: &aliases, subqueries: false, ..Names::of(&relation.columns, "this `order by`") };
        let order = self.order(order, names)?;
        Ok(Relation { plan: sorted(relation.plan, order), columns: relation.columns })
    }

    fn count(&mut self, count: Option<&ast::Expr>) -> Result<Option<usize>> {
        let Some(count) = count else { return Ok(None) };
        let number = self.expression(count, Names::of(&[], "`limit`"))?.constant_int("a number of rows");
        let number = number.and_then(|number| {
            usize::try_from(number).map_err(|_| SqlError::mistyped("a number of rows cannot be negative"))
        });
        number.map(Some).map_err(|error| error.at(&count.span))
    }

    pub(super) fn define(&mut self, named: &ast::NamedQuery, recursive: bool) -> Result<()> {
        let relation = match &named.query {
            ast::Query {
                body: Body::Set { operator: SetOperator::Union, all, inputs, span },
                with,
                order,
                limit: None,
                ..
            } if recursive && with.is_empty() && order.is_empty() => {
                self.recursion(named, inputs, *all).map_err(|error| error.at(span))?
            }
            query => self.query(query)?,
        };
        self.defined.push((named.name.text.clone(), renamed(relation, &named.columns)?));
        Ok(())
    }

    fn recursion(&mut self, named: &ast::NamedQuery, inputs: &[Body], all: bool) -> Result<Relation> {
        let (anchors, step) = inputs.split_at(inputs.len() - 1);
        let anchors = anchors.iter().map(|input| self.body(input, &[])).collect::<Result<_>>()?;
        let anchor = renamed(self.combine(SetOperator::Union, true, anchors)?, &named.columns)?;
        let values = anchor
            .visible()
            .map(|column| (column.name.clone(), column.value()))
            .chain([(LEVEL.to_owned(), Typed::literal(0))]);
        let start = nodes::output(anchor.plan.clone(), values.collect())?;

        let name = self.fresh("recursion");
        let fields = start.columns.iter().map(|column| Field::new(&column.column.name, column.data_type.clone(), true));
        let source =
            provider_as_source(Arc::new(CteWorkTable::new(&name, Arc::new(Schema::new(fields.collect_vec())))));
        let scan = LogicalPlanBuilder::scan(TableReference::bare(&*name), source, None)?.build()?;
        let columns = start
            .columns
            .iter()
            .zip(scan.schema().columns())
            .map(|(own, column)| Attribute { column, ..own.clone() })
            .collect();
        self.defined.push((named.name.text.clone(), Relation { plan: scan, columns }));
        let step = self.body(&step[0], &[]);
        self.defined.pop();
        let step = step?;

        let reads_itself =
            |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::TableScan(scan) if scan.table_name.table() == name));
        if !datafusion::common::tree_node::TreeNode::exists(&step.plan, reads_itself)? {
            return self.combine(SetOperator::Union, all, vec![anchor, step]);
        } else if !all {
            return Err(SqlError::unsupported("recursion with `union`").help("write `union all`"));
        }
        let plan = LogicalPlanBuilder::from(start.plan)
            .to_recursive_query(name, next_round(&anchor, step, named.max_levels.unwrap_or(DEFAULT_LEVELS))?, false)?
            .build()?;
        nodes::output(
            plan,
            start
                .columns
                .iter()
                .filter(|column| !column.hidden)
                .map(|column| (column.name.clone(), column.value()))
                .collect(),
        )
    }
}

/// The recursive step in the anchor's types, one level deeper.
fn next_round(anchor: &Relation, step: Relation, most: u32) -> Result<LogicalPlan> {
    let level = step.columns.iter().find(|column| column.name == LEVEL).map(Attribute::value);
    let level = level.ok_or_else(|| SqlError::unsupported("a recursive step that groups its rows"))?;
    let pairs = anchor.visible().zip(step.visible());
    if anchor.visible().count() != step.visible().count()
        || !pairs.into_iter().all(|(to, from)| coerce::assignable(&from.data_type, &to.data_type))
    {
        return Err(SqlError::mistyped("the recursive step must have the columns and types of the first part"));
    }
    let row = datafusion::logical_expr::cast(nodes::column(ROW_IN_LEVEL), DataType::Int64);
    let args = [level, Typed::literal(i64::from(most)), Typed::new(row, DataType::Int64)];
    let level = Typed::kernel("next_level", args, DataType::Int32, Nulls::Passed, |args| {
        args.map(|(level, most, row): (i64, i64, i64)| match level + 1 {
            next if next >= most => Err(fault!(
                "a recursion went past {most} levels; its data may hold a cycle, or it needs `max recursion level`"
            )),
            _ if row > MAX_ROWS_IN_A_LEVEL => Err(fault!(
                "a recursion made more than {MAX_ROWS_IN_A_LEVEL} rows in one level; its data may hold a cycle, or \
                 its join may repeat rows"
            )),
            next => Ok(next),
        })
    });
    let values =
        anchor.visible().zip(step.visible()).map(|(to, from)| (to.name.clone(), from.value().cast(&to.data_type)));
    let values = values.chain([(LEVEL.to_owned(), level)]).collect();
    Ok(nodes::output(nodes::numbered(step.plan, Vec::new(), Vec::new(), ROW_IN_LEVEL)?, values)?.plan)
}
