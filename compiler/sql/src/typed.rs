//! An expression together with its Spark type, and the conversions between types.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Case, Expr, Operator, binary_expr, lit};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use itertools::Itertools;

use crate::error::{Result, SqlError};
use crate::functions::{interval, structure};
use crate::kernel::{Compute, Kernel, Nulls, nested};
use crate::stages;
use crate::time::interval::Units;
use crate::types::{self, coerce, type_name};

#[derive(Debug, Clone)]
pub struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
    /// An interval's fields, where they are fewer than its Arrow type allows.
    pub units: Option<Units>,
    /// It is a literal in the text. Beside a decimal, such an integer counts only the digits that it has.
    pub written: bool,
}

impl Typed {
    pub fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type, units: None, written: false }
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self::new(Expr::Literal(value.clone(), None), value.data_type())
    }

    pub fn null(data_type: &DataType) -> Self {
        Self::literal(ScalarValue::Null).cast(data_type)
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    pub fn kernel(
        name: &'static str,
        args: impl IntoIterator<Item = Typed>,
        returns: DataType,
        nulls: Nulls,
        compute: Compute,
    ) -> Self {
        let args = args.into_iter().map(|arg| arg.expr).collect();
        Self::new(Kernel::new(name, returns.clone(), nulls, compute).call(args), returns)
    }

    /// Another expression of the same type.
    pub fn like(&self, expr: Expr) -> Self {
        Self { expr, data_type: self.data_type.clone(), units: self.units, written: false }
    }

    pub fn with_units(self, units: Option<Units>) -> Self {
        Self { units, ..self }
    }

    pub fn interval_units(&self) -> Option<Units> {
        Units::widest(&self.data_type).map(|widest| self.units.unwrap_or(widest))
    }

    /// The value as a part of an array, a map or a struct, where an interval carries its units in its type.
    pub fn held(self) -> Self {
        let Some(units) = self.interval_units() else { return self };
        let args = [self, Self::literal(units.name().as_str())];
        Self::kernel("hold_interval", args, types::held_interval(units), Nulls::Passed, |args| {
            nested::wrapped(&args.returns, args.array(0)?)
        })
    }

    /// The opposite of [`Self::held`].
    pub fn released(self) -> Self {
        let Some(units) = types::held_units(&self.data_type) else { return self };
        structure::field_at(self, 0).with_units(Some(units))
    }

    pub fn type_name(&self) -> String {
        self.interval_units().map_or_else(|| type_name(&self.data_type), |units| format!("interval {}", units.name()))
    }

    pub fn as_literal(&self) -> Option<&ScalarValue> {
        if let Expr::Literal(value, _) = &self.expr { Some(value) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        self.as_literal()?.try_as_str().flatten()
    }

    /// The value of an expression that reads no column.
    pub fn constant(&self) -> Option<ScalarValue> {
        if let Some(value) = self.as_literal() {
            return Some(value.clone());
        }
        let compiled = compile(&self.expr, &Schema::empty()).ok().filter(|_| !self.expr.is_volatile())?;
        ScalarValue::try_from_array(&evaluate(&*compiled, Arc::new(Schema::empty()), Vec::new(), 1).ok()?, 0).ok()
    }

    pub fn constant_int(&self, what: &str) -> Result<i64> {
        match self.data_type.is_integer().then(|| self.clone().cast(&DataType::Int64).constant()).flatten() {
            Some(ScalarValue::Int64(Some(value))) => Ok(value),
            _ => Err(SqlError::mistyped(format!("{what} must be a constant whole number"))),
        }
    }

    pub fn constant_text(&self, what: &str) -> Result<String> {
        match self.constant() {
            Some(ScalarValue::Utf8(Some(text))) => Ok(text),
            _ => Err(SqlError::mistyped(format!("{what} must be a constant string"))),
        }
    }

    /// Casts, where the caller knows that the types allow it.
    pub fn cast(self, to: &DataType) -> Self {
        self.convert(to, false)
    }

    pub fn convert(self, to: &DataType, lenient: bool) -> Self {
        let from = &self.data_type;
        if from == to {
            return self;
        } else if let Some(units) = self.interval_units() {
            return interval::cast_from(self, units, to, lenient);
        } else if (from, to) == (&DataType::Binary, &DataType::Utf8) {
            return Self::kernel("cast", [self], DataType::Utf8, Nulls::Passed, crate::cast::text::of_bytes);
        }
        // A literal that fails is left to fail when it runs, since its branch may never be taken.
        let is_epoch = types::is_datetime(to) && self.as_text().is_some_and(crate::time::parse::is_epoch);
        let epoch = is_epoch.then(|| ScalarValue::from("1970-01-01"));
        let folded = epoch.as_ref().or(self.as_literal()).and_then(|value| {
            ScalarValue::try_from_array(&crate::cast::convert(&value.to_array().ok()?, to, lenient).ok()?, 0).ok()
        });
        if let Some(value) = folded {
            Self::new(Expr::Literal(value, None), to.clone())
        } else if from.is_signed_integer() && to.is_signed_integer() && coerce::lossless(from, to) {
            Self::new(datafusion::logical_expr::cast(self.expr, to.clone()), to.clone())
        } else {
            let loses_values = (from.is_floating() && coerce::digits(to).is_some())
                || types::is_variant(from)
                || *to == types::CALENDAR;
            let nulls = if loses_values || *from == DataType::Null { Nulls::Maybe } else { Nulls::Passed };
            Self::kernel(if lenient { "try_cast" } else { "cast" }, [self], to.clone(), nulls, crate::cast::kernel)
        }
    }

    /// `cast`, or `try_cast` if it is lenient.
    pub fn explicit(self, to: &DataType, lenient: bool) -> Result<Self> {
        if coerce::castable(&self.data_type, to) {
            return Ok(self.convert(to, lenient));
        }
        let error = SqlError::mistyped(format!("{} cannot be cast to {}", self.type_name(), type_name(to)));
        Err(match (&self.data_type, to) {
            (DataType::Date32, _) => error.help("write unix_date(…), or cast date_format(…, 'yyyyMMdd')"),
            (_, DataType::Date32) => error.help("write to_date(…, 'yyyyMMdd'), or date_from_unix_date(…)"),
            _ => error,
        })
    }

    /// Casts as Spark does for the argument of a function.
    pub fn implicit(self, to: &DataType) -> Result<Self> {
        if coerce::implicit(&self.data_type, to) {
            return Ok(self.cast(to));
        }
        let error = SqlError::mistyped(format!("expected {}, but this is {}", type_name(to), self.type_name()));
        let castable = coerce::castable(&self.data_type, to);
        Err(if castable { error.help(format!("write cast(… as {})", type_name(to))) } else { error })
    }

    pub fn condition(self) -> Result<Expr> {
        match self.data_type {
            DataType::Boolean | DataType::Null | DataType::Utf8 => Ok(self.cast(&DataType::Boolean).expr),
            _ => Err(SqlError::mistyped(format!("a condition must be boolean, but this is {}", self.type_name()))
                .help("compare it with something, as in `x <> 0`")),
        }
    }

    /// Turns -0.0 into 0.0, which DataFusion would sort before it.
    pub fn with_one_zero(self) -> Self {
        let is_plain =
            |number: &ScalarValue| !matches!(number, ScalarValue::Float32(Some(0.0)) | ScalarValue::Float64(Some(0.0)));
        if !self.holds_floats() && (!self.data_type.is_floating() || self.as_literal().is_some_and(is_plain)) {
            return self;
        }
        let returns = self.data_type.clone();
        Self::kernel("one_zero", [self], returns, Nulls::Passed, |args| nested::one_zero(&args.array(0)?))
    }

    /// The value as a key of a group. DataFusion takes the two zeros for one, except inside an array or a struct.
    pub fn grouped(self) -> Result<Self> {
        if self.holds_floats() { self.ordered().map(Self::with_one_zero) } else { self.ordered() }
    }

    fn holds_floats(&self) -> bool {
        types::has_part(&self.data_type, DataType::is_floating)
    }

    pub fn ordered(self) -> Result<Self> {
        if types::is_ordered(&self.data_type) {
            return Ok(self);
        }
        Err(SqlError::mistyped(format!("values of type {} cannot be compared, sorted or grouped", self.type_name())))
    }
}

/// The type that all the values can become.
pub fn common_type<'a>(values: impl IntoIterator<Item = &'a Typed> + Clone) -> Result<DataType> {
    let common =
        values.clone().into_iter().try_fold(DataType::Null, |all, value| coerce::common(&all, &value.data_type));
    common.ok_or_else(|| {
        let names = values.into_iter().filter(|value| !value.data_type.is_null()).map(Typed::type_name);
        SqlError::mistyped(format!("{} have no common type", names.unique().join(" and ")))
            .help("cast one to the other's type")
    })
}

