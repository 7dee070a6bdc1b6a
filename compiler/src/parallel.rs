//! Threads for the compiler's passes.

/// Planning recurses over the SQL, up to its limit on nesting.
const STACK_BYTES: usize = 64 << 20;

/// Runs `work` where its parallel iterators have deep stacks.
pub fn with_deep_stacks<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build() {
        Ok(pool) => pool.install(work),
        Err(_) => work(),
    }
}
