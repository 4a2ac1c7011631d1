//! A *tree* is a sorted map from keys to values, both of any length, stored in LMDB.
//!
//! A collection has a tree of its `_id` keys, a tree for each index and, if it has no schema, a tree
//! of its documents. Writing one scattered key into a B-tree copies a page. A tree avoids that cost:
//!
//! - Entries are packed into *blocks* ([`block`]), each of which is one LMDB value.
//! - A *run* is a sequence of blocks whose ranges cover all keys. A tree has a few runs, which its
//!   *manifest* lists from the newest to the oldest ([`manifest`]). The oldest is the *base*.
//! - A transaction's changes wait in memory until it ends. If they lie close together, they are
//!   written into the base. Otherwise they go into the newest run, or make a new one.
//! - A read merges the runs ([`cursor`]). The newest entry for a key counts. An entry with no value
//!   is a *tombstone*, and hides the older ones.
//! - A *merge* moves the entries of some adjacent runs into the oldest of them, a range of keys at a
//!   time ([`merge`]). Each write does an amount of merging in proportion to its size, so merges
//!   never fall behind. An idle writer finishes them, and begins *optional* ones, which may lag
//!   if the writes resume.
//!
//! Every key must be below [`END`].

mod block;
mod cursor;
mod directory;
mod entries;
mod manifest;
mod mending;
mod merge;
mod packer;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use block::{Block, Place, Summary};
pub use cursor::Cursor;
use directory::Directory;
use manifest::Manifest;
pub use manifest::{Layering, is_settled};
pub use mending::entries_of;

use crate::error::{Damage, Error, Result};
use crate::meter::Meter;
use crate::store::{Store, Table};
use crate::trail::Trail;

pub const END: &[u8] = &[0xFF];
/// LMDB gives a larger value pages of its own.
const LEAST_PAGED_BYTES: usize = 2048;

/// Says how one kind of tree is stored.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub table: Table,
    pub block_bytes: usize,
    pub layering: Layering,
    /// This adds a value's terms to the summary of a compressed block.
    pub summarize: Option<fn(&[u8], &mut Summary)>,
}

impl Style {
    /// Returns the most bytes that a block of several entries may take. Where keys share a long
    /// prefix, the ends of the range are long too, so blocks are larger there.
    fn limit(&self, low: &[u8]) -> usize {
        self.block_bytes.max(6 * low.len())
    }
}

pub struct Tree {
    style: Style,
    directory: Directory,
    manifest: Manifest,
    is_changed: bool,
    pending: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// This holds the block that was read last from each run.
    recent: Mutex<Vec<(u32, Arc<Block>)>>,
    trails: Mutex<BTreeMap<u32, Trail>>,
}

impl Tree {
    /// Returns an empty tree, which is stored by the next flush. `number` tells it from the
    /// collection's other trees in the same table.
    pub fn new(style: Style, collection: u32, number: u8) -> Self {
        Self {
            style,
            directory: Directory::new(style.table, collection, number),
            manifest: Manifest::default(),
            is_changed: true,
            pending: BTreeMap::new(),
            recent: Mutex::default(),
            trails: Mutex::default(),
        }
    }

    /// Opens a stored tree. Even an empty one has a manifest, so a missing manifest is damage.
    pub fn open(store: &impl Store, style: Style, collection: u32, number: u8) -> Result<Self> {
        let empty = Self::new(style, collection, number);
        let key = empty.directory.manifest_key();
        let manifest = store.get(Table::Totals, &key)?.and_then(|it| Manifest::decode(&key, &it));
        Ok(Self { manifest: manifest.ok_or_else(|| empty.damage())?, is_changed: false, ..empty })
    }

    pub fn get(&self, store: &impl Store, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if let Some(value) = self.pending.get(key) {
            return Ok(value.clone());
        }
        let place = self.find(store, &self.manifest.runs, key)?;
        let Some(place) = place.filter(|place| !place.is_tombstone()) else { return Ok(None) };
        Ok(Some(place.value_once().map_err(|_| self.damage())?.into_owned()))
    }

