//! How a model is kept up to date.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The compiler's choice, which never changes a row: it is outside every fingerprint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Refresh {
    pub strategy: Strategy,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// The whole mapping is evaluated whenever an input changes.
    #[default]
    Full,
    /// The mapping is evaluated only for the keys that changed rows can touch.
    ByKey,
    /// The mapping is evaluated only for the periods that are new or were repaired.
    ByPeriod,
}

impl fmt::Display for Strategy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Full => "full",
            Self::ByKey => "by key",
            Self::ByPeriod => "by period",
        })
    }
}
