//! Walks a query's plan from its tables up.

use std::collections::HashSet;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::{DFSchema, NullEquality};
use datafusion::logical_expr::{Aggregate, Distinct, Join, JoinType, LogicalPlan, Operator, TableScan, Unnest, Values};

use super::expression::{Row, null, operator};
use super::term::{Shape, TermId, Value, hash_of};
use super::{Condition, Role, Scan, Trace, Unit};
use crate::catalog::Catalog;

pub struct Walker<'a> {
    pub catalog: &'a Catalog,
    pub trace: Trace,
    /// How many steps that decide rows have been passed.
    pub stage: usize,
    /// The left side of each join whose right side is being walked, with its columns.
    pub outer: Vec<(Arc<LogicalPlan>, Vec<Value>)>,
}

impl Walker<'_> {
    /// The plan's columns. All that decides its rows goes into the trace.
    pub fn columns(&mut self, plan: &LogicalPlan) -> Vec<Value> {
        let (first_scan, first_unit) = (self.trace.scans.len(), self.trace.units.len());
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::Projection(projection) => {
                let columns = self.columns(&projection.input);
                self.row(projection.input.schema(), &columns).values(&projection.expr)
            }
            LogicalPlan::Filter(filter) => {
                let mut columns = self.columns(&filter.input);
                let condition = self.row(filter.input.schema(), &columns).value(&filter.predicate);
                rule_out_nulls(&mut columns, &condition);
                if let Some(partition) = first_of_each(&condition) {
                    self.regroup(first_unit, &partition, &columns);
                }
                self.decide("filter", Role::Filter, vec![condition], first_scan..self.trace.scans.len());
                columns
            }
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => {
                let mut columns = self.columns(&window.input);
                let added = self.row(window.input.schema(), &columns).values(&window.window_expr);
                for key in added.iter().filter_map(numbering) {
                    self.trace.units[first_unit..].iter_mut().for_each(|unit| unit.other_keys.push(key.clone()));
                }
                columns.extend(added);
                columns
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                if let Some(values) = self.outer_values(input) {
                    return values;
                }
                let columns = self.columns(input);
                self.regroup(first_unit, &columns, &columns);
                self.decide("distinct", Role::Group, columns.clone(), 0..0);
                columns
            }
            LogicalPlan::Sort(sort) => {
                let columns = self.columns(&sort.input);
                let order = self.row(sort.input.schema(), &columns).values(sort.expr.iter().map(|by| &by.expr));
                let directions: Vec<_> = sort.expr.iter().map(|by| (by.asc, by.nulls_first)).collect();
                self.decide((directions, sort.fetch), Role::Sort, order, 0..0);
                columns
            }
            LogicalPlan::Limit(limit) => {
                let columns = self.columns(&limit.input);
                self.hide(first_unit);
                self.decide((&limit.skip, &limit.fetch), Role::Filter, Vec::new(), 0..0);
                columns
            }
            LogicalPlan::Union(union) => {
                let sides: Vec<Vec<Value>> = union.inputs.iter().map(|side| self.columns(side)).collect();
                self.either("union", &sides, plan.schema())
            }
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::Unnest(unnest) => self.unnest(unnest),
            LogicalPlan::SubqueryAlias(alias) => {
                let columns = self.columns(&alias.input);
                if let [scan] = &mut self.trace.scans[first_scan..] {
                    scan.aliases.push(alias.alias.table().to_owned());
                }
                columns
            }
            other => self.opaque(other),
        }
    }

    /// A correlated subquery gets the outer query's values from a copy of that query, which is no new reading of its tables.
    fn outer_values(&self, plan: &LogicalPlan) -> Option<Vec<Value>> {
        let LogicalPlan::Projection(copy) = plan else { return None };
        let is_made = copy.schema.fields().iter().all(|field| field.name().starts_with("__outer"));
        let (original, columns) = self.outer.iter().rev().find(|(left, _)| is_made && *left == copy.input)?;
        Some(self.row(original.schema(), columns).values(&copy.expr))
    }

    fn row<'r>(&self, schema: &'r DFSchema, columns: &'r [Value]) -> Row<'r> {
        Row { schema, columns, stage: self.stage }
    }

    fn decide(&mut self, step: impl Hash, role: Role, values: Vec<Value>, restricts: Range<usize>) {
        let ids: Vec<TermId> = values.iter().map(|value| value.id).collect();
        self.stage += 1;
        self.trace.rows = hash_of((self.trace.rows, step, ids));
        self.trace.conditions.extend(values.into_iter().map(|value| Condition {
            value,
            role,
            restricts: restricts.clone(),
        }));
    }

    fn scan(&mut self, scan: &TableScan) -> Vec<Value> {
        let name = scan.table_name.to_string();
        let (layer, table) = name.split_once('.').unwrap_or_default();
        let Some(table) = self.catalog.named(layer, table).cloned() else {
            // A recursive CTE's own rows. The step that it is under traces where they come from.
            let column = |index| Value::new(Shape::Call("recursion".into()), Vec::new(), (&name, index));
            return (0..scan.projected_schema.fields().len()).map(|index| column(index).with_nullable(true)).collect();
        };
        let index = self.trace.scans.len();
        let repeat = self.trace.scans.iter().filter(|earlier| earlier.table.name == table.name).count();
        let column = |field: usize| {
            let declared = table.schema.field(field);
            Value::new(
                Shape::Column { scan: index, field },
                Vec::new(),
                (&name, repeat, declared.name().to_lowercase()),
            )
            .with_nullable(declared.is_nullable())
        };
        let all: Vec<Value> = (0..table.schema.fields().len()).map(column).collect();
        let ids = |names: &Vec<String>| {
            names.iter().filter_map(|name| Some(all[table.schema.index_of(name).ok()?].id)).collect()
        };
        self.trace.units.push(Unit {
            scan: index,
            key: (!table.key.is_empty()).then(|| ids(&table.key)),
            other_keys: table.other_keys.iter().map(ids).collect(),
            gives: all.iter().map(|value| value.id).collect(),
            is_grouping: false,
            is_joined: false,
            is_hidden: false,
        });
        self.decide(&name, Role::Filter, Vec::new(), 0..0);
        self.trace.scans.push(Scan { table, aliases: Vec::new() });
        match &scan.projection {
            Some(kept) => kept.iter().filter_map(|field| all.get(*field).cloned()).collect(),
            None => all,
        }
    }

    fn join(&mut self, join: &Join) -> Vec<Value> {
        use JoinType::*;
        let (left_scan, left_unit) = (self.trace.scans.len(), self.trace.units.len());
        let mut left = self.columns(&join.left);
        let (right_scan, right_unit) = (self.trace.scans.len(), self.trace.units.len());
        self.outer.push((Arc::clone(&join.left), left.clone()));
        let mut right = self.columns(&join.right);
        self.outer.pop();
        let (end, condition) = (self.trace.scans.len(), self.join_condition(join, &left, &right));
        // A condition removes no row of a side that the join keeps whole.
        let restricts = match join.join_type {
            Inner | LeftSemi | RightSemi => left_scan..end,
            Left | LeftAnti | LeftMark => right_scan..end,
            Right | RightAnti | RightMark => left_scan..right_scan,
            Full => 0..0,
        };
        let parts = condition.iter().flat_map(Value::conjuncts).cloned();
        let (links, filters): (Vec<Value>, _) = parts.partition(|part| links_sides(part, right_scan));
        for (role, parts) in [(Role::Join, links), (Role::Filter, filters)] {
            let all = parts.into_iter().reduce(|one, other| operator(Operator::And, one, other));
            self.decide((join.join_type, join.null_aware), role, Vec::from_iter(all), restricts.clone());
        }
        match join.join_type {
            Inner | Left | Right | Full => {
                self.trace.units[left_unit..].iter_mut().for_each(|unit| unit.is_joined = true)
            }
            LeftSemi | LeftAnti | LeftMark => self.hide(right_unit),
            _ => self.trace.units[left_unit..right_unit].iter_mut().for_each(|unit| unit.is_hidden = true),
        }
        if let (Inner | LeftSemi | RightSemi, Some(condition)) = (join.join_type, &condition) {
            rule_out_nulls(&mut left, condition);
            rule_out_nulls(&mut right, condition);
        }
        if matches!(join.join_type, Right | Full) {
            pad(&mut left, (self.stage, "left"));
        }
        if matches!(join.join_type, Left | Full) {
            pad(&mut right, (self.stage, "right"));
        }
        let mark = || vec![Value::new(Shape::Call("exists".into()), condition.iter().cloned().collect(), self.stage)];
        match join.join_type {
            Inner | Left | Right | Full => [left, right].concat(),
            LeftSemi | LeftAnti => left,
            RightSemi | RightAnti => right,
            LeftMark => [left, mark()].concat(),
            RightMark => [right, mark()].concat(),
        }
    }

    fn join_condition(&self, join: &Join, left: &[Value], right: &[Value]) -> Option<Value> {
        let nulls_match = join.null_equality == NullEquality::NullEqualsNull;
        let equal = if nulls_match { Operator::IsNotDistinctFrom } else { Operator::Eq };
        let (left_row, right_row) = (self.row(join.left.schema(), left), self.row(join.right.schema(), right));
        let pairs = join.on.iter().map(|(one, other)| operator(equal, left_row.value(one), right_row.value(other)));
        let filter = join.filter.as_ref().and_then(|filter| {
            let schema = join.left.schema().join(join.right.schema()).ok()?;
            Some(self.row(&schema, &[left, right].concat()).value(filter))
        });
        pairs.chain(filter).reduce(|one, other| operator(Operator::And, one, other))
    }

    fn aggregate(&mut self, aggregate: &Aggregate) -> Vec<Value> {
        let first_unit = self.trace.units.len();
        let input = self.columns(&aggregate.input);
        let row = self.row(aggregate.input.schema(), &input);
        let (groups, measures) = (row.values(&aggregate.group_expr), row.values(&aggregate.aggr_expr));
        let columns = [groups.as_slice(), &measures].concat();
        self.regroup(first_unit, &groups, &columns);
        self.decide("group", Role::Group, groups, 0..0);
        columns
    }

    /// Whatever the units from `first_unit` on repeat, there is now one row for each value of `key`.
    fn regroup(&mut self, first_unit: usize, key: &[Value], columns: &[Value]) {
        let leaves = |values: &[Value]| values.iter().flat_map(Value::leaves).map(|leaf| leaf.id).collect();
        let Some(scan) = self.trace.units.get(first_unit).map(|unit| unit.scan) else { return };
        self.hide(first_unit);
        let (key, gives) = (Some(leaves(key)), leaves(columns));
        self.trace.units.push(Unit {
            scan,
            key,
            other_keys: Vec::new(),
            gives,
            is_grouping: true,
            is_joined: false,
            is_hidden: false,
        });
    }

    fn hide(&mut self, first_unit: usize) {
        self.trace.units[first_unit..].iter_mut().for_each(|unit| unit.is_hidden = true);
    }

    fn values(&mut self, values: &Values) -> Vec<Value> {
        let empty = DFSchema::empty();
        let rows: Vec<Vec<Value>> = values.values.iter().map(|row| self.row(&empty, &[]).values(row)).collect();
        self.either("values", &rows, &values.schema)
    }

    fn either(&mut self, step: &str, sides: &[Vec<Value>], schema: &DFSchema) -> Vec<Value> {
        self.decide((step, sides.len()), Role::Filter, Vec::new(), 0..0);
        let column = |index: usize| sides.iter().filter_map(|side| side.get(index).cloned()).collect();
        (0..schema.fields().len()).map(|index| Value::new(Shape::Either, column(index), self.stage)).collect()
    }

    fn unnest(&mut self, unnest: &Unnest) -> Vec<Value> {
        let input = self.columns(&unnest.input);
        let lists: Vec<usize> = unnest.list_type_columns.iter().map(|(index, _)| *index).collect();
        let exploded = lists.iter().filter_map(|index| input.get(*index).cloned()).collect();
        self.decide(("explode", &unnest.options), Role::Join, exploded, 0..0);
        let column = |(position, from): (usize, &usize)| {
            let value = input.get(*from).cloned().unwrap_or_else(null);
            if lists.contains(from) || unnest.struct_type_columns.contains(from) {
                let nth = unnest.dependency_indices[..position].iter().filter(|earlier| *earlier == from).count();
                Value::new(Shape::Element, vec![value], (self.stage, nth))
            } else {
                value
            }
        };
        unnest.dependency_indices.iter().enumerate().map(column).collect()
    }

    /// Any other step is taken to use every column of its inputs for everything.
    fn opaque(&mut self, plan: &LogicalPlan) -> Vec<Value> {
        let first_unit = self.trace.units.len();
        let inputs: Vec<Value> = plan.inputs().into_iter().flat_map(|input| self.columns(input)).collect();
        self.hide(first_unit);
        self.decide(plan.display().to_string(), Role::Group, inputs.clone(), 0..0);
        let column = |index| Value::new(Shape::Call("opaque".into()), inputs.clone(), (self.stage, index));
        (0..plan.schema().fields().len()).map(column).collect()
    }
}

