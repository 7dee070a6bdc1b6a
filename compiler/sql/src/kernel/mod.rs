//! How a Rust function over Arrow arrays becomes a DataFusion scalar function.

mod cells;
pub(crate) mod nested;
pub(crate) mod sha256;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array, new_empty_array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub(crate) use cells::{Input, List, Output};

/// An error in a row's values, found while a query runs.
macro_rules! fault {
    ($($message:tt)*) => { datafusion::error::DataFusionError::Execution(format!($($message)*)) };
}
pub(crate) use fault;

#[cold]
pub fn strings_too_large() -> DataFusionError {
    fault!("the strings of one batch of rows are larger than 2 GiB")
}

pub type Compute = fn(&Args) -> Result<ArrayRef>;

/// The arguments of one call over a batch of rows.
pub struct Args {
    /// A constant is an array of one value.
    values: Vec<ArrayRef>,
    pub rows: usize,
    pub returns: DataType,
    /// A row that fails gives null, as in `try_add`.
    pub lenient: bool,
}

impl Args {
    pub fn new(values: Vec<ArrayRef>, rows: usize, returns: DataType, lenient: bool) -> Self {
        Self { values, rows, returns, lenient }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn data_type(&self, index: usize) -> &DataType {
        self.values[index].data_type()
    }

    /// An argument as it came, and the mask that turns a row's number into its index there.
    pub fn raw(&self, index: usize) -> (&ArrayRef, usize) {
        (&self.values[index], if self.values[index].len() == self.rows { usize::MAX } else { 0 })
    }

    /// An argument with one value for each row.
    pub fn array(&self, index: usize) -> Result<ArrayRef> {
        match self.raw(index) {
            (constant, 0) => Ok(take(constant, &UInt32Array::from_value(0, self.rows), None)?),
            (array, _) => Ok(array.clone()),
        }
    }

    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.len()).map(|index| self.array(index)).collect()
    }

    /// A function that reads the arguments from `index` on, at a row. It gives nothing if one is null.
    pub fn reader<'a, I: Input<'a>>(&'a self, index: usize) -> Result<impl Fn(usize) -> Option<I> + use<'a, I>> {
        let reader = I::reader(self, index)?;
        Ok(move |row| I::read(&reader, row))
    }

    /// Computes each row from its arguments. A null gives null, unless `compute` takes an `Option` there.
    pub fn map<'a, I: Input<'a>, O: Output>(&'a self, mut compute: impl FnMut(I) -> O) -> Result<ArrayRef> {
        let reader = I::reader(self, 0)?;
        self.each(|row| I::read(&reader, row).map(&mut compute))
    }

    /// Computes each row from its number.
    pub fn each<O: Output>(&self, mut compute: impl FnMut(usize) -> O) -> Result<ArrayRef> {
        let mut builder = O::builder(self.rows);
        for row in 0..self.rows {
            match compute(row).push(&mut builder) {
                Ok(()) => {}
                Err(_) if self.lenient => O::push_null(&mut builder),
                Err(error) => return Err(error),
            }
        }
        O::finish(builder, &self.returns)
    }

    /// Like [`Self::map`], for strings that are written into one buffer.
    pub fn write<'a, I: Input<'a>>(&'a self, mut write: impl FnMut(I, &mut String) -> Result<()>) -> Result<ArrayRef> {
        let reader = I::reader(self, 0)?;
        let mut builder = <&str>::builder(self.rows);
        let mut text = String::new();
        for row in 0..self.rows {
            text.clear();
            match I::read(&reader, row).map(|input| write(input, &mut text)) {
                Some(Ok(())) => text.as_str().push(&mut builder)?,
                Some(Err(error)) if !self.lenient => return Err(error),
                _ => builder.append_null(),
            }
        }
        <&str>::finish(builder, &self.returns)
    }
}

/// What was last made from a text, such as a compiled pattern. It is nearly always the same for every row.
pub struct Memo<'a, T>(Option<(&'a str, T)>);

impl<'a, T> Memo<'a, T> {
    pub fn new() -> Self {
        Self(None)
    }

    pub fn get(&mut self, text: &'a str, make: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        let entry = match self.0.take() {
            Some(entry) if entry.0 == text => entry,
            _ => (text, make(text)?),
        };
        Ok(&self.0.insert(entry).1)
    }
}

/// When a function gives null.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Nulls {
    /// Only where an argument is null.
    Passed,
    /// Only where the first argument is null.
    First,
    Maybe,
    Never,
}

/// A scalar function whose arguments are already coerced, and whose result type is already known.
#[derive(Debug, Clone)]
pub struct Kernel {
    name: &'static str,
    compute: Compute,
    returns: DataType,
    nulls: Nulls,
    signature: Signature,
}

impl Kernel {
    /// A name that starts with `try_` makes rows that fail give null.
    pub fn new(name: &'static str, returns: DataType, nulls: Nulls, compute: Compute) -> Self {
        let nulls = if name.starts_with("try_") { Nulls::Maybe } else { nulls };
        Self { name, compute, returns, nulls, signature: Signature::user_defined(Volatility::Immutable) }
    }

    pub fn volatile(self) -> Self {
        Self { signature: Signature::user_defined(Volatility::Volatile), ..self }
    }

    pub fn call(self, args: Vec<Expr>) -> Expr {
        ScalarUDF::new_from_impl(self).call(args)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.returns == other.returns && std::ptr::fn_addr_eq(self.compute, other.compute)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // DataFusion takes two calls for the same if their names and hashes agree, so this must tell them all apart.
        (self.name, &self.returns, self.compute as usize).hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        let args = args.iter().map(|arg| arg.schema_name().to_string()).collect::<Vec<_>>().join(", ");
        // DataFusion tells expressions apart by this name, and two casts of one value differ only in type.
        let target = self.name.ends_with("cast").then(|| format!(" as {}", crate::type_name(&self.returns)));
        Ok(format!("{}({args}{})", self.name, target.unwrap_or_default()))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable = match self.nulls {
            Nulls::Passed => args.arg_fields.iter().any(|field| field.is_nullable()),
            Nulls::First => args.arg_fields.first().is_some_and(|field| field.is_nullable()),
            Nulls::Maybe => true,
            Nulls::Never => false,
        };
        Ok(Arc::new(Field::new(self.name, self.returns.clone(), nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.returns)));
        }
        let constant = self.signature.volatility == Volatility::Immutable
            && call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let values = call.args.into_iter().map(plain_array).collect::<Result<_>>()?;
        let rows = if constant { 1 } else { call.number_rows };
        let result = (self.compute)(&Args::new(values, rows, self.returns.clone(), self.name.starts_with("try_")))?;
        Ok(if constant { ScalarValue::try_from_array(&result, 0)?.into() } else { ColumnarValue::Array(result) })
    }
}

fn plain_array(value: ColumnarValue) -> Result<ArrayRef> {
    without_views(match value {
        ColumnarValue::Array(array) => array,
        ColumnarValue::Scalar(scalar) => scalar.to_array()?,
    })
}

/// A scan may hand over string views where the plan says strings.
pub fn without_views(array: ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Utf8View | DataType::BinaryView => crate::cast(&array, &crate::types::canonical(array.data_type())),
        _ => Ok(array),
    }
}
