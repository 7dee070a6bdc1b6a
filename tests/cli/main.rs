//! Drives the `medal` binary in throwaway projects.

mod harness;
mod laws;
mod load;
mod publish;
mod review;
mod sources;
mod start;
mod upkeep;
