//! This module verifies a tree's blocks, and replaces those that are damaged.

use std::sync::Arc;

use super::block::Values;
use super::directory::SPACE_END;
use super::entries::Entries;
use super::{Block, END, Place, Tree};
use crate::checksum;
use crate::error::{Damage, Result};
use crate::meter::Meter;
use crate::store::Store;

impl Tree {
    /// Verifies the blocks from a key on, until about `work` bytes of one run have been read. Returns
    /// the key to go on from, which is [`END`] at the end.
    pub fn verify(
        &self,
        store: &impl Store,
        from: &[u8],
        work: u64,
        meter: &mut Meter,
    ) -> Result<Vec<u8>> {
        let mut until = END.to_vec();
        for run in self.manifest.runs.iter().rev() {
            let (mut low, mut bytes) = (from.max(&run.floor).to_vec(), 0);
            while low < until && bytes < work {
                let block = self.block_of(store, run.id, &low)?;
                meter.spend(4 * block.size())?;
                let filed = self.directory.first_from(store, run.id, block.high())?;
                let is_filed = filed.is_some_and(|it| it.len() == block.size());
                if !is_filed || !Block::is_in_order(&block) || (bytes > 0 && block.low() != low) {
                    return Err(self.damage());
                }
                (low, bytes) = (block.high().to_vec(), bytes + block.size() as u64);
            }
            if from.is_empty() && low == END && bytes != run.bytes {
                return Err(self.damage());
            }
            until = until.min(low);
        }
        Ok(until)
    }

    /// While the tree is being rebuilt, returns the first number that it may lack the entries of.
    pub fn unfilled(&self) -> Option<u64> {
        self.manifest.unfilled
    }

    pub fn set_unfilled(&mut self, number: Option<u64>) {
        (self.manifest.unfilled, self.is_changed) = (number, true);
    }

    /// Returns the tree, unless it is being rebuilt.
    #[inline]
    pub fn whole(&self) -> Result<&Self> {
        self.unfilled().map_or(Ok(self), |_| Err(self.damage()))
    }

    /// Returns whether the base's block for a key can be read.
    pub fn has_sound_block(&self, store: &impl Store, key: &[u8]) -> bool {
        self.manifest.runs.last().is_none_or(|base| self.block_of(store, base.id, key).is_ok())
    }

    /// Replaces the damaged blocks of the base between the sound ones that hold two keys. A missing key
    /// stands for an end of the tree. If one flipped bit was all the damage, the entries are kept and
    /// the result is true. Otherwise an empty block takes their place.
    pub fn excise(
        &mut self,
        store: &mut impl Store,
        (before, after): (Option<&[u8]>, Option<&[u8]>),
    ) -> Result<bool> {
        let base = self.manifest.runs.last().ok_or_else(|| self.damage())?.id;
        let block = |key: Option<&[u8]>| key.map(|key| self.block_of(store, base, key)).transpose();
        let (before, after) = (block(before)?, block(after)?);
        let low = before.as_ref().map_or(&[][..], |block| block.high());
        let high = after.as_ref().map_or(END, |block| block.low());
        if low >= high {
            return Err(self.damage());
        }
        let (space, table) = (self.directory.space(base), self.style.table);
        let (first, last) = ([&space, low, &[0]].concat(), [&space, high].concat());
        let (mut mended, mut bytes, mut from) = (None, 0, first);
        loop {
            let found = store.first_from(table, &from)?.map(|(k, v)| (k.to_vec(), v.to_vec()));
            let Some((key, value)) = found.filter(|(key, _)| (&from..=&last).contains(&key)) else {
                break;
            };
            let fits = |block: Block| block.low() == low && block.high() == high;
            let whole = |it: &Vec<u8>| Block::decode(&space, it.clone()).is_some_and(fits);
            mended = mended.or(checksum::mend(&space, &value).filter(whole));
            store.delete(table, &key)?;
            (bytes, from) = (bytes + value.len() as u64, [&key, &[0][..]].concat());
        }
        let is_mended = mended.is_some();
        let empty = || Block::encode(&space, (low, high), &Entries::default(), 0..0, Values::Plain);
        let block = mended.unwrap_or_else(empty);
        self.directory.put(store, (base, high), &block, &mut self.manifest.next_space)?;
        if let Some(run) = self.manifest.runs.last_mut() {
            run.bytes = run.bytes.saturating_sub(bytes) + block.len() as u64;
        }
        self.is_changed = true;
        Ok(is_mended)
    }
}

/// A key, with its value unless it is a tombstone.
type Entry = (Vec<u8>, Option<Vec<u8>>);

/// Returns the entries of a block, which is given after the prefix of its run.
pub fn entries_of(sealed: &[u8]) -> Result<Vec<Entry>> {
    let (space, bytes) = sealed.split_at_checked(SPACE_END).ok_or(Damage::Bytes)?;
    let block = Block::decode(space, bytes.to_vec()).ok_or(Damage::Bytes)?;
    let (mut place, mut entries) = (Place::at(Arc::new(block), 0)?, vec![]);
    while place.is_entry() {
        let value = (!place.is_tombstone()).then(|| place.value().map(<[u8]>::to_vec));
        entries.push((place.key().to_vec(), value.transpose()?));
        place.step()?;
    }
    Ok(entries)
}
