//! A scalar function in a plan that has been sent. Only an executor ever finds out what it computes.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::internal_datafusion_err;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

use crate::fault::for_ballista;
use crate::host::Host;

#[derive(Debug)]
pub struct SentFunction {
    name: String,
    /// Among the job's functions.
    pub index: usize,
    host: Option<Arc<Host>>,
    found: OnceLock<Arc<ScalarUDF>>,
    signature: Signature,
}

impl SentFunction {
    pub fn new(name: &str, index: usize, host: Option<Arc<Host>>) -> Self {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self { name: name.to_owned(), index, host, found: OnceLock::new(), signature }
    }

    fn find(&self, options: &ConfigOptions) -> Result<&Arc<ScalarUDF>> {
        if let Some(function) = self.found.get() {
            return Ok(function);
        }
        let unknown = || internal_datafusion_err!("the function {} is not known here", self.name);
        let assignment = self.host.as_ref().ok_or_else(unknown)?.assignment(options).map_err(for_ballista)?;
        let function = assignment.function(self.index).filter(|function| function.name() == self.name);
        let function = Arc::clone(function.ok_or_else(unknown)?);
        Ok(self.found.get_or_init(|| function))
    }
}

impl PartialEq for SentFunction {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for SentFunction {}

impl Hash for SentFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

impl ScalarUDFImpl for SentFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Err(internal_datafusion_err!("the type of {} is in the plan that calls it", self.name))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.find(&call.config_options)?.invoke_with_args(call).map_err(|error| for_ballista(error.into()))
    }
}
