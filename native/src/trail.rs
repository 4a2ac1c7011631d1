//! This module notices when blocks are read in the order in which they lie in the file.
//!
//! The operating system's own read-ahead is off, since most reads are scattered. Without this, a merge
//! or a scan of data that is not in memory would wait for each of its pages in turn.

use std::ops::Range;

/// A block counts as the next one if it starts at most this far after the last.
const NEAR_BYTES: usize = 32 << 10;
const WINDOW_BYTES: Range<usize> = 32 << 10..512 << 10;

#[derive(Default)]
pub struct Trail {
    last: usize,
    /// This is how far the blocks have been adjacent, and where the last read-ahead ended.
    length: usize,
    asked_until: usize,
}

impl Trail {
    /// Notes the address of a block, and returns the addresses that are now worth reading ahead.
    pub fn visit(&mut self, address: usize) -> Option<Range<usize>> {
        let step = address.wrapping_sub(std::mem::replace(&mut self.last, address));
        if step > NEAR_BYTES {
            (self.length, self.asked_until) = (0, 0);
            return None;
        }
        self.length += step;
        let window = (4 * self.length).min(WINDOW_BYTES.end);
        if window < WINDOW_BYTES.start || self.asked_until > address + window / 2 {
            return None;
        }
        let start = self.asked_until.max(address);
        self.asked_until = address + window;
        Some(start..self.asked_until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_adjacent_blocks_are_read_ahead() {
        let mut trail = Trail::default();
        let asked: Vec<_> = (1000..2000).filter_map(|page| trail.visit(page << 12)).collect();
        assert!(asked.len() < 30 && asked[0].start < 1005 << 12);
        assert!(asked.windows(2).all(|pair| pair[0].end == pair[1].start));
        assert!((1..99).all(|page| trail.visit((page * 37 % 99) << 16).is_none()));
    }
}
