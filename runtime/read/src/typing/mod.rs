//! Strict typing, a column at a time. A value that would lose anything becomes null, with a fault.

mod array;
mod calendar;
mod fault;
pub mod guess;
mod members;
mod nested;
mod number;
mod style;
mod text;
mod text_column;
mod time;
mod zone_name;

pub use array::{from_array, storable};
pub use style::{Habits, Style};
pub use text::from_text;
