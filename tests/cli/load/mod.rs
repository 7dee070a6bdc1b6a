//! Loading a lake, and reading it.
