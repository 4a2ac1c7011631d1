//! This module changes what a tree has stored: it writes pending changes, and merges runs.

use std::sync::Arc;

use super::block::Values;
use super::entries::{Entries, compare};
use super::manifest::Run;
use super::packer::Packer;
use super::{Block, Cursor, END, Layering, Place, Tree};
use crate::error::Result;
use crate::meter::Meter;
use crate::store::{Store, Table};

/// Each step of a merge rewrites the blocks at its ends, so writes save up for this many bytes of work.
const LEAST_STEP_BYTES: u64 = 128 << 10;
const MOST_STEP_BYTES: u64 = 32 << 20;
/// Changes go straight into the base if they fall in this many blocks, plus those that they fill.
const CLOSE_BLOCKS: usize = 3;
/// Merging a run that is a smaller share of its target rewrites a block for nearly every entry.
const WORTHWHILE_SHARE: f64 = 1.0 / 32.0;

impl Tree {
    /// Stores the pending changes, and does their share of the merging.
    pub fn flush(&mut self, store: &mut impl Store) -> Result<()> {
        if !self.pending.is_empty() {
            let pending = std::mem::take(&mut self.pending);
            let changes = pending.iter().map(|(key, value)| (&key[..], value.as_deref())).collect();
            drop(pending);
            let run = self.run_for(store, &changes)?;
            self.rewrite(store, run, &changes, u64::MAX)?;
            if self.runs() > 1 {
                self.manifest.plan(self.style.layering);
                self.manifest.credit += changes.bytes() as u64 * self.style.layering.pace();
            }
            if self.manifest.credit >= LEAST_STEP_BYTES {
                let work = self.manifest.credit.min(MOST_STEP_BYTES);
                self.manifest.credit -= work;
                for target in self.manifest.targets() {
                    self.merge(store, target, self.manifest.owed(target, work))?;
                }
            }
        }
        if std::mem::take(&mut self.is_changed) {
            let key = self.directory.manifest_key();
            store.put(Table::Totals, &key, &self.manifest.encode(&key))?;
        }
        Ok(())
    }

    /// Does about `work` bytes of merging, and returns whether there was any to do. Runs are merged
    /// into an older one if that has at most `small` bytes, or if they have a fair share of its bytes.
    pub fn settle(&mut self, store: &mut impl Store, small: u64, work: u64) -> Result<bool> {
        self.flush(store)?;
        if self.manifest.targets().is_empty() {
            let sizes: Vec<_> = self.manifest.runs.iter().map(|run| run.bytes).collect();
            let share = |target: usize| if sizes[target] <= small { 0.0 } else { WORTHWHILE_SHARE };
            self.manifest.begin_merges(0, self.style.layering == Layering::Tiered, share);
        }
        let Some(&target) = self.manifest.targets().first() else { return Ok(false) };
        self.merge(store, target, work)?;
        self.flush(store).map(|()| true)
    }

    /// Returns the place in the manifest of the run that takes some changes, which may be a new one.
    fn run_for(&mut self, store: &mut impl Store, changes: &Entries) -> Result<usize> {
        if let Some((base, newer)) = self.manifest.runs.split_last() {
            if self.style.layering == Layering::InPlace
                || self.suit_base(store, base, newer, changes)?
            {
                return Ok(newer.len());
            }
            if self.manifest.is_gathering() {
                return Ok(0);
            }
        }
        let (manifest, none) = (&mut self.manifest, Entries::default());
        let id = manifest.next_space;
        manifest.next_space += 1;
        let empty =
            Block::encode(&self.directory.space(id), (&[], END), &none, 0..0, Values::Plain);
        self.directory.put(store, (id, END), &empty, &mut manifest.next_space)?;
        manifest.runs.insert(0, Run { id, bytes: empty.len() as u64, ..Run::default() });
        Ok(0)
    }

