//! Spark SQL on DataFusion, the same for checking and for running.
#![allow(dead_code)]

mod error;
mod stock;

pub use error::{ErrorKind, SqlError};
pub use stock::*;
