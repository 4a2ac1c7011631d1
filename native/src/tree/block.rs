//! A block holds the entries of a run with `low <= key < high`. Its parts are, in order:
//!
//! ```text
//! varint          the number of entries
//! varint          how many of them are tombstones
//! varint          the length of the values if they are compressed, and otherwise 0
//! counted bytes   low
//! counted bytes   high
//! counted bytes   the summary, which may be empty
//! counted bytes   for every 16th entry, the offsets of its key and its value, in 4 bytes each
//! counted bytes   the keys
//! ...             the values, joined, perhaps as an LZ4 block
//! 4 bytes         the CRC-32 of the run's prefix in LMDB and of all the bytes above
//! ```
//!
//! Each key is three varints and its last bytes. The varints are how many bytes it shares with the key
//! before it, how many follow, and the value's length plus one, or 0 for a tombstone. Every 16th key
//! shares nothing, so a search can start there. Fixed numbers are little-endian.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::entries::{Entries, compare, shared_bytes};
use crate::checksum::{self, crc32, is_sound};
use crate::error::{Damage, Result};
use crate::{lz4, varint};

pub(super) const STRIDE: usize = 16;
pub(super) const SUMMARY_BYTES: usize = 128;

/// A summary is a Bloom filter of the terms in a block's values, so a search can skip the block
/// without expanding it. A term sets three bits, given by bits 0-9, 10-19 and 20-29 of its CRC-32.
pub struct Summary([u8; SUMMARY_BYTES]);

impl Summary {
    pub fn hash(term: &[u8]) -> u32 {
        crc32(&[term])
    }

    pub fn add(&mut self, term: &[u8]) {
        Self::bits(Self::hash(term)).for_each(|(byte, mask)| self.0[byte] |= mask);
    }

    /// Says that the block may hold any term.
    pub fn add_everything(&mut self) {
        self.0.fill(0xFF);
    }

    fn bits(hash: u32) -> impl Iterator<Item = (usize, u8)> {
        [0, 10, 20].into_iter().map(move |shift| hash >> shift & 0x3FF).map(|bit| {
            let byte = bit as usize / 8;
            (byte, 1 << (bit % 8))
        })
    }
}

pub struct Block {
    bytes: Vec<u8>,
    count: usize,
    tombstones: usize,
    expanded_length: usize,
    /// These are the places of low, high, the summary, the offsets, the keys and the values.
    parts: [Range<usize>; 6],
    expanded: OnceLock<Option<Vec<u8>>>,
    was_read: AtomicBool,
}

/// Says how the values of a new block are stored.
pub(super) enum Values<'a> {
    Plain,
    Compressed { bytes: &'a [u8], summarize: Option<fn(&[u8], &mut Summary)> },
}

impl Block {
    /// Encodes some of the entries.
    pub(super) fn encode(
        space: &[u8],
        (low, high): (&[u8], &[u8]),
        entries: &Entries,
        chosen: Range<usize>,
        form: Values,
    ) -> Vec<u8> {
        let (mut offsets, mut keys) = (vec![], Vec::with_capacity(16 * chosen.len()));
        let (mut previous, mut value_at, mut tombstones) = (&[][..], 0, 0);
        for (place, (key, value)) in entries.range(chosen.clone()).enumerate() {
            if place % STRIDE == 0 {
                offsets.extend([keys.len() as u32, value_at].map(u32::to_le_bytes).as_flattened());
                previous = &[];
            }
            let shared = shared_bytes(previous, key);
            varint::write(&mut keys, shared as u64);
            varint::write(&mut keys, (key.len() - shared) as u64);
            varint::write(&mut keys, value.map_or(0, |value| value.len() as u64 + 1));
            keys.extend_from_slice(&key[shared..]);
            value_at += value.map_or(0, |value| value.len() as u32);
            tombstones += u64::from(value.is_none());
            previous = key;
        }
        let mut summary = None;
        let (values, expanded_length) = match form {
            Values::Plain => (entries.values(chosen.clone()), 0),
            Values::Compressed { bytes, summarize } => {
                if let Some(summarize) = summarize.filter(|_| chosen.len() > 1) {
                    let summary = summary.insert(Summary([0; SUMMARY_BYTES]));
                    let values = entries.range(chosen.clone()).filter_map(|(_, value)| value);
                    values.for_each(|value| summarize(value, summary));
                }
                (bytes, value_at)
            }
        };
        let mut out = Vec::with_capacity(keys.len() + offsets.len() + values.len() + 256);
        for number in [chosen.len() as u64, tombstones, expanded_length.into()] {
            varint::write(&mut out, number);
        }
        for part in [low, high, summary.as_ref().map_or(&[], |it| &it.0), &offsets, &keys] {
            varint::write_counted(&mut out, part);
        }
        out.extend_from_slice(values);
        out.extend(crc32(&[space, &out]).to_le_bytes());
        out
    }

