//! What every crate of medal's runtime shares: errors, warnings, times, counts and cursors.

mod counts;
mod cursor;
mod error;
mod extract_error;
mod store_error;
pub mod time;
mod upkeep_error;
mod warning;

pub use counts::Counts;
pub use cursor::{Cursor, EDITION};
pub use error::{Error, Result};
pub use extract_error::{ExtractError, PATIENCE};
pub use store_error::StoreError;
pub use upkeep_error::UpkeepError;
pub use warning::{Warning, counted};