/// Casts the values to their common type.
pub fn unify(values: Vec<Typed>) -> Result<Vec<Typed>> {
    let common = common_type(&values)?;
    let units = values.iter().filter_map(Typed::interval_units).reduce(Units::merge);
    Ok(values.into_iter().map(|value| value.cast(&common).with_units(units)).collect())
}

pub fn unify_pair(left: Typed, right: Typed) -> Result<(Typed, Typed)> {
    let common = common_type([&left, &right])?;
    Ok((left.cast(&common), right.cast(&common)))
}

/// `case when … then … else … end`. The last value is the `else`, and there is one more value than conditions.
pub fn choice(conditions: Vec<Expr>, values: Vec<Typed>) -> Result<Typed> {
    let mut values = unify(values)?;
    let otherwise = values.pop().unwrap_or_else(|| Typed::null(&DataType::Null));
    if conditions.is_empty() {
        return Ok(otherwise);
    }
    let branches = conditions.into_iter().zip(values).map(|(when, then)| (Box::new(when), Box::new(then.expr)));
    Ok(otherwise.like(Expr::Case(Case::new(None, branches.collect(), Some(Box::new(otherwise.expr.clone()))))))
}

/// Joins conditions with `and` or `or`, as a balanced tree so that a long run is not deep.
pub fn connect(operator: Operator, conditions: impl IntoIterator<Item = Expr>) -> Expr {
    let joined = conditions.into_iter().tree_reduce(|left, right| binary_expr(left, operator, right));
    joined.unwrap_or(lit(operator == Operator::And))
}

pub fn compile(expr: &Expr, schema: &Schema) -> datafusion::error::Result<Arc<dyn PhysicalExpr>> {
    let expr = stages::seal(expr.clone())?.data;
    create_physical_expr(&expr, &DFSchema::try_from(schema.clone())?, &ExecutionProps::new(), &Default::default())
}

pub fn evaluate(
    expr: &dyn PhysicalExpr,
    schema: Arc<Schema>,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> datafusion::error::Result<ArrayRef> {
    let batch =
        RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))?;
    expr.evaluate(&batch)?.into_array(rows)
}
