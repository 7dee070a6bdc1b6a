//! Each format cuts a file into chunks, and a chunk into untyped columns.

mod chunk;
mod csv;
mod debezium;
mod debezium_custom;
mod debezium_value;
mod excel;
mod excel_cell;
mod file;
mod header;
mod json;
mod json_split;
mod json_table;
mod parquet;
mod parquet_footer;
mod parquet_levels;
mod parquet_size;
mod parquet_value;

pub use chunk::{Chunk, Chunks};
pub use file::File;
