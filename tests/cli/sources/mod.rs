//! Each kind of source, through to silver.