    /// Returns `None` unless the bytes are a sound block of the run with the prefix `space`.
    pub(super) fn decode(space: &[u8], bytes: Vec<u8>) -> Option<Self> {
        let end = is_sound(space, &bytes).then(|| bytes.len() - checksum::BYTES)?;
        let mut rest = &bytes[..end];
        let mut number = || varint::read(&mut rest).map(|number| number as usize);
        let (count, tombstones, expanded_length) = (number()?, number()?, number()?);
        let mut parts = [const { 0..0 }; 6];
        for part in &mut parts[..5] {
            let length = varint::read_counted(&mut rest)?.len();
            *part = end - rest.len() - length..end - rest.len();
        }
        parts[5] = end - rest.len()..end;
        let is_whole = parts[3].len() == 8 * count.div_ceil(STRIDE) && tombstones <= count;
        let (expanded, was_read) = Default::default();
        is_whole.then_some(Self {
            bytes,
            count,
            tombstones,
            expanded_length,
            parts,
            expanded,
            was_read,
        })
    }

    pub fn low(&self) -> &[u8] {
        self.part(0)
    }

    pub fn high(&self) -> &[u8] {
        self.part(1)
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub(super) fn has_tombstones(&self) -> bool {
        self.tombstones > 0
    }

    /// Returns the stored length of the values over their real length, if they are compressed.
    pub(super) fn ratio(&self) -> Option<f64> {
        (self.expanded_length > 0).then(|| self.parts[5].len() as f64 / self.expanded_length as f64)
    }

    /// Returns false only if no value has a term with this [`Summary::hash`].
    pub fn may_hold(&self, hash: u32) -> bool {
        let summary = self.part(2);
        Summary::bits(hash).all(|(byte, mask)| summary.get(byte).is_none_or(|it| it & mask != 0))
    }

    pub(super) fn is_in_order(block: &Arc<Self>) -> bool {
        let check = || -> Result<bool> {
            let (mut place, mut least) = (Place::at(block.clone(), 0)?, block.low().to_vec());
            while place.is_entry() {
                if *place.key() < *least || place.key() >= block.high() {
                    return Ok(false);
                }
                place.value()?;
                least = [place.key(), &[0]].concat();
                place.step()?;
            }
            Ok(true)
        };
        check().unwrap_or(false)
    }

    fn part(&self, number: usize) -> &[u8] {
        &self.bytes[self.parts[number].clone()]
    }

    fn values(&self) -> Option<&[u8]> {
        match self.expanded_length {
            0 => Some(self.part(5)),
            length => self.expanded.get_or_init(|| lz4::expand(self.part(5), length)).as_deref(),
        }
    }

    /// Returns the offsets of the key and the value of the first entry of a stride.
    fn offsets(&self, stride: usize) -> Option<(usize, usize)> {
        let (&[key, value], _) = self.part(3).get(8 * stride..8 * stride + 8)?.as_chunks() else {
            return None;
        };
        Some((u32::from_le_bytes(key) as usize, u32::from_le_bytes(value) as usize))
    }

    fn first_key(&self, stride: usize) -> Option<&[u8]> {
        let mut rest = self.part(4).get(self.offsets(stride)?.0..)?;
        let [_, length, _] = [(); 3].map(|()| varint::read(&mut rest));
        rest.get(..length? as usize)
    }
}

/// A place is one entry of a block, or the end of the block.
pub struct Place {
    block: Arc<Block>,
    index: usize,
    key: Vec<u8>,
    value: Range<usize>,
    is_tombstone: bool,
    next_key_at: usize,
}

impl Place {
    pub fn at(block: Arc<Block>, index: usize) -> Result<Self> {
        let key = Vec::with_capacity(64);
        let mut place =
            Self { block, index, key, value: 0..0, is_tombstone: false, next_key_at: 0 };
        place.move_to(index)?;
        Ok(place)
    }

