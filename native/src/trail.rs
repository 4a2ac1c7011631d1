//! This module notices when blocks are read in the order in which they lie in the file.
//!
//! The operating system's own read-ahead is off, since most reads are scattered. Without this, a merge
//! or a scan of data that is not in memory would wait for each of its pages in turn.

use std::ops::Range;

/// A block counts as the next one if it starts at most this many times its length after the last. An
/// import leaves each batch's keys between its rows.
const NEAR_LENGTHS: usize = 8;
const PAGE_BYTES: usize = 4096;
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
    /// Notes where a block lies, and calls `read_ahead` if some addresses are now worth it. That
    /// returns whether any of them was missing from memory.
    pub fn visit(&mut self, block: &[u8], read_ahead: impl FnOnce(Range<usize>) -> bool) {
        if self.trusted > 0 {
            self.trusted -= 1;
            return;
        }
        let address = block.as_ptr().addr();
        let step = address.wrapping_sub(std::mem::replace(&mut self.last, address));
        if step > NEAR_LENGTHS * block.len().next_multiple_of(PAGE_BYTES) {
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

    /// Visits pages by their numbers, and returns the offsets that are asked for.
    fn asked(pages: impl Iterator<Item = usize>, is_missing: bool) -> Vec<Range<usize>> {
        let (mut trail, mut asked, file) = (Trail::default(), vec![], vec![0; 2000 * PAGE_BYTES]);
        let start = file.as_ptr().addr();
        for page in pages {
            trail.visit(&file[page * PAGE_BYTES..][..4000], |range| {
                asked.push(range.start - start..range.end - start);
                is_missing
            });
        }
        asked
    }

    #[test]
    fn only_near_blocks_that_are_not_in_memory_are_read_ahead() {
        let cold = asked((1000..2000).filter(|page| page % 20 < 15), true);
        assert!(cold.len() < 30 && cold[0].start < 1005 * PAGE_BYTES);
        assert!(cold.windows(2).all(|pair| pair[0].end == pair[1].start));
        assert_eq!(asked(1000..2000, false).len(), 4);
        assert_eq!(asked((1..99).map(|page| page * 37 % 99 * 16), true), []);
    }
}
