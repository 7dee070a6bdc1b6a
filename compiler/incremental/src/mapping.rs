//! A model's query, analysed once for every way of evaluating it.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::common::{Column, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::Expr;
use itertools::Itertools;
use medal_plan::{Action, Model, Refresh, Strategy, TableName, Write};
use medal_sql::Query;

use crate::affected::{Changes, affected};
use crate::normalise::{Facts, normalise, reads_time, table_reads};
use crate::slice::{Choice, Ingredients, Injective, choose, expose};
use crate::timeline::Timeline;
use crate::{Slice, TableFacts, Tables, route, timeline, totals};

#[derive(Clone, Debug)]
pub struct Mapping {
    /// The model's columns with their declared names and types, and then hidden ones. Its tables and times are unbound.
    pub plan: LogicalPlan,
    pub slice: Option<Slice>,
    /// How many hidden columns hold groups, sums and counts that changed rows can be added to.
    pub totals: usize,
    /// Its rows can change with the time alone.
    pub reads_time: bool,
    pub reads: BTreeMap<TableName, TableRead>,
}

#[derive(Clone, Debug)]
pub struct TableRead {
    /// In lower case.
    pub columns: BTreeSet<String>,
    pub scans: usize,
    pub versioned: bool,
    /// Every scan takes only the versions that are true at the time.
    pub active_only: bool,
}

