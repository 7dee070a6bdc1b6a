//! Loading a lake, and reading it.

mod arrivals;
mod example;
mod gold;
mod imported;
mod query;
mod readers;
mod silver;