    /// Returns whether some changes lie close together in the base, with no newer entry over them.
    fn suit_base(
        &self,
        store: &impl Store,
        base: &Run,
        newer: &[Run],
        changes: &Entries,
    ) -> Result<bool> {
        let (mut next, mut blocks) = (0, 0);
        while next < changes.len() {
            let passed = changes.values(0..next).len() + next * changes.key(next).len();
            blocks += 1;
            if blocks > CLOSE_BLOCKS + 2 * passed / self.style.block_bytes {
                return Ok(false);
            }
            next = changes.index_of(self.block_of(store, base.id, changes.key(next))?.high());
        }
        for (key, _) in changes.range(0..if newer.is_empty() { 0 } else { changes.len() }) {
            if self.find(store, newer, key)?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Moves the lowest entries of a merge's sources into its target, reading about `work` bytes.
    fn merge(&mut self, store: &mut impl Store, target: u32, work: u64) -> Result<()> {
        let runs = &self.manifest.runs;
        let Some(target) = runs.iter().position(|run| run.id == target) else { return Ok(()) };
        let first = runs[..target].iter().rposition(|run| !run.is_source).map_or(0, |at| at + 1);
        let sources = &runs[first..target];
        let source_bytes = sources.iter().map(|run| run.bytes).sum::<u64>() as f64;
        let wanted = work as f64 * source_bytes / (source_bytes + runs[target].bytes as f64);
        let wanted = wanted.max(work as f64 / 64.0) as usize;

        let mut cursor = Cursor::over(self, store, sources, (&[], END), false)?;
        let (mut moved, mut floor, mut meter) = (Entries::default(), END.to_vec(), Meter::free());
        while cursor.advance_to_any(self, store, &mut meter)? {
            if moved.bytes() > wanted {
                floor = cursor.key().to_vec();
                break;
            }
            let value = (!cursor.is_tombstone()).then(|| cursor.value()).transpose();
            moved.push(cursor.key(), value.map_err(|_| self.damage())?);
        }
        let done = self.rewrite(store, target, &moved, 2 * work)?;
        if done < moved.len() {
            floor = moved.key(done).to_vec();
        }
        for run in first..target {
            while self.manifest.runs[run].floor < floor {
                let Run { id, floor: from, .. } = &self.manifest.runs[run];
                let block = self.block_of(store, *id, from)?;
                if *block.high() <= *floor {
                    self.remove(store, run, &block)?;
                }
                self.manifest.runs[run].floor = block.high().min(&floor).to_vec();
            }
        }
        self.manifest.runs[target].is_optional &= floor != END;
        self.manifest.runs.retain(|run| run.floor != END);
        Ok(())
    }

    /// Applies sorted changes to a run, and returns how many it applied. It stops early once it has
    /// rewritten `work` bytes.
    fn rewrite(
        &mut self,
        store: &mut impl Store,
        run: usize,
        changes: &Entries,
        work: u64,
    ) -> Result<usize> {
        let (id, is_base) = (self.manifest.runs[run].id, run + 1 == self.runs());
        let (mut next, mut spent) = (0, 0);
        self.is_changed = true;
        while next < changes.len() && spent <= work {
            let mut block = self.block_of(store, id, changes.key(next))?;
            let mut packer = Packer::new(run, &block);
            let (mut has_shrunk, mut appended) = (false, true);
            // Adjacent blocks go through one packer, which leaves them full.
            loop {
                spent += block.size() as u64;
                self.discount(run, &block);
                let end = changes.index_of(block.high());
                let mut old = Place::at(block.clone(), 0).map_err(|_| self.damage())?;
                for (key, value) in changes.range(next..end) {
                    self.carry(&mut old, key, &mut packer)?;
                    appended &= !old.is_entry();
                    if old.is_at(key) {
                        old.step().map_err(|_| self.damage())?;
                    }
                    match value.is_none() && is_base {
                        true => has_shrunk = true,
                        false => packer.push(key, value),
                    }
                    packer.spill(self, store)?;
                }
                self.carry(&mut old, END, &mut packer)?;
                next = end;
                if next == changes.len() || spent > work {
                    break;
                }
                let following = self.block_of(store, id, changes.key(next))?;
                if following.low() != block.high() {
                    break;
                }
                self.directory.delete(store, id, block.high())?;
                block = following;
            }
            // The last new block has this one's key, and so replaces it. But a large block is deleted first,
            // because LMDB can give the new value all the pages of the old one, however few it needs.
            if block.size() > self.style.block_bytes {
                self.directory.delete(store, id, block.high())?;
            }
            let last_size = packer.finish(self, store, block.high(), appended)?;
            if has_shrunk && 2 * last_size < self.limit_around(&block) {
                self.join_small(store, run, block.high())?;
            }
        }
        Ok(next)
    }

    /// Joins the small block that ends at `high` with those of its neighbours that have room.
    fn join_small(&mut self, store: &mut impl Store, run: usize, high: &[u8]) -> Result<()> {
        let id = self.manifest.runs[run].id;
        let small = self.block_below(store, id, high)?;
        let before = (!small.low().is_empty()).then(|| self.block_below(store, id, small.low()));
        let after = (high != END).then(|| self.block_of(store, id, high));
        let has_room = |block: &Arc<Block>| {
            block.size() + small.size() <= self.limit_around(block)
                || block.count() + small.count() == 0
        };
        let (before, after) =
            (before.transpose()?.filter(has_room), after.transpose()?.filter(has_room));
        let blocks: Vec<_> = [before, Some(small), after].into_iter().flatten().collect();
        let [first, .., last] = &blocks[..] else { return Ok(()) };
        let mut packer = Packer::new(run, first);
        for block in &blocks {
            self.remove(store, run, block)?;
            self.carry(&mut Place::at(block.clone(), 0)?, END, &mut packer)?;
        }
        packer.finish(self, store, last.high(), false).map(drop)
    }

    /// Returns the greater of the limits on a block's size at the two ends of its range.
    fn limit_around(&self, block: &Block) -> usize {
        self.style.limit(block.low()).max(self.style.limit(block.high()))
    }

    /// Copies a block's entries to a packer, from a place up to a key.
    fn carry(&self, old: &mut Place, bound: &[u8], packer: &mut Packer) -> Result<()> {
        let mut copy = || -> Result<()> {
            while old.is_entry() && compare(old.key(), bound).1.is_lt() {
                packer.push(old.key(), (!old.is_tombstone()).then(|| old.value()).transpose()?);
                old.step()?;
            }
            Ok(())
        };
        copy().map_err(|_| self.damage())
    }

    fn remove(&mut self, store: &mut impl Store, run: usize, block: &Block) -> Result<()> {
        self.discount(run, block);
        self.directory.delete(store, self.manifest.runs[run].id, block.high())
    }

    /// Subtracts a block from its run's size, and forgets the run's cached block. The caller must then
    /// delete or replace the stored one.
    fn discount(&mut self, run: usize, block: &Block) {
        let run = &mut self.manifest.runs[run];
        run.bytes = run.bytes.saturating_sub(block.size() as u64);
        let id = run.id;
        self.recent().retain(|(run, _)| *run != id);
    }
}
