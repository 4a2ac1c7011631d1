//! A packer cuts a stream of sorted entries into blocks, and stores them in a run.

use std::ops::Range;

use super::block::{STRIDE, SUMMARY_BYTES, Values};
use super::entries::{Entries, shared_bytes};
use super::{Block, END, Tree};
use crate::error::Result;
use crate::lz4;
use crate::store::Store;

/// A new block is filled this far, so that its entries can grow a little without splitting it.
const FILL: f64 = 0.98;
/// A read expands a whole block, so a block of many entries holds at most this many bytes of values.
const MAX_EXPANDED_BYTES: usize = 24 << 10;
/// Compression is used if it gives at most this share of the bytes.
const WORTHWHILE: f64 = 0.875;
/// Until it is measured, compression is assumed to give this share. After values have failed to
/// compress, it is tried again every so many blocks.
const HOPED_RATIO: f64 = 0.5;
const RETRY_BLOCKS: usize = 32;
const HEADER_BYTES: usize = 16;
const BUFFER_BYTES: usize = 256 << 10;

pub struct Packer {
    /// This is the run's place in the manifest.
    run: usize,
    low: Vec<u8>,
    entries: Entries,
    /// The entries before this index have been stored.
    start: usize,
    /// Until this is true, the last entry is kept back, since the key after it is unknown.
    is_finishing: bool,
    ratio: f64,
    blocks: usize,
}

