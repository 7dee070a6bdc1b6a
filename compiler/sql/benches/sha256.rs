//! Hashes short keys one at a time with the `sha2` crate, and sixteen at a time with medal's own kernel.

#[path = "../src/kernel/sha256.rs"]
#[allow(unused_imports, reason = "the kernel's tests come with it, and have no harness here")]
mod sha256;

use std::hint::black_box;
use std::time::Instant;

use sha2::{Digest, Sha256};

const KEYS: usize = 8192;
const ROUNDS: usize = 500;

/// The fastest round, in nanoseconds for each key.
fn fastest(mut round: impl FnMut()) -> f64 {
    let time = |_| {
        let started = Instant::now();
        round();
        started.elapsed().as_secs_f64() * 1e9 / KEYS as f64
    };
    (0..ROUNDS).map(time).fold(f64::INFINITY, f64::min)
}

fn main() {
    let keys: Vec<String> = (0..KEYS).map(|key| format!("{}~{}", key * 7919, key % 7)).collect();
    let (mut by_library, mut by_kernel) = (vec![0; KEYS * 64], vec![0; KEYS * 64]);
    let library = fastest(|| {
        for (key, digits) in black_box(&keys).iter().zip(by_library.chunks_mut(64)) {
            sha256::hexadecimal(&Sha256::digest(key), digits);
        }
    });
    println!("sha2 crate: {library:.1} ns a key");
    let mut kernel = || sha256::of_short(black_box(&keys).iter().map(String::as_bytes), &mut by_kernel);
    if kernel().is_none() {
        return println!("kernel: not used on this processor");
    }
    println!("kernel: {:.1} ns a key", fastest(|| _ = kernel()));
    assert!(by_kernel == by_library, "the digests differ");
}
