//! Turns DataFusion's expressions into terms.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, Case, Sort, WindowFunction};
use datafusion::logical_expr::{Expr, Operator};

use super::term::{Shape, Value};

/// The columns that an expression can name.
pub struct Row<'a> {
    pub schema: &'a DFSchema,
    pub columns: &'a [Value],
    /// Tells apart the `count(*)` of one grouping from that of another.
    pub stage: usize,
}

pub fn operator(operator: Operator, left: Value, right: Value) -> Value {
    Value::new(Shape::Operator(operator), vec![left, right], ())
}

fn not_if(negated: bool, value: Value) -> Value {
    if negated { Value::new(Shape::Not, vec![value], ()) } else { value }
}

pub fn null() -> Value {
    Value::new(Shape::Literal(ScalarValue::Null), Vec::new(), ())
}

fn directions(order: &[Sort]) -> Vec<(bool, bool)> {
    order.iter().map(|sort| (sort.asc, sort.nulls_first)).collect()
}

impl Row<'_> {
    pub fn values<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Value> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    pub fn value(&self, expr: &Expr) -> Value {
        let call = |name: &str| Shape::Call(name.to_owned());
        match expr {
            Expr::Alias(alias) => self.value(&alias.expr),
            Expr::Column(column) => {
                let found = self.schema.maybe_index_of_column(column).and_then(|index| self.columns.get(index));
                let mut value = found.cloned().unwrap_or_else(null);
                value.span = medal_sql::column_span(column).or(value.span.take());
                value
            }
            Expr::Literal(value, _) => Value::new(Shape::Literal(value.clone()), Vec::new(), value.data_type()),
            Expr::Placeholder(placeholder) => Value::new(call(&placeholder.id), Vec::new(), ()),
            Expr::BinaryExpr(binary) => operator(binary.op, self.value(&binary.left), self.value(&binary.right)),
            Expr::Not(inner) => not_if(true, self.value(inner)),
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                not_if(matches!(expr, Expr::IsNotNull(_)), Value::new(Shape::IsNull, vec![self.value(inner)], ()))
            }
            Expr::Between(between) => {
                let value = self.value(&between.expr);
                let above = operator(Operator::GtEq, value.clone(), self.value(&between.low));
                let below = operator(Operator::LtEq, value, self.value(&between.high));
                not_if(between.negated, operator(Operator::And, above, below))
            }
            Expr::InList(list) => {
                let args = self.values(std::iter::once(list.expr.as_ref()).chain(&list.list));
                not_if(list.negated, Value::new(call("in"), args, ()))
            }
            Expr::Like(like) | Expr::SimilarTo(like) => {
                let detail = (expr.variant_name(), like.escape_char, like.case_insensitive);
                not_if(like.negated, Value::new(call("like"), self.children(expr), detail))
            }
            Expr::Case(case) => self.case(case),
            Expr::Cast(cast) => Value::new(call("cast"), self.children(expr), cast.field.data_type()),
            Expr::TryCast(cast) => {
                Value::new(call("try_cast"), self.children(expr), cast.field.data_type()).with_nullable(true)
            }
            Expr::ScalarFunction(function) if let Some(inner) = medal_sql::reusing_expression(function) => {
                let fields =
                    (0..function.args.len()).map(|position| Field::new(position.to_string(), DataType::Null, true));
                let schema = DFSchema::from_unqualified_fields(fields.collect(), Default::default());
                let (schema, columns) = (schema.unwrap_or_else(|_| DFSchema::empty()), self.values(&function.args));
                Row { schema: &schema, columns: &columns, stage: self.stage }.value(inner)
            }
            Expr::ScalarFunction(function) => {
                let value = Value::new(call(function.name()), self.values(&function.args), &function.func);
                let nullable = value.nullable || function.name().starts_with("try_");
                value.with_nullable(nullable)
            }
            Expr::AggregateFunction(function) => self.aggregate(function),
            Expr::WindowFunction(function) => self.window(function),
            other => Value::new(call(other.variant_name()), self.children(expr), ()),
        }
    }

    fn children(&self, expr: &Expr) -> Vec<Value> {
        let mut children = Vec::new();
        // The visitor returns no error.
        let _ = expr.apply_children(|child| {
            children.push(self.value(child));
            Ok(TreeNodeRecursion::Continue)
        });
        children
    }

    fn case(&self, case: &Case) -> Value {
        let subject = case.expr.as_ref().map(|subject| self.value(subject));
        let mut args = Vec::new();
        for (when, then) in &case.when_then_expr {
            let when = self.value(when);
            args.push(match &subject {
                Some(subject) => operator(Operator::Eq, subject.clone(), when),
                None => when,
            });
            args.push(self.value(then));
        }
        args.push(case.else_expr.as_ref().map_or_else(null, |otherwise| self.value(otherwise)));
        Value::new(Shape::Case, args, ())
    }

    fn aggregate(&self, function: &AggregateFunction) -> Value {
        let call = &function.params;
        let order = call.order_by.iter().map(|sort| &sort.expr);
        let args = self.values(call.args.iter().chain(call.filter.as_deref()).chain(order));
        let detail = (self.stage, &function.func, call.distinct, call.null_treatment, directions(&call.order_by));
        Value::new(Shape::Aggregate { name: function.func.name().to_owned(), values: call.args.len() }, args, detail)
    }

    fn window(&self, function: &WindowFunction) -> Value {
        let call = &function.params;
        let order = call.order_by.iter().map(|sort| &sort.expr);
        let args = self.values(call.args.iter().chain(&call.partition_by).chain(order).chain(call.filter.as_deref()));
        let name = function.fun.name().to_owned();
        let frame = (&call.window_frame, directions(&call.order_by));
        let detail = (self.stage, &function.fun, call.distinct, call.null_treatment, frame);
        Value::new(Shape::Window { name, values: call.args.len(), partitions: call.partition_by.len() }, args, detail)
    }
}
