//! One `select`, from its `from` to its `order by`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, UnnestOptions};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;

use super::group::{Grouping, ordinal};
use super::names::{Attribute, Named, Names, Relation, same};
use super::query::LEVEL;
use super::{Analyzer, nodes};
use crate::error::{ErrorKind, Result, SqlError};
use crate::functions::array::element_type;
use crate::functions::generator::Rows;
use crate::syntax::ast::{self, Kind, Name};
use crate::typed::Typed;

/// The start of the name of a generator's column.
pub const GENERATED: &str = "__generated";

/// Arrays to unnest side by side, each aliased as the column that it becomes.
pub struct Unnesting {
    pub arrays: Vec<Expr>,
    pub outer: bool,
}

impl Unnesting {
    pub fn apply(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        use datafusion::common::NullHandling;
        let columns = self.arrays.iter().map(|array| Column::new_unqualified(array.qualified_name().1)).collect();
        let options = UnnestOptions::new().with_null_handling(if self.outer {
            NullHandling::PreserveAndExpandEmpty
        } else {
            NullHandling::Drop
        });
        Ok(LogicalPlanBuilder::from(nodes::extend(plan, self.arrays)?)
            .unnest_columns_with_options(columns, options)?
            .build()?)
    }
}

/// The clauses of a `select`, resolved against its input.
#[derive(Default)]
struct Clauses {
    items: Vec<Named>,
    generators: Vec<Unnesting>,
    having: Option<Expr>,
    /// The aggregates that the subqueries in `having` read, each under its name.
    for_subqueries: Vec<Expr>,
    qualify: Option<Expr>,
    order: Vec<Sort>,
}

impl Clauses {
    fn exprs(&mut self) -> Vec<&mut Expr> {
        let items = self.items.iter_mut().map(|(_, item)| &mut item.expr);
        let arrays = self.generators.iter_mut().flat_map(|generator| &mut generator.arrays);
        items
            .chain(arrays)
            .chain(&mut self.having)
            .chain(&mut self.for_subqueries)
            .chain(&mut self.qualify)
            .chain(self.order.iter_mut().map(|sort| &mut sort.expr))
            .collect()
    }
}

/// Whether it takes an element out of something, or is a function of such an element.
fn is_extraction(expr: &ast::Expr) -> bool {
    match &expr.kind {
        Kind::Call(call) => call.name.text == "[]" || call.args.iter().any(is_extraction),
        Kind::Field(value, _) => is_extraction(value),
        _ => false,
    }
}

/// After `having`, Spark no longer sorts by a key that is not selected. medal does, if it is spelled as it was.
fn check_order_after_having(clauses: &Clauses, keys: &[Expr]) -> Result<()> {
    let is_known = |part: &Expr| {
        keys.contains(part)
            || nodes::is_aggregate(part)
            || clauses.items.iter().any(|(_, item)| nodes::equivalent(&item.expr, part))
    };
    clauses.order.iter().try_for_each(|sort| {
        nodes::rewrite(&mut sort.expr.clone(), |part| match part {
            _ if is_known(part) => Ok(Some(part.clone())),
            _ if keys.iter().any(|key| nodes::equivalent(key, part)) => {
                Err(SqlError::new(ErrorKind::Grouping, "after `having`, this key must be written as in the `group by`"))
            }
            _ => Ok(None),
        })
    })
}

pub fn sorted(plan: LogicalPlan, order: Vec<Sort>) -> LogicalPlan {
    if order.is_empty() {
        return plan;
    }
    LogicalPlan::Sort(datafusion::logical_expr::Sort { expr: order, input: plan.into(), fetch: None })
}

