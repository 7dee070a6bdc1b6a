//! Running a lake in production.