impl Packer {
    /// Starts at the `low` of a block that is being replaced.
    pub fn new(run: usize, first: &Block) -> Self {
        let (low, ratio) = (first.low().to_vec(), first.ratio().unwrap_or(HOPED_RATIO));
        Self {
            run,
            low,
            entries: Entries::default(),
            start: 0,
            is_finishing: false,
            ratio,
            blocks: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.entries.push(key, value);
    }

    /// Stores full blocks if many entries are waiting.
    #[inline]
    pub fn spill(&mut self, tree: &mut Tree, store: &mut impl Store) -> Result<()> {
        if self.entries.bytes() > BUFFER_BYTES && self.entries.len() > 2 {
            loop {
                let room = FILL * self.limit(tree) as f64;
                // Up to two blocks of entries are kept back. If far more are left, no estimate is needed.
                let rest = self.start..self.entries.len() - 2;
                let is_far = rest.len() > room as usize
                    || (rest.len() > 2 && self.entries.values(rest).len() > MAX_EXPANDED_BYTES);
                if !is_far && self.fitting(tree, 2.0 * room).end + 1 >= self.entries.len() {
                    break;
                }
                self.store_block(tree, store, room, END)?;
            }
            self.entries.drop_before(self.start);
            self.start = 0;
        }
        Ok(())
    }

    /// Stores the rest of the entries, and returns the size of the last block, which ends at `high`.
    /// Blocks are split evenly, unless the changes were appended.
    pub fn finish(
        mut self,
        tree: &mut Tree,
        store: &mut impl Store,
        high: &[u8],
        appended: bool,
    ) -> Result<usize> {
        self.is_finishing = true;
        loop {
            let limit = self.limit(tree) as f64;
            let takes_all = |room| self.fitting(tree, room).end == self.entries.len();
            let room = match takes_all(1.4 * limit) {
                true if takes_all(1.1 * limit) => 1.1 * limit,
                true if !appended => 0.65 * limit,
                _ => FILL * limit,
            };
            let size = self.store_block(tree, store, room, high)?;
            if self.low == high {
                return Ok(size);
            }
        }
    }

    /// Stores a block of about `room` bytes. If it takes all the entries, it ends at `last_high`.
    fn store_block(
        &mut self,
        tree: &mut Tree,
        store: &mut impl Store,
        room: f64,
        last_high: &[u8],
    ) -> Result<usize> {
        let limit = self.limit(tree);
        let (mut chosen, mut may_grow) = (self.fitting(tree, room), true);
        let (high, block) = loop {
            let (high, assumed) = (self.high_after(tree, chosen.clone(), last_high), self.ratio);
            let block = self.encode(tree, chosen.clone(), &high);
            if block.len() <= limit && self.ratio == assumed {
                break (high, block);
            }
            // Encoding has measured the ratio, so this estimate is better than the first.
            let better = self.fitting(tree, room.min(FILL * limit as f64));
            if block.len() > limit && chosen.len() > 1 {
                chosen.end = better.end.min(chosen.end - 1);
            } else if may_grow && better.len() > chosen.len() + chosen.len() / 8 {
                chosen = better;
            } else {
                break (high, block);
            }
            may_grow = false;
        };
        let (manifest, directory) = (&mut tree.manifest, tree.directory);
        let run = &mut manifest.runs[self.run];
        directory.put(store, (run.id, &high), &block, &mut manifest.next_space)?;
        run.bytes += block.len() as u64;
        (self.low, self.start, self.blocks) = (high, chosen.end, self.blocks + 1);
        if self.blocks.is_multiple_of(RETRY_BLOCKS) && self.ratio > WORTHWHILE {
            self.ratio = HOPED_RATIO;
        }
        Ok(block.len())
    }

    /// Returns the shortest key that parts the chosen entries from the rest.
    fn high_after(&self, tree: &Tree, chosen: Range<usize>, last_high: &[u8]) -> Vec<u8> {
        if chosen.end < self.entries.len() {
            let (last, next) = (self.entries.key(chosen.end - 1), self.entries.key(chosen.end));
            return next[..=shared_bytes(last, next)].to_vec();
        }
        // A large value is closed off, so that the next append need not rewrite it.
        let is_large = self.entries.values(chosen.clone()).len() > self.limit(tree);
        match is_large && chosen.len() == 1 && last_high == END {
            true => [self.entries.key(chosen.start), &[0]].concat(),
            false => last_high.to_vec(),
        }
    }

    fn encode(&mut self, tree: &Tree, chosen: Range<usize>, high: &[u8]) -> Vec<u8> {
        let (space, range) =
            (tree.directory.space(tree.manifest.runs[self.run].id), (&*self.low, high));
        let (values, limit) = (self.entries.values(chosen.clone()), self.limit(tree));
        let encode = |form| Block::encode(&space, range, &self.entries, chosen.clone(), form);
        if values.len() <= limit {
            let plain = encode(Values::Plain);
            if plain.len() <= limit {
                return plain;
            }
        }
        if let Some(bytes) = self.may_compress(tree).then(|| lz4::compress(values)).flatten() {
            let ratio = bytes.len() as f64 / values.len().max(1) as f64;
            if ratio <= WORTHWHILE && !values.is_empty() {
                self.ratio = ratio;
                let form = Values::Compressed { bytes: &bytes, summarize: tree.style.summarize };
                return Block::encode(&space, range, &self.entries, chosen, form);
            }
        }
        self.ratio = 1.0;
        Block::encode(&space, range, &self.entries, chosen, Values::Plain)
    }

    fn limit(&self, tree: &Tree) -> usize {
        tree.style.limit(&self.low)
    }

    /// Only the base is compressed, since the other runs will soon be rewritten. Small values, such
    /// as those of most indexes, would gain too little.
    fn may_compress(&self, tree: &Tree) -> bool {
        let all = self.entries.len();
        self.run + 1 == tree.manifest.runs.len() && self.entries.values(0..all).len() > 24 * all
    }

    /// Estimates which of the next entries fit in a block of `room` bytes. It takes at least one.
    fn fitting(&self, tree: &Tree, room: f64) -> Range<usize> {
        let (entries, end) = (&self.entries, self.entries.len() - usize::from(!self.is_finishing));
        let ratio = if self.may_compress(tree) { self.ratio } else { 1.0 };
        let has_summary = ratio < 1.0 && tree.style.summarize.is_some();
        let mut keys = HEADER_BYTES + 2 * self.low.len() + usize::from(has_summary) * SUMMARY_BYTES;
        let mut values = 0;
        for at in self.start..end {
            let (key, value) = (entries.key(at), entries.value(at).unwrap_or_default().len());
            keys += 3 + usize::from(value > 126) + key.len();
            match (at - self.start) % STRIDE {
                0 => keys += 8,
                _ => keys -= shared_bytes(entries.key(at - 1), key),
            }
            values += value;
            if keys as f64 + ratio * values as f64 > room || values > MAX_EXPANDED_BYTES {
                return self.start..at.max(self.start + 1);
            }
        }
        self.start..end
    }
}
