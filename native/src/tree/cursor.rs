//! A cursor reads a range of a tree in order, by merging its runs and its pending changes.
//!
//! It owns copies of the blocks that it is in, so it may be kept between calls. The tree must not be
//! flushed meanwhile.

use std::cmp::Ordering;
use std::ops::Bound::{Excluded, Included};

use super::entries::compare;
use super::manifest::Run;
use super::{Block, END, Place, Tree};
use crate::error::Result;
use crate::meter::Meter;
use crate::store::Store;

const ENTRY_UNITS: usize = 30;
const BLOCK_UNITS: usize = 2000;

pub struct Cursor {
    low: Vec<u8>,
    high: Vec<u8>,
    reverse: bool,
    /// These are the sources that have entries left in the range, in the order of their keys and then
    /// from the newest. The first has the current entry.
    sources: Vec<Source>,
}

struct Source {
    at: At,
    age: usize,
    /// The cursor has given out this entry, or a newer source has one for the same key.
    is_spent: bool,
}

enum At {
    Pending(Vec<u8>, Option<Vec<u8>>),
    Run { id: u32, low: Vec<u8>, place: Place },
}

impl At {
    fn key(&self) -> &[u8] {
        match self {
            Self::Pending(key, _) => key,
            Self::Run { place, .. } => place.key(),
        }
    }
}

impl Cursor {
    /// Returns a cursor before the first entry with `low <= key < high`, or after the last.
    pub fn new(
        tree: &Tree,
        store: &impl Store,
        low: &[u8],
        high: &[u8],
        reverse: bool,
    ) -> Result<Self> {
        Self::over(tree, store, &tree.manifest.runs, (low, high), reverse)
    }

    pub(super) fn over(
        tree: &Tree,
        store: &impl Store,
        runs: &[Run],
        (low, high): (&[u8], &[u8]),
        reverse: bool,
    ) -> Result<Self> {
        let (high, sources) = (high.min(END), Vec::with_capacity(runs.len() + 1));
        let mut cursor = Self { low: low.to_vec(), high: high.to_vec(), reverse, sources };
        let mut starts = vec![cursor.pending(tree, None)];
        for run in runs {
            let low = low.max(&run.floor);
            if low < high {
                let place = match reverse {
                    true => Place::seek(tree.block_below(store, run.id, high)?, high),
                    false => Place::seek(tree.block_of(store, run.id, low)?, low),
                };
                let mut place = place.map_err(|_| tree.damage())?;
                let found = arrive(tree, store, run.id, &mut place, (low, high), reverse)?;
                starts.push(found.then(|| At::Run { id: run.id, low: low.to_vec(), place }));
            }
        }
        let source = |(age, at)| Source { at, age, is_spent: false };
        cursor.sources.extend(starts.into_iter().flatten().enumerate().map(source));
        (0..cursor.sources.len()).rev().for_each(|number| cursor.sink(number));
        Ok(cursor)
    }

