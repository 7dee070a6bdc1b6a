//! Drives the `medal` binary in throwaway projects.

mod harness;
mod review;
mod sources;
mod upkeep;
