//! SHA-256 of many short texts at once, one in each lane of a vector.
//!
//! A star's keys are hashes of a few bytes each, and hashing them one by one is most of what a fact costs. The `sha2`
//! crate hashes one message at a time, and is used for everything else.

const LANES: usize = 16;
/// With its padding and length, a message this long fills one block.
const LONGEST: usize = 55;

type Words = [u32; LANES];
/// A padded message is as long as its digest in hexadecimal.
type Blocks = [[u8; 64]; LANES];
type Hash = fn(&mut Blocks);

/// Writes each message's digest in hexadecimal. `None`, having written nothing, where one at a time is as fast.
pub fn of_short<'a>(messages: impl Iterator<Item = &'a [u8]> + Clone, digests: &mut [u8]) -> Option<()> {
    let hash = fastest().filter(|_| messages.clone().all(|message| message.len() <= LONGEST))?;
    in_lanes(hash, messages, digests);
    Some(())
}

fn in_lanes<'a>(hash: Hash, mut messages: impl Iterator<Item = &'a [u8]>, digests: &mut [u8]) {
    for digests in digests.chunks_mut(64 * LANES) {
        let mut blocks = [[0; 64]; LANES];
        for (block, message) in blocks.iter_mut().zip(&mut messages) {
            block[..message.len()].copy_from_slice(message);
            block[message.len()] = 0x80;
            block[62..].copy_from_slice(&(message.len() as u16 * 8).to_be_bytes());
        }
        hash(&mut blocks);
        digests.copy_from_slice(&blocks.as_flattened()[..digests.len()]);
    }
}

fn fastest() -> Option<Hash> {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512bw")]
        fn with_avx512(blocks: &mut Blocks) {
            hash(blocks);
        }
        #[target_feature(enable = "avx2")]
        fn with_avx2(blocks: &mut Blocks) {
            hash(blocks);
        }
        // SAFETY: each is called only where the processor has its features.
        if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw") {
            return Some(|blocks| unsafe { with_avx512(blocks) });
        } else if is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("sha") {
            return Some(|blocks| unsafe { with_avx2(blocks) });
        }
    }
    None
}

/// The first 32 bits of the fraction of the square or cube root of each of the first primes, as FIPS 180-4 has them.
const fn root_fractions<const N: usize>(power: u32) -> [u32; N] {
    let (mut fractions, mut found, mut number) = ([0; N], 0, 2_u128);
    while found < N {
        let mut divisor = 2;
        while !number.is_multiple_of(divisor) {
            divisor += 1;
        }
        if divisor == number {
            let (mut root, mut bit) = (0_u128, 1 << 36);
            while bit > 0 {
                if (root | bit).pow(power) <= number << (32 * power) {
                    root |= bit;
                }
                bit >>= 1;
            }
            fractions[found] = root as u32;
            found += 1;
        }
        number += 1;
    }
    fractions
}

const INITIAL: [u32; 8] = root_fractions(2);
const ROUNDS: [u32; 64] = root_fractions(3);

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "other processors have their own instructions"))]
#[allow(clippy::needless_range_loop, reason = "a loop over the lanes is what becomes one vector instruction")]
fn hash(blocks: &mut Blocks) {
    let mut schedule: [Words; 16] = [[0; LANES]; 16];
    for (index, words) in schedule.iter_mut().enumerate() {
        for lane in 0..LANES {
            words[lane] = u32::from_ne_bytes(blocks[lane].as_chunks().0[index]);
        }
    }
    schedule.as_flattened_mut().iter_mut().for_each(|word| *word = u32::from_be(*word));
    let mut state: [Words; 8] = INITIAL.map(|word| [word; LANES]);
    for (round, constant) in ROUNDS.iter().enumerate() {
        let (mut words, [a, b, c, mut d, e, f, g, mut h]) = (schedule[round % 16], state);
        for lane in 0..LANES {
            let (a, b, c, e) = (a[lane], b[lane], c[lane], e[lane]);
            let mixed = (e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25))
                .wrapping_add((e & f[lane]) ^ (!e & g[lane]))
                .wrapping_add(h[lane].wrapping_add(*constant).wrapping_add(words[lane]));
            d[lane] = d[lane].wrapping_add(mixed);
            h[lane] = (a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22))
                .wrapping_add((a & b) ^ (a & c) ^ (b & c))
                .wrapping_add(mixed);
        }
        state = [h, a, b, c, d, e, f, g];
        if round < 48 {
            let (early, middle, late) =
                (schedule[(round + 1) % 16], schedule[(round + 9) % 16], schedule[(round + 14) % 16]);
            for lane in 0..LANES {
                let (early, late) = (early[lane], late[lane]);
                words[lane] = (early.rotate_right(7) ^ early.rotate_right(18) ^ (early >> 3))
                    .wrapping_add(late.rotate_right(17) ^ late.rotate_right(19) ^ (late >> 10))
                    .wrapping_add(words[lane].wrapping_add(middle[lane]));
            }
            schedule[round % 16] = words;
        }
    }
    let mut digests = [[[0; 4]; 8]; LANES];
    for (index, words) in state.iter().enumerate() {
        for lane in 0..LANES {
            digests[lane][index] = words[lane].wrapping_add(INITIAL[index]).to_be_bytes();
        }
    }
    hexadecimal(digests.as_flattened().as_flattened(), blocks.as_flattened_mut());
}

#[inline(always)]
pub fn hexadecimal(bytes: &[u8], digits: &mut [u8]) {
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    for (byte, pair) in bytes.iter().zip(digits.as_chunks_mut().0) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn every_length_and_count_gives_the_digest_of_one_at_a_time() {
        let message = |seed: u8| (0..seed % 56).map(|index| index.wrapping_mul(37) ^ seed).collect();
        let messages: Vec<Vec<u8>> = (0..120).map(message).collect();
        for way in [hash as Hash].into_iter().chain(fastest()) {
            for count in [0, 1, 16, 17, 120] {
                let mut digests = vec![0; 64 * count];
                in_lanes(way, messages[..count].iter().map(Vec::as_slice), &mut digests);
                let expected: String = messages[..count].iter().map(|text| hex::encode(Sha256::digest(text))).collect();
                assert_eq!(String::from_utf8(digests).unwrap(), expected);
            }
        }
        assert_eq!(of_short([[0; LONGEST + 1].as_slice()].into_iter(), &mut [0; 64]), None);
    }
}