/// Whether a part of a join's condition reads both sides. One that reads a single side only filters it.
fn links_sides(part: &Value, first_right_scan: usize) -> bool {
    let mut reads = [false; 2];
    part.walk(|value| {
        match value.shape {
            Shape::Column { scan, .. } => reads[usize::from(scan >= first_right_scan)] = true,
            // These may have no column under them to tell their side by.
            Shape::Aggregate { .. } | Shape::Either | Shape::Element => reads = [true; 2],
            _ => {}
        }
        value.args.iter().collect()
    });
    reads == [true; 2]
}

fn pad(columns: &mut [Value], side: (usize, &str)) {
    for column in columns {
        *column = match column.shape {
            Shape::Column { .. } => column.clone().with_nullable(true),
            _ => Value::new(Shape::Padded, vec![column.clone()], side),
        };
    }
}

/// A column that a condition compares, or tests, is not null in the rows that pass.
fn rule_out_nulls(columns: &mut [Value], condition: &Value) {
    use Operator::*;
    let mut known = HashSet::new();
    for part in condition.conjuncts() {
        let compared = match &part.shape {
            Shape::Operator(Eq | NotEq | Lt | LtEq | Gt | GtEq) => &part.args[..],
            Shape::Call(name) if name == "in" || name == "like" => &part.args[..1],
            Shape::Not if part.args[0].shape == Shape::IsNull => &part.args[0].args[..],
            _ => &[],
        };
        known.extend(compared.iter().map(|value| value.uncast().id));
    }
    columns.iter_mut().filter(|column| known.contains(&column.uncast().id)).for_each(|column| column.nullable = false);
}

