//! Expressions that are computed in stages, each of which reads the result of the one before.
//!
//! DataFusion's expressions are trees. A value that is needed twice is copied, so nested `coalesce` would double with
//! each level, and a long sum is as deep as it is long. Stages avoid both.
//!
//! While a query is analysed, the stages are plain arguments of a call, so that the aggregates and subqueries in them
//! are found. [`seal`] then moves them inside the function, where the optimiser neither copies them nor computes a
//! branch that no row takes. The columns that they read stay arguments, so that a plan's lineage shows them.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result as Computed;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::kernel::{Nulls, fault};
use crate::typed::{self, Typed};

/// An expression of up to this many terms is cheap to copy, and is better left where the optimiser can see it.
const MAX_COPIED_TERMS: usize = 48;
const OPEN: &str = "open stages";
const PREVIOUS: &str = "previous stage";

pub fn is_large(expr: &Expr) -> bool {
    let mut terms = 0;
    let passes_limit = |part: &Expr| {
        // DataFusion copies the operand of a `between` itself, once it is past counting.
        terms += if matches!(part, Expr::Between(_)) { MAX_COPIED_TERMS / 3 } else { 1 };
        Ok(terms > MAX_COPIED_TERMS)
    };
    expr.exists(passes_limit).unwrap_or(true)
}

/// Builds an expression that uses a value several times. Each of its rows must need the value.
pub fn reusing(value: Typed, build: impl FnOnce(Typed) -> Result<Typed>) -> Result<Typed> {
    if !is_large(&value.expr) {
        return build(value);
    }
    let stage = build(previous(&value))?;
    Ok(staged(vec![value, stage]))
}

/// What stands for a stage's result in the next one.
pub fn previous(stage: &Typed) -> Typed {
    let unsealed = |_: &_| Err(fault!("a stage was read outside its expression"));
    Typed::kernel(PREVIOUS, [], stage.data_type.clone(), Nulls::Maybe, unsealed).with_units(stage.units)
}

/// The result of the last stage.
pub fn staged(mut stages: Vec<Typed>) -> Typed {
    if stages.len() == 1 {
        return stages.remove(0);
    }
    let (returns, units) = stages.last().map_or((DataType::Null, None), |last| (last.data_type.clone(), last.units));
    Typed::kernel(OPEN, stages, returns, Nulls::Maybe, |_| Err(fault!("stages were not sealed"))).with_units(units)
}

fn is_call(expr: &Expr, name: &str) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == name)
}

/// Makes the stages in an expression ready to run. They must no longer hold aggregates, windows or subqueries.
pub fn seal(expr: Expr) -> Computed<Transformed<Expr>> {
    expr.transform_up(|part| match part {
        Expr::ScalarFunction(call) if call.name() == OPEN => sealed(call).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    })
}

pub fn seal_plan(plan: LogicalPlan) -> Computed<LogicalPlan> {
    Ok(plan.transform_up(|node| node.map_expressions(seal))?.data)
}

fn sealed(mut call: ScalarFunction) -> Computed<Expr> {
    let returns = call.func.return_type(&[])?;
    let (later, mut inputs) = (call.args.split_off(1), call.args);
    let (mut stages, mut digest) = (Vec::new(), Sha256::new());
    for stage in later {
        let closed = stage.transform_down(|part| {
            let index = match &part {
                _ if is_call(&part, PREVIOUS) => 0,
                Expr::Column(_) | Expr::Placeholder(_) => {
                    1 + inputs[1..].iter().position(|input| *input == part).unwrap_or_else(|| {
                        inputs.push(part);
                        inputs.len() - 2
                    })
                }
                _ => return Ok(Transformed::no(part)),
            };
            Ok(Transformed::new(Column::new_unqualified(index.to_string()).into(), true, TreeNodeRecursion::Jump))
        })?;
        digest.update(closed.data.schema_name().to_string());
        stages.push(closed.data);
    }
    // DataFusion tells expressions apart by their text, which must therefore depend on the stages.
    let digest = hex::encode(&digest.finalize()[..16]);
    inputs.push(datafusion::logical_expr::lit(&*digest));
    let volatility = if stages.iter().any(Expr::is_volatile) { Volatility::Volatile } else { Volatility::Immutable };
    let compiled = stages.iter().map(|_| OnceLock::new()).collect();
    let function = Stages { stages, compiled, digest, returns, signature: Signature::user_defined(volatility) };
    Ok(ScalarUDF::new_from_impl(function).call(inputs))
}

/// If a call only computes its first argument once for an expression that reuses it, that expression.
///
/// Its columns are called 0, 1 and so on, and stand for the call's arguments.
pub fn reusing_expression(call: &ScalarFunction) -> Option<&Expr> {
    match &call.func.inner().downcast_ref::<Stages>()?.stages[..] {
        [only] => Some(only),
        _ => None,
    }
}

/// The stages after the first, which is an argument.
#[derive(Debug)]
struct Stages {
    stages: Vec<Expr>,
    compiled: Vec<OnceLock<Arc<dyn PhysicalExpr>>>,
    digest: String,
    returns: DataType,
    signature: Signature,
}

impl PartialEq for Stages {
    fn eq(&self, other: &Self) -> bool {
        (&self.digest, &self.stages) == (&other.digest, &other.stages)
    }
}

impl Eq for Stages {}

impl Hash for Stages {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl ScalarUDFImpl for Stages {
    fn name(&self) -> &str {
        "stages"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Computed<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Computed<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Computed<ColumnarValue> {
        let rows = call.number_rows;
        let columns = call.args.into_iter().map(|value| crate::kernel::without_views(value.into_array(rows)?));
        let mut columns = columns.collect::<Computed<Vec<_>>>()?;
        for (stage, compiled) in self.stages.iter().zip(&self.compiled) {
            let field = |(index, column): (usize, &datafusion::arrow::array::ArrayRef)| {
                Field::new(index.to_string(), column.data_type().clone(), true)
            };
            let schema = Arc::new(Schema::new(columns.iter().enumerate().map(field).collect::<Vec<_>>()));
            let compiled = match compiled.get() {
                Some(compiled) => compiled,
                None => {
                    let made = typed::compile(&crate::session::short_circuit(stage.clone())?, &schema)?;
                    compiled.get_or_init(|| made)
                }
            };
            columns[0] = typed::evaluate(&**compiled, schema, columns.clone(), rows)?;
        }
        Ok(ColumnarValue::Array(columns.swap_remove(0)))
    }
}
