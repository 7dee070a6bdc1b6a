//! `union`, `intersect` and `except`.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, Union, binary_expr};
use itertools::Itertools;

use super::names::{Attribute, Relation};
use super::{Analyzer, nodes};
use crate::error::{Result, SqlError};
use crate::functions::compare::compare;
use crate::syntax::ast::SetOperator;
use crate::syntax::with_stack;
use crate::typed::{Typed, connect, unify};

const MAX_NESTED_SETS: usize = 8;

pub fn union(inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(inputs.into_iter().map(Arc::new).collect())?))
}

/// Gives every input the first one's names, and in each column their common type.
fn aligned(inputs: Vec<Relation>, compared: bool) -> Result<Vec<Relation>> {
    let names = inputs[0].visible().map(|column| column.name.clone()).collect_vec();
    if let Some(other) = inputs.iter().map(|input| input.visible().count()).find(|count| *count != names.len()) {
        return Err(SqlError::mistyped(format!("one side has {} columns, and another has {other}", names.len())));
    }
    let mut values = vec![Vec::new(); inputs.len()];
    for (position, name) in names.iter().enumerate() {
        let column =
            unify(inputs.iter().filter_map(|input| input.visible().nth(position)).map(Attribute::value).collect());
        let column =
            column.map_err(|error| SqlError { message: format!("in the column `{name}`, {error}"), ..error })?;
        for (values, value) in values.iter_mut().zip(column) {
            values.push((name.clone(), if compared { value.grouped()? } else { value }));
        }
    }
    inputs.into_iter().zip(values).map(|(input, values)| nodes::output(input.plan, values)).collect()
}

impl Analyzer<'_> {
    pub(super) fn combine(&mut self, operator: SetOperator, all: bool, mut inputs: Vec<Relation>) -> Result<Relation> {
        if operator != SetOperator::Union && inputs.len() > 2 {
            // A long run is regrouped, so that its length is not depth.
            let (first, operator_of_rest, all_of_rest) = match operator {
                _ if inputs.len() <= MAX_NESTED_SETS => (inputs.len() - 1, operator, all),
                SetOperator::Except => (1, SetOperator::Union, true),
                _ => (inputs.len() / 2, operator, all),
            };
            let rest = inputs.split_off(first);
            let mut side = |operator, all, mut inputs: Vec<Relation>| match inputs.len() {
                1 => Ok(inputs.remove(0)),
                _ => with_stack(|| self.combine(operator, all, inputs)),
            };
            inputs = vec![side(operator, all, inputs)?, side(operator_of_rest, all_of_rest, rest)?];
        }
        let repeated = inputs[0].visible().map(|column| column.repeated).collect_vec();
        let inputs = aligned(inputs, !all || operator != SetOperator::Union)?;
        let columns = inputs[0].columns.iter().zip(repeated);
        let columns = columns.map(|(column, repeated)| Attribute { repeated, ..column.clone() }).collect_vec();
        let mut plans = inputs.into_iter().map(|input| input.plan).collect_vec();
        let plan = match operator {
            _ if plans.len() == 1 => plans.remove(0),
            SetOperator::Union => union(plans)?,
            SetOperator::Intersect => self.matching(plans, &columns, JoinType::LeftSemi, all)?,
            SetOperator::Except => self.matching(plans, &columns, JoinType::LeftAnti, all)?,
        };
        Ok(Relation { plan: if all { plan } else { nodes::distinct(plan)? }, columns })
    }

    /// With `all`, equal rows are numbered, so that the third on the left matches only a third on the right.
    fn matching(
        &mut self,
        mut sides: Vec<LogicalPlan>,
        columns: &[Attribute],
        kind: JoinType,
        all: bool,
    ) -> Result<LogicalPlan> {
        let (number, aliases) = (self.fresh("copy"), [self.fresh("left"), self.fresh("right")]);
        for (side, alias) in sides.iter_mut().zip(&aliases) {
            if all {
                *side = nodes::numbered(
                    side.clone(),
                    columns.iter().map(|column| column.value().expr).collect(),
                    Vec::new(),
                    &number,
                )?;
            }
            *side = nodes::aliased(side.clone(), alias)?;
        }
        let of = |side: usize, name: &str| Expr::Column(Column::new(Some(&*aliases[side]), name));
        let value = |side, column: &Attribute| Typed::new(of(side, &column.column.name), column.data_type.clone());
        let equal =
            columns.iter().map(|column| compare(value(0, column), Operator::IsNotDistinctFrom, value(1, column)));
        let copy = all.then(|| binary_expr(of(0, &number), Operator::IsNotDistinctFrom, of(1, &number)));
        let condition = connect(Operator::And, equal.chain(copy.map(Ok)).collect::<Result<Vec<_>>>()?);
        let joined = nodes::join(sides.remove(0), sides.remove(0), kind, Some(condition))?;
        nodes::project(joined, columns.iter().map(|column| value(0, column).expr.alias(&column.column.name)).collect())
    }
}