    /// Returns the first place whose key is at or above `key`.
    pub fn seek(block: Arc<Block>, key: &[u8]) -> Result<Self> {
        let (mut place, is_below) = Self::last_below(block, key)?;
        if is_below {
            place.step()?;
        }
        Ok(place)
    }

    /// Returns the last place whose key is below `key` and true, or else the first place and false.
    pub fn last_below(block: Arc<Block>, key: &[u8]) -> Result<(Self, bool)> {
        let (mut stride, mut beyond) = (0, block.count.div_ceil(STRIDE));
        while stride + 1 < beyond {
            let middle = stride.midpoint(beyond);
            match compare(block.first_key(middle).ok_or(Damage::Bytes)?, key).1.is_lt() {
                true => stride = middle,
                false => beyond = middle,
            }
        }
        let end = block.count.min((stride + 1) * STRIDE);
        let mut place = Self::at(block, stride * STRIDE)?;
        let (mut matched, order) = compare(&place.key, key);
        if order.is_ge() || !place.is_entry() {
            return Ok((place, false));
        }
        // The place's key is below `key`, and shares `matched` bytes with it. So a next key that shares
        // more than that with the place's is below too, and one that shares less is above.
        while place.index + 1 < end {
            let mut rest = place.block.part(4).get(place.next_key_at..).ok_or(Damage::Bytes)?;
            let [shared, length, _] =
                [(); 3].map(|()| varint::read(&mut rest).unwrap_or(0) as usize);
            if shared == matched {
                let (more, order) =
                    compare(rest.get(..length).ok_or(Damage::Bytes)?, &key[matched..]);
                if order.is_ge() {
                    break;
                }
                matched += more;
            } else if shared < matched {
                break;
            }
            place.step()?;
        }
        Ok((place, true))
    }

    pub fn block(&self) -> &Arc<Block> {
        &self.block
    }

    pub fn index(&self) -> usize {
        self.index
    }

    pub fn is_entry(&self) -> bool {
        self.index < self.block.count
    }

    pub fn is_at(&self, key: &[u8]) -> bool {
        self.is_entry() && self.key == key
    }

    pub fn is_tombstone(&self) -> bool {
        self.is_tombstone
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub fn value(&self) -> Result<&[u8]> {
        Ok(self.block.values().and_then(|all| all.get(self.value.clone())).ok_or(Damage::Bytes)?)
    }

    /// Returns the value. The first such read of a block expands it only as far as that value.
    pub fn value_once(&self) -> Result<Cow<'_, [u8]>> {
        let block = &self.block;
        if self.value.end >= block.expanded_length || block.was_read.swap(true, Ordering::Relaxed) {
            return Ok(self.value()?.into());
        }
        let mut start = lz4::expand(block.part(5), self.value.end).ok_or(Damage::Bytes)?;
        start.drain(..self.value.start);
        Ok(start.into())
    }

    #[inline]
    pub fn step(&mut self) -> Result<()> {
        self.index += 1;
        if self.is_entry() {
            self.read().ok_or(Damage::Bytes)?;
        }
        Ok(())
    }

    pub(super) fn move_to(&mut self, index: usize) -> Result<()> {
        self.index = index;
        if self.is_entry() {
            let (key_at, value_at) = self.block.offsets(index / STRIDE).ok_or(Damage::Bytes)?;
            (self.next_key_at, self.value) = (key_at, value_at..value_at);
            (0..=index % STRIDE).try_for_each(|_| self.read()).ok_or(Damage::Bytes)?;
        }
        Ok(())
    }

    #[inline]
    fn read(&mut self) -> Option<()> {
        let keys = self.block.part(4);
        let mut rest = keys.get(self.next_key_at..)?;
        let mut number = || varint::read(&mut rest).map(|number| number as usize);
        let (shared, length, value) = (number()?, number()?, number()?);
        self.key.truncate(shared);
        self.key.extend_from_slice(rest.split_off(..length)?);
        self.next_key_at = keys.len() - rest.len();
        self.value = self.value.end..self.value.end.checked_add(value.saturating_sub(1))?;
        self.is_tombstone = value == 0;
        Some(())
    }
}
