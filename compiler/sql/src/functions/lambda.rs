//! Functions that take a lambda. Its body runs once over all the elements of a batch.
//!
//! The columns that a body reads are ordinary arguments of the call, so that a plan's lineage shows them.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::{Field, Int32Type, Schema};
use datafusion::error::Result as Computed;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;

use super::Form::Lambda;
use super::array::{self, element_type};
use super::{Call, Function, apply, map, structure};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, nested};
use crate::stages::reusing;
use crate::typed::{self, Typed};
use crate::types::{self, coerce};

type Span = Range<usize>;

pub const FUNCTIONS: &[Function] = &[
    Function(
        "transform(array, lambda)",
        Lambda(|call, lambdas| transform(call.args[0].clone(), lambdas, Shape::Indexed)),
    ),
    Function("filter(array, lambda)", Lambda(|call, lambdas| filter(call.args[0].clone(), lambdas, Shape::Indexed))),
    Function("exists(array, lambda) -> boolean?", Lambda(|call, lambdas| quantified(call, lambdas, true))),
    Function("forall(array, lambda) -> boolean?", Lambda(|call, lambdas| quantified(call, lambdas, false))),
    Function("aggregate or reduce(array, start, lambda, [lambda])", Lambda(aggregate)),
    Function("array_sort(array, [lambda])", Lambda(sort)),
    Function(
        "zip_with(array, array, lambda)",
        Lambda(|call, lambdas| transform(apply("arrays_zip", call.args)?, lambdas, Shape::Fields)),
    ),
    Function(
        "map_filter(map, lambda)",
        Lambda(|call, lambdas| {
            apply("map_from_entries", [filter(apply("map_entries", call.args)?, lambdas, Shape::Fields)?])
        }),
    ),
    Function(
        "transform_keys(map, lambda)",
        Lambda(|call, lambdas| remap(apply("map_entries", call.args)?, lambdas, 0)),
    ),
    Function(
        "transform_values(map, lambda)",
        Lambda(|call, lambdas| remap(apply("map_entries", call.args)?, lambdas, 1)),
    ),
    Function("map_zip_with(map, map, lambda)", Lambda(|call, lambdas| remap(map::zip(call)?, lambdas, 1))),
];

/// The lambdas of one call, as the analyser holds them.
pub trait Lambdas {
    fn count(&self) -> usize;
    /// New variables, which no lambda around this call has.
    fn variables(&mut self, types: &[DataType]) -> Vec<Typed>;
    /// The body of a lambda whose parameters stand for these values. It names at least `least` of them.
    fn body(&mut self, index: usize, values: &[Typed], least: usize) -> Result<Typed>;
    /// A body over columns called 0, 1 and so on, and what each of those is: the variables, then what it captures.
    fn close(&self, body: Expr, variables: Vec<Typed>) -> Result<(Expr, Vec<Typed>)>;
}

/// How an element is given to a lambda.
#[derive(Clone, Copy)]
enum Shape {
    /// As it is, and with its index if the lambda takes one.
    Indexed,
    /// As the fields of a struct.
    Fields,
}

/// A compiled body. Its columns are its parameters, and then what it captures from around it.
#[derive(Debug)]
struct Body {
    compiled: Arc<dyn PhysicalExpr>,
    schema: Arc<Schema>,
}

impl Body {
    /// Runs over `parameters`, whose values belong to the given rows of the call.
    fn run(&self, args: &Args, mut parameters: Vec<ArrayRef>, rows: &[usize]) -> Computed<ArrayRef> {
        let captured = self.schema.fields().len() - parameters.len();
        for (array, mask) in (args.len() - captured..args.len()).map(|index| args.raw(index)) {
            parameters.push(nested::pick(array, rows.iter().map(|row| Some(row & mask)))?);
        }
        typed::evaluate(&*self.compiled, self.schema.clone(), parameters, rows.len())
    }
}

#[derive(Debug)]
struct WithLambda {
    name: &'static str,
    body: Body,
    source: Expr,
    returns: DataType,
    compute: fn(&Args, &Body) -> Computed<ArrayRef>,
    signature: Signature,
}

impl PartialEq for WithLambda {
    fn eq(&self, other: &Self) -> bool {
        (self.name, &self.source, &self.returns) == (other.name, &other.source, &other.returns)
    }
}

impl Eq for WithLambda {}

impl std::hash::Hash for WithLambda {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.source, &self.returns).hash(state);
    }
}

impl ScalarUDFImpl for WithLambda {
    fn name(&self) -> &str {
        self.name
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
        let values = call.args.into_iter().map(|value| value.into_array(call.number_rows)).collect::<Computed<_>>()?;
        (self.compute)(&Args::new(values, call.number_rows, self.returns.clone(), false), &self.body)
            .map(ColumnarValue::Array)
    }
}

