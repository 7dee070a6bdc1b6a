//! `pivot` and `unpivot`.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Operator, lit};
use itertools::Itertools;

use super::group::Grouping;
use super::names::{Named, Names, Relation};
use super::{Analyzer, nodes};
use crate::error::{ErrorKind, Result, SqlError};
use crate::functions::aggregate::Group;
use crate::functions::array;
use crate::functions::compare::compare;
use crate::functions::generator::Rows;
use crate::syntax::ast::{self, Kind};
use crate::typed::{Typed, choice, connect};

/// The columns that none of the values reads.
fn others<'a>(input: &Relation, values: impl IntoIterator<Item = &'a Typed>) -> Vec<Named> {
    let used = values.into_iter().flat_map(|value| value.expr.column_refs()).collect_vec();
    input
        .visible()
        .filter(|column| !used.contains(&&column.column))
        .map(|column| (column.name.clone(), column.value()))
        .collect()
}

/// Makes every aggregate in an expression see only some rows.
fn filtered(mut value: Typed, rows: &Expr) -> Result<Typed> {
    nodes::rewrite(&mut value.expr, |part| {
        let Expr::AggregateFunction(function) = part else { return Ok(None) };
        let mut function = function.clone();
        let conditions = function.params.filter.take().map(|filter| *filter).into_iter().chain([rows.clone()]);
        function.params.filter = Some(Box::new(connect(Operator::And, conditions)));
        Ok(Some(Expr::AggregateFunction(function)))
    })?;
    Ok(value)
}

impl Analyzer<'_> {
    pub(super) fn pivot(&mut self, input: Relation, pivot: &ast::Pivot) -> Result<Relation> {
        let names = Names { subqueries: false, ..Names::of(&input.columns, "`pivot`") };
        let keys = self.members(&pivot.key, names)?;
        let mut aggregates = Vec::new();
        for item in &pivot.aggregates {
            let value = self.expression(&item.value, Names { aggregates: true, ..names })?;
            if !nodes::contains(&value.expr, nodes::is_aggregate) {
                return Err(SqlError::new(ErrorKind::Grouping, "`pivot` needs an aggregate here").at(&item.value.span));
            }
            aggregates
                .push((item.names.first().map_or_else(|| self.unnamed(&item.value), |name| name.text.clone()), value));
        }
        let mut items = others(&input, keys.iter().chain(aggregates.iter().map(|(_, value)| value)));
        let grouping =
            Grouping { keys: items.iter().map(|(_, item)| item.expr.clone()).collect(), ..Grouping::default() };
        // Where every result has a fixed width, Spark leaves a cell with no rows null, even for a count.
        let sparse =
            aggregates.iter().all(|(_, value)| value.data_type.is_numeric() || value.data_type == DataType::Boolean);
        for item in &pivot.values {
            let (label, rows) = self.pivot_value(item, &keys).map_err(|error| error.at(&item.value.span))?;
            for (name, aggregate) in &aggregates {
                let mut cell = filtered(aggregate.clone(), &rows)?;
                if sparse {
                    let count = filtered(Group::default().count(vec![Typed::literal(1_i64)]), &rows)?;
                    cell = choice(vec![count.expr.gt(lit(0_i64))], vec![cell, Typed::null(&DataType::Null)])?;
                }
                items.push((if aggregates.len() == 1 { label.clone() } else { format!("{label}_{name}") }, cell));
            }
        }
        let plan =
            self.aggregate(input.plan, grouping, &mut items.iter_mut().map(|(_, item)| &mut item.expr).collect_vec())?;
        self.qualified(nodes::output(plan, items)?, pivot.alias.as_ref().map(|alias| &*alias.text))
    }

    /// The name of a pivot's column, and the condition for its rows.
    fn pivot_value(&mut self, item: &ast::Item, keys: &[Typed]) -> Result<(String, Expr)> {
        let values = self.members(&item.value, Names { subqueries: false, ..Names::of(&[], "`pivot`") })?;
        if values.len() != keys.len() {
            return Err(SqlError::mistyped(format!(
                "the pivot has {} keys, and this has {} values",
                keys.len(),
                values.len()
            )));
        }
        let texts = values
            .iter()
            .map(|value| value.clone().cast(&DataType::Utf8).constant_text("").unwrap_or("null".into()))
            .join(", ");
        let label = item
            .names
            .first()
            .map_or(if keys.len() == 1 { texts } else { format!("{{{texts}}}") }, |name| name.text.clone());
        let tests = keys.iter().zip(values).map(|(key, value)| {
            compare(key.clone(), Operator::IsNotDistinctFrom, value.explicit(&key.data_type, false)?)
        });
        Ok((label, connect(Operator::And, tests.collect::<Result<Vec<_>>>()?)))
    }

    pub(super) fn unpivot(&mut self, input: Relation, unpivot: &ast::Unpivot) -> Result<Relation> {
        let names = Names { subqueries: false, ..Names::of(&input.columns, "`unpivot`") };
        let (mut labels, mut cells) = (Vec::new(), vec![Vec::new(); unpivot.values.len()]);
        for item in &unpivot.columns {
            let members =
                if let Kind::Row(members) = &item.value.kind { members } else { std::slice::from_ref(&item.value) };
            if members.len() != cells.len() {
                return Err(SqlError::mistyped(format!("expected {} columns here", cells.len())).at(&item.value.span));
            }
            let own = members.iter().map(|member| self.unnamed(member)).join("_");
            labels.push(Typed::literal(item.names.first().map_or(&*own, |name| &name.text)));
            cells.iter_mut().zip(self.members(&item.value, names)?).for_each(|(cells, value)| cells.push(value));
        }
        let mut items = others(&input, cells.iter().flatten());
        let mut columns = vec![(unpivot.label.text.clone(), array::of(labels)?)];
        for (name, cells) in unpivot.values.iter().zip(cells) {
            if !cells
                .iter()
                .filter(|cell| !cell.data_type.is_null())
                .map(|cell| cell.data_type == DataType::Utf8)
                .all_equal()
            {
                return Err(SqlError::mistyped("`unpivot` cannot mix strings with another type")
                    .at(&name.span)
                    .help("cast the columns to one type first"));
            }
            columns.push((name.text.clone(), array::of(cells).map_err(|error| error.at(&name.span))?));
        }
        let (unnesting, generated) = self.unnesting(Rows { columns }, false, &[])?;
        let mut plan = unnesting.apply(input.plan)?;
        if !unpivot.include_nulls {
            plan = nodes::filter(
                plan,
                connect(Operator::Or, generated[1..].iter().map(|column| column.value().expr.is_not_null())),
            )?;
        }
        items.extend(generated.iter().map(|column| (column.name.clone(), column.value())));
        self.qualified(nodes::output(plan, items)?, unpivot.alias.as_ref().map(|alias| &*alias.text))
    }
}
