//! Finds, from a mapping's plain SQL, how it can be refreshed without evaluating all of it.
//!
//! ```text
//! query ─▶ normalise ─▶ choose a slice ─▶ Mapping ─┬▶ affected   the slices that changed rows can touch
//!                                                  ├▶ restricted the mapping for some slices alone
//!                                                  ├▶ adjusted   its sums and counts, from the changed rows alone
//!                                                  └▶ over_time  the mapping at every time, in one pass
//! ```
//!
//! A **slice** is the output rows that share their values in a few columns: the columns from which the key is made.
//! The compiler calls this crate to write a strategy in the plan, and the runtime to carry it out. It reads no data.

mod affected;
mod bind;
mod facts;
mod mapping;
mod normalise;
mod route;
mod slice;
#[cfg(test)]
mod tests;
mod timeline;
mod totals;

pub use bind::{Tables, bind, set_time, time_parameters};
pub use facts::TableFacts;
pub use mapping::{Mapping, TableRead};
pub use slice::Slice;
pub use timeline::{FROM, TO};