/// A body before it is compiled.
struct Draft {
    variables: Vec<Typed>,
    body: Typed,
}

impl Draft {
    /// A body over an array's element and its index.
    fn of_elements(array: &Typed, lambdas: &mut dyn Lambdas, shape: Shape) -> Result<Self> {
        let variables = lambdas.variables(&[element_type(array), Int32]);
        let body = match (shape, structure::fields(&variables[0])) {
            (Shape::Fields, Some(fields)) => {
                let values: Vec<_> = fields.into_iter().map(|(_, value)| value).collect();
                lambdas.body(0, &values, values.len())?
            }
            _ => lambdas.body(0, &variables, 1)?,
        };
        Ok(Self { variables, body })
    }

    fn into_condition(self) -> Result<Self> {
        Ok(Self { body: Typed::boolean(self.body.condition()?), ..self })
    }

    fn transform(mut self, array: Typed, lambdas: &dyn Lambdas) -> Result<Typed> {
        self.body = self.body.held();
        let returns = types::array(self.body.data_type.clone());
        self.finish(lambdas, "transform", vec![array], returns, |args, body| {
            let (lengths, _, results) = over_elements(args, body)?;
            nested::assemble(&args.returns, &lengths, results)
        })
    }

    fn finish(
        self,
        lambdas: &dyn Lambdas,
        name: &'static str,
        mut args: Vec<Typed>,
        returns: DataType,
        compute: fn(&Args, &Body) -> Computed<ArrayRef>,
    ) -> Result<Typed> {
        let variables = self.variables.len();
        let (source, inputs) = lambdas.close(self.body.expr, self.variables)?;
        let fields = inputs
            .iter()
            .enumerate()
            .map(|(index, input)| Field::new(index.to_string(), input.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let body = Body { compiled: typed::compile(&source, &schema)?, schema };
        // The body's text is an argument because DataFusion tells expressions apart by their text.
        args.push(Typed::literal(source.schema_name().to_string().as_str()));
        args.extend(inputs.into_iter().skip(variables));
        let signature =
            Signature::user_defined(if source.is_volatile() { Volatility::Volatile } else { Volatility::Immutable });
        let function =
            ScalarUDF::new_from_impl(WithLambda { name, body, source, returns: returns.clone(), compute, signature });
        Ok(Typed::new(function.call(args.into_iter().map(|arg| arg.expr).collect()), returns))
    }
}

/// Each row's length, all the elements in order, and the body's result for each of them.
fn over_elements(args: &Args, body: &Body) -> Computed<(nested::Lengths, ArrayRef, ArrayRef)> {
    let (lengths, cells) = args.chosen(|(span, _): (Span, usize), cells| {
        cells.extend(span.enumerate());
        Ok(())
    })?;
    let rows: Vec<_> =
        lengths.iter().enumerate().flat_map(|(row, length)| std::iter::repeat_n(row, length.unwrap_or(0))).collect();
    let elements = nested::pick(&args.elements(0), cells.iter().map(|(_, position)| Some(*position)))?;
    let indices = Int32Array::from_iter_values(cells.iter().map(|(index, _)| *index as i32));
    let results = body.run(args, vec![elements.clone(), Arc::new(indices)], &rows)?;
    Ok((lengths, elements, results))
}

fn transform(array: Typed, lambdas: &mut dyn Lambdas, shape: Shape) -> Result<Typed> {
    Draft::of_elements(&array, lambdas, shape)?.transform(array, lambdas)
}

fn filter(array: Typed, lambdas: &mut dyn Lambdas, shape: Shape) -> Result<Typed> {
    let (draft, returns) = (Draft::of_elements(&array, lambdas, shape)?.into_condition()?, array.data_type.clone());
    draft.finish(lambdas, "filter", vec![array], returns, |args, body| {
        let (mut lengths, elements, kept) = over_elements(args, body)?;
        let mut verdicts = kept.as_boolean().iter();
        for length in lengths.iter_mut().flatten() {
            *length = verdicts.by_ref().take(*length).filter(|verdict| *verdict == Some(true)).count();
        }
        nested::assemble(&args.returns, &lengths, datafusion::arrow::compute::filter(&elements, kept.as_boolean())?)
    })
}

/// `exists` looks for a true, and `forall` for a false.
fn quantified(call: Call, lambdas: &mut dyn Lambdas, sought: bool) -> Result<Typed> {
    let [array] = call.take();
    let verdicts = Draft::of_elements(&array, lambdas, Shape::Indexed)?.into_condition()?.transform(array, lambdas)?;
    let found = apply("array_contains", [verdicts, Typed::literal(sought)])?;
    if sought { Ok(found) } else { apply("not", [found]) }
}

fn aggregate(call: Call, lambdas: &mut dyn Lambdas) -> Result<Typed> {
    let state = call.data_type(1);
    let variables = lambdas.variables(&[state.clone(), element_type(&call.args[0])]);
    let merged = lambdas.body(0, &variables, 2)?;
    let renamed = super::compare::by_position(&merged.data_type, &state);
    let merged = merged.cast(&renamed);
    if coerce::common(&merged.data_type, &state).as_ref() != Some(&state) {
        let message = format!("the lambda gives {}, but the start is {}", merged.type_name(), types::type_name(&state));
        return Err(SqlError::mistyped(message).help("cast one to the other's type"));
    }
    let (merge, name) = (Draft { variables, body: merged.cast(&state) }, call.name);
    if lambdas.count() == 1 {
        let units = call.args[1].units;
        return Ok(merge.finish(lambdas, name, call.args, state, fold)?.with_units(units));
    }
    // The second lambda runs over an array of the one result, which is null where there is no array to merge.
    let variables = lambdas.variables(&[call.args[1].clone().held().data_type, Int32]);
    let finish = Draft { body: lambdas.body(1, &variables[..1], 1)?, variables };
    let [array, start] = call.take();
    let units = start.units;
    let folded = reusing(array, |array| {
        let folded = merge.finish(lambdas, name, vec![array.clone(), start], state, fold)?;
        typed::choice(vec![array.expr.is_null()], vec![Typed::null(&Null), array::of(vec![folded.with_units(units)])?])
    })?;
    apply("get", [finish.transform(folded, lambdas)?, Typed::literal(0)])
}

/// Merges the first element of every row, then the second of those that have one, and so on.
fn fold(args: &Args, body: &Body) -> Computed<ArrayRef> {
    let spans: Vec<_> = (0..args.rows).map(args.reader::<Span>(0)?).collect();
    let mut states =
        nested::pick(&args.array(1)?, spans.iter().enumerate().map(|(row, span)| span.as_ref().map(|_| row)))?;
    for step in 0..spans.iter().flatten().map(Span::len).max().unwrap_or(0) {
        let going = spans.iter().enumerate().filter_map(|(row, span)| Some((row, span.clone()?.nth(step)?)));
        let (rows, indices): (Vec<_>, Vec<_>) = going.unzip();
        let before = nested::pick(&states, rows.iter().copied().map(Some))?;
        let after =
            body.run(args, vec![before, nested::pick(&args.elements(0), indices.into_iter().map(Some))?], &rows)?;
        let latest = (0..args.rows).map(|row| Some(rows.binary_search(&row).map_or(row, |index| args.rows + index)));
        states = nested::pick(&nested::pool(&[states, after])?.0, latest)?;
    }
    Ok(states)
}

fn sort(call: Call, lambdas: &mut dyn Lambdas) -> Result<Typed> {
    if lambdas.count() == 0 {
        return array::sort_nulls_last(call);
    }
    let variables = lambdas.variables(&[element_type(&call.args[0]), element_type(&call.args[0])]);
    let body = lambdas.body(0, &variables, 2)?;
    if body.data_type != Int32 {
        return Err(SqlError::mistyped(format!("a comparator must give int, not {}", body.type_name())));
    }
    let returns = call.data_type(0);
    Draft { variables, body }.finish(lambdas, call.name, call.args, returns, |args, body| {
        let (elements, read) = (args.elements(0), args.reader::<Span>(0)?);
        let (mut lengths, mut indices) = (Vec::new(), Vec::new());
        for row in 0..args.rows {
            lengths.push(read(row).map(|span| span.len()));
            let mut sorted: Vec<usize> = Vec::new();
            // Each element is compared with all that are already in order, at once.
            for index in read(row).unwrap_or(0..0) {
                let new = nested::pick(&elements, sorted.iter().map(|_| Some(index)))?;
                let old = nested::pick(&elements, sorted.iter().copied().map(Some))?;
                let order = body.run(args, vec![new, old], &vec![row; sorted.len()])?;
                if order.null_count() > 0 {
                    return Err(crate::kernel::fault!("the comparator of array_sort gave null"));
                }
                sorted.insert(order.as_primitive::<Int32Type>().values().partition_point(|order| *order >= 0), index);
            }
            indices.extend(sorted.into_iter().map(Some));
        }
        nested::assemble(&args.returns, &lengths, nested::pick(&elements, indices)?)
    })
}

/// The map of these entries, with the lambda's result as each one's key (side 0) or value (side 1).
fn remap(entries: Typed, lambdas: &mut dyn Lambdas, side: usize) -> Result<Typed> {
    let Draft { variables, body } = Draft::of_elements(&entries, lambdas, Shape::Fields)?;
    let mut pair = vec![structure::field_at(variables[0].clone(), 1 - side)];
    pair.insert(side, body.held());
    apply("map_from_entries", [Draft { variables, body: structure::numbered(pair) }.transform(entries, lambdas)?])
}