impl Analyzer<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, order: &[ast::Order]) -> Result<Relation> {
        let around = (self.time_window.take(), std::mem::take(&mut self.subquery_aggregates));
        let relation = self.select_clauses(select, order);
        (self.time_window, self.subquery_aggregates) = around;
        relation
    }

    fn select_clauses(&mut self, select: &ast::Select, order: &[ast::Order]) -> Result<Relation> {
        let Relation { mut plan, mut columns } =
            select.from.as_ref().map_or_else(nodes::one_row, |from| self.table(from))?;
        if let Some(filter) = &select.filter {
            let condition = self.condition(filter, Names::of(&columns, "`where`"))?;
            plan = self.filter(plan, condition).map_err(|error| error.at(&filter.span))?;
        }
        self.name_time_window(select.group.as_ref(), &mut columns)?;
        let names = Names { aggregates: true, windows: Some(&select.windows), ..Names::of(&columns, "`select`") };
        let mut clauses = Clauses::default();
        for item in &select.items {
            self.item(item, names, &mut clauses)?;
        }
        let by = Names { aliases: &clauses.items, ..Names::of(&columns, "`group by`") };
        let grouping = select.group.as_ref().map(|group| self.grouping(group, by)).transpose()?;
        let keys = grouping.as_ref().map_or(&[][..], |grouping| &grouping.keys);
        if let Some(having) = &select.having {
            let keys = grouping.as_ref().map_or(&[][..], |grouping| &grouping.written);
            clauses.having = Some(self.having(having, Names { aliases: &clauses.items, keys, ..names })?);
            clauses.for_subqueries = std::mem::take(&mut self.subquery_aggregates);
        }
        clauses.qualify =
            select.qualify.as_ref().map(|qualify| self.qualify(qualify, &clauses.items, names)).transpose()?;
        let names = Names { aliases: &clauses.items, ..names };
        clauses.order = self.order(order, Names { aliases_first: true, ..names })?;
        if clauses.having.is_some() {
            check_order_after_having(&clauses, keys)?;
        }
        plan = self.add_time_window(plan, keys)?;

        let aggregates =
            clauses.having.is_some() || clauses.exprs().iter().any(|expr| nodes::contains(expr, nodes::is_aggregate));
        match grouping.or(aggregates.then(Grouping::default)) {
            Some(grouping) => plan = self.aggregate(plan, grouping, &mut clauses.exprs())?,
            None => clauses.items.extend(
                columns.iter().find(|column| column.name == LEVEL).map(|level| (LEVEL.to_owned(), level.value())),
            ),
        }
        self.finish_select(plan, clauses, select.distinct)
    }

    /// A key of the `group by` comes before an item of the same name, and an item before any other column.
    fn having(&mut self, condition: &ast::Expr, names: Names) -> Result<Expr> {
        let hides_column = |(name, _): &Named| names.columns.iter().any(|column| column.is_called(name));
        let keys = if names.aliases.iter().any(hides_column) { names.keys } else { &[] };
        let value = self.preferring_items(condition, Names { clause: "`having`", keys, windows: None, ..names })?;
        let value = if value.data_type.is_numeric() { value.cast(&DataType::Boolean) } else { value };
        value.condition().map_err(|error| error.at(&condition.span))
    }

    /// Reads names as items, or else as columns if an item lacks the field or the element that is asked of it.
    fn preferring_items(&mut self, expr: &ast::Expr, names: Names) -> Result<Typed> {
        let (unknown, aggregates) = (self.unknown.len(), self.subquery_aggregates.len());
        let error = match self.expression(expr, Names { aliases_first: true, ..names }) {
            Err(error) if error.kind == ErrorKind::Type && is_extraction(expr) => error,
            other => return other,
        };
        self.unknown.truncate(unknown);
        self.subquery_aggregates.truncate(aggregates);
        self.expression(expr, Names { aliases_first: false, ..names }).map_err(|_| error)
    }

    /// If an item has a window function, `qualify` sees the items first, and otherwise the columns.
    fn qualify(&mut self, condition: &ast::Expr, items: &[Named], names: Names) -> Result<Expr> {
        let windowed = items.iter().filter(|(_, item)| nodes::contains(&item.expr, nodes::is_window)).collect_vec();
        // Spark finds a name ambiguous if it is both an item and a column that a window function reads.
        let read = windowed.iter().flat_map(|(_, item)| item.expr.column_refs()).collect_vec();
        let is_read = |name: &str| names.columns.iter().any(|own| own.is_called(name) && read.contains(&&own.column));
        let is_grouped = windowed.iter().any(|(_, item)| nodes::contains(&item.expr, nodes::is_aggregate));
        let aliases = items.iter().filter(|(name, _)| is_grouped || !is_read(name)).cloned().collect_vec();
        self.condition(condition, Names { aliases: &aliases, aliases_first: !windowed.is_empty(), ..names })
    }

    fn finish_select(&mut self, mut plan: LogicalPlan, mut clauses: Clauses, distinct: bool) -> Result<Relation> {
        if !clauses.for_subqueries.is_empty() {
            plan = nodes::extend(plan, std::mem::take(&mut clauses.for_subqueries))?;
        }
        if let Some(having) = clauses.having.take() {
            plan = self.filter(plan, having)?;
        }
        for mut generator in std::mem::take(&mut clauses.generators) {
            plan = self.join_subqueries(plan, &mut generator.arrays.iter_mut().collect_vec())?;
            plan = self.windows(plan, &mut generator.arrays.iter_mut().collect_vec())?;
            plan = generator.apply(plan)?;
        }
        plan = self.join_subqueries(plan, &mut clauses.exprs())?;
        plan = self.windows(plan, &mut clauses.exprs())?;
        if let Some(qualify) = clauses.qualify {
            plan = nodes::filter(plan, qualify)?;
        }
        if !distinct {
            return nodes::output(sorted(plan, clauses.order), clauses.items);
        }
        let items =
            clauses.items.iter().map(|(_, item)| Ok(item.clone().ordered()?.expr)).collect::<Result<Vec<_>>>()?;
        let keys = clauses.items.into_iter().map(|(name, item)| Ok((name, item.grouped()?)));
        let Relation { plan, columns } = nodes::output(plan, keys.collect::<Result<_>>()?)?;
        for sort in &mut clauses.order {
            nodes::rewrite(&mut sort.expr, |part| {
                match (items.iter().position(|item| nodes::equivalent(item, part)), part) {
                    (Some(position), _) => Ok(Some(Expr::Column(columns[position].column.clone()))),
                    (_, Expr::Column(column)) => {
                        let error = SqlError::new(
                            ErrorKind::UnknownColumn,
                            "after `distinct`, rows can be sorted only by what is selected",
                        );
                        Err(SqlError { span: super::column_span(column), ..error })
                    }
                    _ => Ok(None),
                }
            })?;
        }
        Ok(Relation { plan: sorted(nodes::distinct(plan)?, clauses.order), columns })
    }

    fn item(&mut self, item: &ast::Item, names: Names, clauses: &mut Clauses) -> Result<()> {
        let names = Names { aliases: &clauses.items, ..names };
        if let Kind::Call(call) = &item.value.kind
            && let Some((rows, outer)) = self.generator(call, names)?
        {
            let (unnesting, columns) = self.unnesting(rows, outer, &item.names)?;
            clauses.generators.push(unnesting);
            clauses.items.extend(columns.iter().map(|column| (column.name.clone(), column.value())));
            return Ok(());
        }
        let mut values = self.spread(&item.value, names)?;
        match (&item.names[..], &mut values[..], &item.value.kind) {
            ([], [(name, _)], _) if name.is_empty() => *name = self.unnamed(&item.value),
            ([], ..) => {}
            ([alias], [(name, _)], kind) if !matches!(kind, Kind::Star { .. }) => name.clone_from(&alias.text),
            ([.., last], ..) => return Err(SqlError::syntax("these names do not fit this item").at(&last.span)),
        }
        clauses.items.extend(values);
        Ok(())
    }

    /// What an item with no alias is called: a cast column keeps its name, and anything else goes by its text.
    pub(super) fn unnamed(&self, expr: &ast::Expr) -> String {
        match &expr.kind {
            Kind::Cast { value, .. } if matches!(value.kind, Kind::Path(_) | Kind::Cast { .. }) => self.unnamed(value),
            Kind::Path(path) => path[path.len() - 1].text.clone(),
            Kind::Literal(value, None) if !value.data_type().is_temporal() && !value.data_type().is_decimal() => {
                value.to_string()
            }
            _ => self.text[expr.span.clone()].split_whitespace().join(" "),
        }
    }

    pub(super) fn unnesting(&mut self, rows: Rows, outer: bool, names: &[Name]) -> Result<(Unnesting, Vec<Attribute>)> {
        if let Some(first) = names.first().filter(|_| names.len() != rows.columns.len()) {
            let own = rows.columns.iter().map(|(name, _)| name).join(", ");
            return Err(
                SqlError::syntax(format!("this generator needs a name for each of its columns: {own}")).at(&first.span)
            );
        }
        let (mut arrays, mut columns) = (Vec::new(), Vec::new());
        for (index, (name, array)) in rows.columns.into_iter().enumerate() {
            let column = Column::new_unqualified(self.fresh(&GENERATED[2..]));
            columns.push(Attribute::new(
                names.get(index).map_or(&name, |name| &name.text),
                column.clone(),
                element_type(&array),
            ));
            arrays.push(array.expr.alias(column.name));
        }
        Ok((Unnesting { arrays, outer }, columns))
    }

    /// The keys of an `order by`, whose numbers and `all` stand for `names.aliases`.
    pub(super) fn order(&mut self, order: &[ast::Order], names: Names) -> Result<Vec<Sort>> {
        let mut sorts = Vec::new();
        for key in order {
            let all = matches!(&key.value.kind, Kind::Path(path) if path.len() == 1 && same(&path[0].text, "all"))
                && !names.aliases.iter().any(|(name, _)| same(name, "all"));
            let values = match ordinal(&key.value, names.aliases)? {
                Some(item) => vec![item.clone()],
                None if all => names.aliases.iter().map(|(_, item)| item.clone()).collect(),
                None if names.aliases_first => vec![self.preferring_items(&key.value, names)?],
                None => vec![self.expression(&key.value, names)?],
            };
            for value in values {
                sorts.push(Sort::new(
                    value.ordered().map_err(|error| error.at(&key.value.span))?.with_one_zero().expr,
                    key.ascending,
                    key.nulls_first,
                ));
            }
        }
        Ok(sorts)
    }
}