    /// Moves to the next entry, and returns whether there is one.
    pub fn advance(&mut self, tree: &Tree, store: &impl Store, meter: &mut Meter) -> Result<bool> {
        while self.advance_to_any(tree, store, meter)? {
            if !self.is_tombstone() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves to the next entry or tombstone, and returns whether there is one.
    pub(super) fn advance_to_any(
        &mut self,
        tree: &Tree,
        store: &impl Store,
        meter: &mut Meter,
    ) -> Result<bool> {
        loop {
            let Some(first) = self.sources.first_mut() else { return Ok(false) };
            if !first.is_spent {
                first.is_spent = true;
                break;
            }
            first.is_spent = false;
            if self.step(tree, store)? {
                self.sink(0);
            } else {
                self.sources.remove(0);
            }
        }
        meter.spend(ENTRY_UNITS * self.sources.len() + self.key().len() / 8)?;
        Ok(true)
    }

    /// Returns the current key. The last `advance` must have found an entry.
    pub fn key(&self) -> &[u8] {
        self.sources[0].at.key()
    }

    pub fn value(&self) -> Result<&[u8]> {
        match &self.sources[0].at {
            At::Pending(_, value) => Ok(value.as_deref().unwrap_or_default()),
            At::Run { place, .. } => place.value(),
        }
    }

    /// Returns the block that holds the current entry, unless that is a pending change.
    pub fn block(&self) -> Option<&Block> {
        let At::Run { place, .. } = &self.sources[0].at else { return None };
        Some(place.block())
    }

    pub(super) fn is_tombstone(&self) -> bool {
        match &self.sources[0].at {
            At::Pending(_, value) => value.is_none(),
            At::Run { place, .. } => place.is_tombstone(),
        }
    }

    /// Moves forward to the last entry of the current block that is in the range and that no other
    /// source comes before. Returns how many entries it passed, without having read them.
    pub fn skip_block(&mut self, meter: &mut Meter) -> Result<u64> {
        let At::Run { place, .. } = &self.sources[0].at else { return Ok(0) };
        let block = place.block();
        // The saving is small near the end of a block, or where the runs are interleaved.
        if block.has_tombstones() || (self.sources.len() > 1 && place.index() > 0) {
            return Ok(0);
        }
        let bound = self.sources.get(1).map_or(&self.high[..], |next| next.at.key());
        let end = match block.high() <= bound {
            true => block.count(),
            false => Place::seek(block.clone(), bound)?.index(),
        };
        let passed = end.saturating_sub(place.index() + 1);
        if let (At::Run { place, .. }, 1..) = (&mut self.sources[0].at, passed) {
            place.move_to(end - 1)?;
        }
        meter.spend(BLOCK_UNITS)?;
        Ok(passed as u64)
    }

    /// Moves a source back to its place among those after it, which are in order. While one run has
    /// most of the entries, that takes one comparison.
    #[inline]
    fn sink(&mut self, mut number: usize) {
        while let [one, next, ..] = &mut self.sources[number..] {
            let (_, order) = compare(one.at.key(), next.at.key());
            match if self.reverse { order.reverse() } else { order } {
                Ordering::Less => return,
                Ordering::Equal if one.age < next.age => {
                    next.is_spent = true;
                    return;
                }
                Ordering::Equal => one.is_spent = true,
                Ordering::Greater => {}
            }
            std::mem::swap(one, next);
            number += 1;
        }
    }

    /// Moves the first source on, and returns whether it has another entry in the range.
    #[inline]
    fn step(&mut self, tree: &Tree, store: &impl Store) -> Result<bool> {
        match &mut self.sources[0].at {
            At::Run { id, low, place } => {
                if !self.reverse {
                    place.step().map_err(|_| tree.damage())?;
                }
                arrive(tree, store, *id, place, (low, &self.high), self.reverse)
            }
            At::Pending(key, _) => {
                let key = std::mem::take(key);
                let Some(at) = self.pending(tree, Some(&key)) else { return Ok(false) };
                self.sources[0].at = at;
                Ok(true)
            }
        }
    }

    /// Returns the next pending change in the range.
    fn pending(&self, tree: &Tree, after: Option<&[u8]>) -> Option<At> {
        let (mut low, mut high) = (Included(&self.low[..]), Excluded(&self.high[..]));
        if let Some(key) = after {
            *(if self.reverse { &mut high } else { &mut low }) = Excluded(key);
        }
        let mut range =
            (self.low < self.high).then(|| tree.pending.range::<[u8], _>((low, high)))?;
        let (key, value) = if self.reverse { range.next_back() } else { range.next() }?;
        Some(At::Pending(key.clone(), value.clone()))
    }
}

/// Moves to the first entry at or after a place or, in reverse, to the last one before it. Returns
/// whether there is such an entry in the range.
#[inline]
fn arrive(
    tree: &Tree,
    store: &impl Store,
    run: u32,
    place: &mut Place,
    (low, high): (&[u8], &[u8]),
    reverse: bool,
) -> Result<bool> {
    if reverse {
        while place.index() == 0 {
            if place.block().low() <= low {
                return Ok(false);
            }
            let block = tree.block_below(store, run, place.block().low())?;
            *place = Place::at(block.clone(), block.count())?;
        }
        place.move_to(place.index() - 1).map_err(|_| tree.damage())?;
        return Ok(place.key() >= low);
    }
    while !place.is_entry() {
        if place.block().high() >= high {
            return Ok(false);
        }
        let block = tree.block_of(store, run, place.block().high())?;
        *place = Place::at(block, 0).map_err(|_| tree.damage())?;
    }
    Ok(compare(place.key(), high).1.is_lt())
}
