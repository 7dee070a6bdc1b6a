//! Turns one landed file into typed records and rejects. This is the crate `medal-read`.

#[cfg(test)]
pub(crate) use medal_read::testing as tests;
pub use medal_read::*;