    /// Does as `get` does. `place` keeps where the key was found, so the next key needs no search.
    /// The tree must not be flushed while the place is kept.
    pub fn get_next<'p>(
        &self,
        store: &impl Store,
        place: &'p mut Option<Place>,
        key: &[u8],
    ) -> Result<Option<Cow<'p, [u8]>>> {
        if self.runs() != 1 || !self.pending.is_empty() {
            return Ok(self.get(store, key)?.map(Cow::Owned));
        }
        let is_at_key = |place: &mut Place| place.step().is_ok() && place.is_at(key);
        if !place.as_mut().is_some_and(is_at_key) {
            *place = self.find(store, &self.manifest.runs, key)?;
        }
        place.as_ref().map(|place| place.value_once().map_err(|_| self.damage())).transpose()
    }

    /// Returns the last entry below a bound, if one block shows which that is. Otherwise the caller
    /// needs a cursor, which costs more.
    #[inline]
    pub fn last_in_block(&self, store: &impl Store, bound: &[u8]) -> Result<Option<Place>> {
        let ([base], true) = (&self.manifest.runs[..], self.pending.is_empty()) else {
            return Ok(None);
        };
        let block = self.block_below(store, base.id, bound)?;
        let (place, is_below) = Place::last_below(block, bound).map_err(|_| self.damage())?;
        Ok((is_below && !place.is_tombstone()).then_some(place))
    }

    pub fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.pending.insert(key, Some(value));
    }

    pub fn delete(&mut self, key: Vec<u8>) {
        self.pending.insert(key, None);
    }

    /// Counts the entries with `low <= key < high`, stopping at `limit`.
    pub fn count(
        &self,
        store: &impl Store,
        (low, high): (&[u8], &[u8]),
        limit: u64,
        meter: &mut Meter,
    ) -> Result<u64> {
        let (mut cursor, mut count) = (Cursor::new(self, store, low, high, false)?, 0);
        while count < limit && cursor.advance(self, store, meter)? {
            count += 1 + cursor.skip_block(meter)?;
        }
        Ok(count.min(limit))
    }

    /// Returns the block of the base whose range holds a key, unless the tree has changes that are
    /// not in its base.
    pub fn sole_block(&self, store: &impl Store, key: &[u8]) -> Result<Option<Arc<Block>>> {
        match &self.manifest.runs[..] {
            [base] if self.pending.is_empty() => self.block_of(store, base.id, key).map(Some),
            _ => Ok(None),
        }
    }

    /// Returns the number of bytes that the stored blocks take.
    pub fn bytes(&self) -> u64 {
        self.manifest.runs.iter().map(|run| run.bytes).sum()
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn runs(&self) -> usize {
        self.manifest.runs.len()
    }

    /// Returns some bits that the manifest keeps for the tree's owner.
    pub fn flags(&self) -> u32 {
        self.manifest.flags
    }

    pub fn add_flags(&mut self, flags: u32) {
        self.is_changed |= flags & !self.manifest.flags != 0;
        self.manifest.flags |= flags;
    }

    pub fn damage(&self) -> Error {
        Damage::Tree(self.style.table, self.directory.number()).into()
    }

    /// Returns the newest entry for a key in some runs, which may be a tombstone.
    fn find(
        &self,
        store: &impl Store,
        runs: &[manifest::Run],
        key: &[u8],
    ) -> Result<Option<Place>> {
        for run in runs.iter().filter(|run| *run.floor <= *key && key < END) {
            let block = self.block_of(store, run.id, key)?;
            let place = Place::seek(block, key).map_err(|_| self.damage())?;
            if place.is_at(key) {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    /// Returns the block of a run whose range holds a key.
    fn block_of(&self, store: &impl Store, run: u32, key: &[u8]) -> Result<Arc<Block>> {
        self.block(store, run, key, &[0])
    }

    /// Returns the block of a run whose range holds the keys just below a bound.
    fn block_below(&self, store: &impl Store, run: u32, bound: &[u8]) -> Result<Arc<Block>> {
        self.block(store, run, bound, &[])
    }

    fn block(&self, store: &impl Store, run: u32, key: &[u8], tail: &[u8]) -> Result<Arc<Block>> {
        let fits = |block: &Block| match tail {
            [] => block.low() < key && key <= block.high(),
            _ => block.low() <= key && key < block.high(),
        };
        if let Some((_, block)) = self.recent().iter().find(|(id, it)| *id == run && fits(it)) {
            return Ok(block.clone());
        }
        let stored = self.directory.first_from(store, run, &[key, tail].concat())?;
        if let Some(block) = stored.as_ref().filter(|it| it.len() > LEAST_PAGED_BYTES) {
            let mut trails = self.trails.lock().unwrap_or_else(PoisonError::into_inner);
            trails.entry(run).or_default().visit(block, |it| store.read_ahead(it));
        }
        // The block states its own range, which proves that the seek landed in the right place.
        let block = stored.and_then(|it| Block::decode(&self.directory.space(run), it.to_vec()));
        let block = Arc::new(block.filter(fits).ok_or_else(|| self.damage())?);
        let mut recent = self.recent();
        recent.retain(|(id, _)| *id != run);
        recent.push((run, block.clone()));
        Ok(block)
    }

    fn recent(&self) -> MutexGuard<'_, Vec<(u32, Arc<Block>)>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests;
