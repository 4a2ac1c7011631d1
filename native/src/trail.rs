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
/// Asking about every window would slow a scan of data that is in memory by a tenth. So each window
/// that is found there, in a row, lets more blocks pass unasked, up to this many. The first earns
/// none, since an earlier read-ahead may have brought it.
const TRUSTED_BLOCKS: usize = 255;

#[derive(Clone, Copy, Default)]
pub struct Trail {
    last: usize,
    /// This is how far the blocks have been adjacent, and where the last read-ahead ended.
    length: usize,
    asked_until: usize,
    /// This many blocks are still to pass unasked, and this many will after the next window in memory.
    trusted: usize,
    earned: usize,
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
            (self.trusted, self.earned) = match was_missing {
                true => (0, 0),
                false => (self.earned, (2 * self.earned + 1).min(TRUSTED_BLOCKS)),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Visits pages by their numbers, and returns the offsets that are asked for. A page that has
    /// been asked for is in memory from then on.
    fn asked(pages: impl Iterator<Item = usize>, is_cold: bool) -> Vec<Range<usize>> {
        let (mut trail, file) = (Trail::default(), vec![0; 2000 * PAGE_BYTES]);
        let mut asked: Vec<Range<usize>> = vec![];
        let start = file.as_ptr().addr();
        for page in pages {
            trail.visit(&file[page * PAGE_BYTES..][..4000], |range| {
                let is_new = asked.iter().all(|it| it.end < range.end - start);
                asked.push(range.start - start..range.end - start);
                is_cold && is_new
            });
        }
        asked
    }

    #[test]
    fn only_near_blocks_that_are_not_in_memory_are_read_ahead() {
        let cold = asked((1000..2000).filter(|page| page % 20 < 15), true);
        assert!(cold.len() < 30 && cold[0].start < 1005 * PAGE_BYTES);
        assert!(cold.windows(2).all(|pair| pair[0].end == pair[1].start));
        assert!(asked(1000..2000, false).len() <= 12);
        assert_eq!(asked((1..99).map(|page| page * 37 % 99 * 16), true), []);
    }

    #[test]
    fn a_step_back_into_what_was_read_does_not_end_the_read_ahead() {
        let asked = asked((1000..1100).chain(1050..1054).chain(1100..1600), true);
        let is_asked = |page: usize| asked.iter().any(|it| it.contains(&(page * PAGE_BYTES)));
        let unasked = (1100..1600).filter(|&page| !is_asked(page)).count();
        assert!(unasked < 20, "{unasked} pages");
    }
}
