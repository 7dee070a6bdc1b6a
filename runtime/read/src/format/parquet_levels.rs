//! How many members the longest list or map of a Parquet column has, found without decoding any of them.
//!
//! Each member has a repetition level, which is 0 where a row starts. Levels are stored as runs of one value, and as
//! groups of eight packed values.

use parquet::basic::Encoding;
use parquet::column::page::Page;

#[derive(Default)]
pub struct Rows {
    /// The members of the row that the last page ended in.
    current: usize,
    pub longest: usize,
}

impl Rows {
    /// `None` if the page's levels cannot be read, which decoding it will then report.
    pub fn add(&mut self, page: &Page, highest_level: i16) -> Option<()> {
        let mut levels = match page {
            Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => buf.get(size_of::<u32>()..)?,
            Page::DataPageV2 { buf, .. } => &buf[..],
            _ => return None,
        };
        let (bits, mut left) = (highest_level.checked_ilog2()? as usize + 1, page.num_values() as usize);
        while left > 0 {
            let header = varint(&mut levels)?;
            let count = if header % 2 == 0 { header / 2 } else { header / 2 * 8 }.min(left);
            if header % 2 == 0 {
                self.add_run(levels.split_off(..bits.div_ceil(8))?.iter().all(|byte| *byte == 0), count);
            } else {
                let packed = levels.split_off(..(count * bits).div_ceil(8))?;
                for first in (0..count * bits).step_by(bits) {
                    self.add_run((first..first + bits).all(|bit| packed[bit / 8] >> (bit % 8) & 1 == 0), 1);
                }
            }
            left -= count;
        }
        Some(())
    }

    fn add_run(&mut self, each_starts_a_row: bool, count: usize) {
        self.current = if each_starts_a_row { 1 } else { self.current + count };
        self.longest = self.longest.max(self.current);
    }
}

/// Takes a number of up to 35 bits, seven to a byte and the lowest first.
pub fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let last = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    Some(bytes.split_off(..=last)?.iter().rev().fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)))
}