/// A row's number, with what it is partitioned by, identifies the row.
fn numbering(window: &Value) -> Option<Vec<TermId>> {
    Some(rank_partition(window)?.iter().flat_map(Value::leaves).chain([window]).map(|leaf| leaf.id).collect())
}

/// The partition of a row number or rank of which a filter keeps one value.
fn first_of_each(condition: &Value) -> Option<Vec<Value>> {
    let partition = |test: &Value| {
        let (Shape::Operator(operator), [left, right]) = (&test.shape, test.args.as_slice()) else { return None };
        let readings = [(left, Some(*operator), right), (right, operator.swap(), left)];
        let mut picks = readings.into_iter().filter(|(_, operator, bound)| keeps_one_rank(*operator, bound));
        picks.find_map(|(rank, ..)| rank_partition(rank.uncast()).map(<[Value]>::to_vec))
    };
    condition.conjuncts().into_iter().find_map(partition)
}

/// A bound that is not written out is taken to keep one.
fn keeps_one_rank(operator: Option<Operator>, bound: &Value) -> bool {
    match operator {
        Some(Operator::Eq | Operator::IsNotDistinctFrom) => true,
        Some(Operator::LtEq) => bound.integer().is_none_or(|last| last <= 1),
        Some(Operator::Lt) => bound.integer().is_none_or(|past| past <= 2),
        _ => false,
    }
}

fn rank_partition(value: &Value) -> Option<&[Value]> {
    match &value.shape {
        Shape::Window { name, values, partitions } if name == "row_number" || name.ends_with("rank") => {
            value.args.get(*values..values + partitions)
        }
        _ => None,
    }
}
