//! Drives the `medal` binary in throwaway projects.

mod harness;
mod laws;
mod load;
mod review;
mod sources;
mod upkeep;
