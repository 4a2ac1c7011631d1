//! This module notices when blocks are read in the order in which they lie in the file.
//!
//! The operating system's own read-ahead is off, since most reads are scattered. Without this, a merge
//! or a scan of data that is not in memory would wait for each of its pages in turn.

use std::ops::Range;

/// A block counts as the next one if it starts at most this far after the last.
const NEAR_BYTES: usize = 32 << 10;
const WINDOW_BYTES: Range<usize> = 32 << 10..512 << 10;
/// Asking about every window would slow a scan of data that is in memory by a tenth. So once a window is
/// found there, this many more blocks are taken to be.
const TRUSTED_BLOCKS: usize = 256;

#[derive(Default)]
pub struct Trail {
    last: usize,
    /// This is how far the blocks have been adjacent, and where the last read-ahead ended.
    length: usize,
    asked_until: usize,
    trusted: usize,
}

impl Trail {
    /// Notes the address of a block, and calls `read_ahead` if some addresses are now worth it. That
    /// returns whether any of them was missing from memory.
    pub fn visit(&mut self, address: usize, read_ahead: impl FnOnce(Range<usize>) -> bool) {
        if self.trusted > 0 {
            self.trusted -= 1;
            return;
        }
        let step = address.wrapping_sub(std::mem::replace(&mut self.last, address));
        if step > NEAR_BYTES {
            (self.length, self.asked_until) = (0, 0);
            return;
        }
        self.length += step;
        let window = (4 * self.length).min(WINDOW_BYTES.end);
        if window >= WINDOW_BYTES.start && self.asked_until <= address + window / 2 {
            let was_missing = read_ahead(self.asked_until.max(address)..address + window);
            self.asked_until = address + window;
            self.trusted = if was_missing { 0 } else { TRUSTED_BLOCKS };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(addresses: impl Iterator<Item = usize>, is_missing: bool) -> Vec<Range<usize>> {
        let (mut trail, mut asked) = (Trail::default(), vec![]);
        for address in addresses {
            trail.visit(address, |range| {
                asked.push(range);
                is_missing
            });
        }
        asked
    }

    #[test]
    fn only_adjacent_blocks_that_are_not_in_memory_are_read_ahead() {
        let adjacent = || (1000..2000).map(|page| page << 12);
        let cold = asked(adjacent(), true);
        assert!(cold.len() < 30 && cold[0].start < 1005 << 12);
        assert!(cold.windows(2).all(|pair| pair[0].end == pair[1].start));
        assert_eq!(asked(adjacent(), false).len(), 4);
        assert_eq!(asked((1..99).map(|page| (page * 37 % 99) << 16), true), []);
    }
}
