//! What sample files or a database show of a source, from which a manifest can be drafted.

pub use medal_read::{Draft, DraftColumn, Sample};

pub use crate::extract::catalog::database_tables;