fn named(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

impl Mapping {
    /// `query` was planned with [`crate::time_parameters`].
    pub fn analyse(model: &Model, query: &Query, facts: &dyn Fn(&TableName) -> TableFacts) -> Result<Self> {
        let declared = declared_columns(model, query)?;
        let (plan, choice) = match sliced(model, declared.clone(), true, facts)? {
            (_, Some(Choice { reveals_pii: true, .. })) => sliced(model, declared, false, facts)?,
            found => found,
        };
        let hidden = choice.iter().flat_map(|choice| choice.columns.iter().zip(&choice.slice.columns));
        let hidden = hidden.map(|(column, name)| Expr::Column(column.clone()).alias(name));
        let carried =
            if choice.is_some() && may_keep_totals(model, &plan, facts)? { totals::carry(&plan)? } else { None };
        let (plan, totals) = carried.unwrap_or((plan, 0));
        let hidden = hidden.chain((0..totals).map(|index| named(&totals::total_name(index))));
        let plan = LogicalPlanBuilder::from(plan)
            .project(model.columns.iter().map(|column| named(&column.name)).chain(hidden))?
            .build()?;
        Ok(Self {
            reads_time: reads_time(&plan)?,
            reads: table_reads(&plan, facts)?,
            slice: choice.map(|choice| choice.slice),
            totals,
            plan,
        })
    }

    fn slice_columns(&self) -> Vec<Expr> {
        self.slice.iter().flat_map(|slice| &slice.columns).map(|name| named(name)).collect()
    }

    /// The mapping's rows in the slices for which `condition` holds, which is tested on each table that it can be.
    pub fn restricted(&self, condition: &dyn Fn(Vec<Expr>) -> Expr) -> Result<Self> {
        Ok(Self { plan: route::restrict(&self.plan, self.slice_columns(), condition)?, ..self.clone() })
    }

    /// The same for a condition on the slice's first column alone, which may reach more tables.
    pub fn restricted_by_first(&self, condition: &dyn Fn(Expr) -> Expr) -> Result<Self> {
        let first = self.slice_columns().into_iter().take(1).collect();
        let condition = |parts: Vec<Expr>| {
            parts.into_iter().map(condition).reduce(Expr::and).unwrap_or(datafusion::prelude::lit(true))
        };
        Ok(Self { plan: route::restrict(&self.plan, first, &condition)?, ..self.clone() })
    }

    /// Plans that together give every slice that these changed rows, old and new, can touch. They still have to be
    /// bound to the present tables. `None` if they can touch any row.
    pub fn affected(&self, changed: &Tables) -> Result<Option<Vec<LogicalPlan>>> {
        self.reached_by(&Changes { rows: changed, at_any_time: false })
    }

    /// The same for a change to the past. The plans have to be bound to the versions of all times.
    pub fn affected_at_any_time(&self, changed: &Tables) -> Result<Option<Vec<LogicalPlan>>> {
        self.reached_by(&Changes { rows: changed, at_any_time: true })
    }

    fn reached_by(&self, changes: &Changes) -> Result<Option<Vec<LogicalPlan>>> {
        match self.slice {
            Some(_) if !self.reads_time => affected(&self.plan, &self.slice_columns(), changes),
            _ => Ok(None),
        }
    }

    /// Whether [`Self::adjusted`] can follow a change to this table alone.
    pub fn adds_up(&self, table: &TableName) -> bool {
        self.totals > 0
            && self.reads.get(table).is_some_and(|read| read.scans == 1)
            && totals::is_linear_in(&self.plan, table)
    }

    /// The mapping's rows, from its `stored` ones. In `old` and `new`, the table that changed has only the rows that did.
    pub fn adjusted(&self, stored: LogicalPlan, old: &Tables, new: &Tables) -> Result<LogicalPlan> {
        totals::adjust(&self.plan, stored, old, new)
    }

    /// The mapping's rows at all times, with the columns [`crate::FROM`] and [`crate::TO`], given its tables' rows in that
    /// form. `None` if its shape does not allow that.
    pub fn over_time(&self, timelines: &Tables) -> Result<Option<LogicalPlan>> {
        if self.reads_time || self.reads.values().any(|read| read.versioned && !read.active_only) {
            return Ok(None);
        }
        Timeline { tables: timelines, spans: 0 }.of(&self.plan)?.map(timeline::with_public_span).transpose()
    }

    /// The fastest sound way to keep `model` up to date.
    pub fn refresh(&self, model: &Model) -> Refresh {
        let (strategy, reason) = match &self.slice {
            _ if matches!(model.write, Write::Snapshot { .. }) => {
                (Strategy::ByPeriod, "a period changes only when its past is repaired".into())
            }
            _ if self.reads_time => {
                (Strategy::Full, "it uses @loaddatetime outside a window, so any row can change with the time".into())
            }
            _ if self.reads.is_empty() => (Strategy::Full, "it reads no table".into()),
            None => (Strategy::Full, "no column of its key can be traced to a table that it reads".into()),
            Some(slice) if model.keeps_key_history() && !slice.follows_key => (
                Strategy::Full,
                "one key can be made from different values, and its history must be kept together".into(),
            ),
            Some(slice) => {
                let how = if self.totals > 0 { "added to its totals by" } else { "traced to" };
                let declared = || model.inputs.iter().flat_map(|input| &input.columns);
                let spelled = |name| declared().find(|known| known.to_lowercase() == name).map_or(name, String::as_str);
                let origins = slice.origins.iter().flat_map(|origin| origin.split(" and ")).map(spelled);
                (Strategy::ByKey, format!("changed rows are {how} {}", origins.unique().join(", ")))
            }
        };
        Refresh { strategy, reason }
    }
}

/// Totals need every group to be stored, and hold values that the mapping may have meant to hide.
fn may_keep_totals(model: &Model, plan: &LogicalPlan, facts: Facts) -> Result<bool> {
    let reads_pii =
        |(table, read): (&TableName, &TableRead)| facts(table).pii.iter().any(|name| read.columns.contains(name));
    Ok(matches!(model.write, Write::Upsert | Write::TruncateInsert)
        && model.expectations.iter().all(|expectation| expectation.action != Action::Drop)
        && !reads_time(plan)?
        && !table_reads(plan, facts)?.iter().any(reads_pii))
}

fn declared_columns(model: &Model, query: &Query) -> Result<LogicalPlan> {
    let assign = |column: &medal_plan::ModelColumn| {
        let index = query.names.iter().position(|name| name.to_lowercase() == column.name.to_lowercase())?;
        let (table, field) = query.plan.schema().qualified_field(index);
        let declared = medal_sql::parse_type(&column.data_type).ok()?;
        Some(
            medal_sql::store_assignment(Expr::Column(Column::from((table, field))), field.data_type(), &declared)?
                .alias(&column.name),
        )
    };
    let columns = model.columns.iter().map(|column| {
        assign(column).ok_or_else(|| {
            exec_datafusion_err!("the mapping returns no {} that can be stored as {}", column.name, column.data_type)
        })
    });
    LogicalPlanBuilder::from(query.plan.clone()).project(columns.collect::<Result<Vec<_>>>()?)?.build()
}

/// A table with no key is sliced by its own columns, as is one whose key may not be taken apart.
fn sliced(
    model: &Model,
    mut plan: LogicalPlan,
    take_key_apart: bool,
    facts: Facts,
) -> Result<(LogicalPlan, Option<Choice>)> {
    let keyed = !model.key.is_empty();
    let names: Vec<&String> =
        if keyed { model.key.iter().collect() } else { model.columns.iter().map(|column| &column.name).collect() };
    let (mut keys, mut serial) = (Vec::new(), 0);
    for column in names.into_iter().map(Column::new_unqualified) {
        if keyed && take_key_apart {
            let (widened, mut ingredients) = expose(plan, &column, &mut serial)?;
            // Null becomes the unknown key there, so the stored key no longer tells what it was made from.
            if model.column(&column.name).is_some_and(|column| column.references.is_some()) {
                ingredients.injective = Injective::No;
            }
            plan = widened;
            keys.push(ingredients);
        } else {
            keys.push(Ingredients { columns: vec![column], injective: Injective::Yes });
        }
    }
    let plan = normalise(plan, facts)?;
    let choice = choose(&plan, &keys, keyed, facts)?;
    Ok((plan, choice))
}
