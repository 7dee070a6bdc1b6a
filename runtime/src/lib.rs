pub mod extract;
pub mod read;
