//! This module holds the two halves of an external merge sort: sorting in memory, and merging runs.
//!
//! An *entry* is a key, a line number and a payload, and entries sort by key and then by line. A
//! *chunk* is a series of entries, and a *run* is a series of chunks in sorted order. Each entry is
//! laid out as follows, with little-endian numbers:
//!
//! ```text
//! key's length (4)   payload's length (4)   line (8)   key   payload
//! ```
//!
//! The caller stores the chunks, so this module does no I/O.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use crate::error::{Damage, Result};

pub const HEADER_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub line: u64,
    pub payload: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Reads the entry at the start of some bytes.
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let (key_length, rest) = bytes.split_first_chunk()?;
        let (payload_length, rest) = rest.split_first_chunk()?;
        let (line, rest) = rest.split_first_chunk()?;
        let (key, rest) = rest.split_at_checked(u32::from_le_bytes(*key_length) as usize)?;
        let payload = rest.get(..u32::from_le_bytes(*payload_length) as usize)?;
        Some(Self { key, line: u64::from_le_bytes(*line), payload })
    }

    fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.key.len() as u32).to_le_bytes());
        out.extend_from_slice(&(self.payload.len() as u32).to_le_bytes());
        out.extend_from_slice(&self.line.to_le_bytes());
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.payload);
    }

    fn size(self) -> usize {
        HEADER_BYTES + self.key.len() + self.payload.len()
    }

    /// Returns the key's first bytes as a number. Most comparisons need no more than this.
    fn head(self) -> u128 {
        let (mut head, length) = ([0; 16], self.key.len().min(16));
        head[..length].copy_from_slice(&self.key[..length]);
        u128::from_be_bytes(head)
    }
}

/// Returns the entries of a chunk.
pub fn entries(mut chunk: &[u8]) -> Result<Vec<Entry<'_>>> {
    let mut entries = vec![];
    while !chunk.is_empty() {
        let entry = Entry::read(chunk).ok_or(Damage::Bytes)?;
        chunk = &chunk[entry.size()..];
        entries.push(entry);
    }
    Ok(entries)
}

/// Holds the entries that have not been sorted yet.
#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    /// This holds each entry's [`Entry::head`], and the entry's offset in `bytes`.
    places: Vec<(u128, usize)>,
}

/// A run holds sorted entries, divided into chunks.
#[derive(Default)]
pub struct Run {
    pub chunks: Vec<Vec<u8>>,
    pub first_key: Vec<u8>,
    pub last_key: Vec<u8>,
}

impl Buffer {
    pub fn add(&mut self, entry: Entry) {
        self.places.push((entry.head(), self.bytes.len()));
        entry.write(&mut self.bytes);
    }

    /// Returns the memory that the entries take.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.places[..])
    }

    /// Sorts and empties the buffer. A chunk exceeds `chunk_bytes` only if it has a single entry.
    pub fn sort(&mut self, chunk_bytes: usize) -> Run {
        let (bytes, mut run) = (&self.bytes, Run::default());
        let entry = |&(_, at): &(u128, usize)| Entry::read(&bytes[at..]);
        self.places.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| entry(a).cmp(&entry(b))));
        let key = |place: Option<_>| place.and_then(entry).map_or(vec![], |found| found.key.into());
        (run.first_key, run.last_key) = (key(self.places.first()), key(self.places.last()));
        for entry in self.places.iter().filter_map(entry) {
            match run.chunks.last_mut() {
                Some(chunk) if chunk.len() + entry.size() <= chunk_bytes => entry.write(chunk),
                _ => {
                    let mut chunk = Vec::with_capacity(chunk_bytes.min(bytes.len()));
                    entry.write(&mut chunk);
                    run.chunks.push(chunk);
                }
            }
        }
        self.bytes.clear();
        self.places.clear();
        run
    }
}

/// Keeps the merge's position in one run.
struct Reader {
    run: usize,
    chunk: Vec<u8>,
    at: usize,
    head: u128,
}

impl Reader {
    fn entry(&self) -> Option<Entry<'_>> {
        Entry::read(&self.chunk[self.at..])
    }

    /// Moves `size` bytes on, and says whether the run has an entry there.
    fn advance(&mut self, size: usize, next_chunk: NextChunk) -> Result<bool> {
        self.at += size;
        if self.at == self.chunk.len() {
            (self.chunk, self.at) = (next_chunk(self.run)?, 0);
        }
        if !self.chunk.is_empty() {
            self.head = self.entry().ok_or(Damage::Bytes)?.head();
        }
        Ok(!self.chunk.is_empty())
    }
}

impl Ord for Reader {
    fn cmp(&self, other: &Self) -> Ordering {
        self.head.cmp(&other.head).then_with(|| self.entry().cmp(&other.entry()))
    }
}

impl PartialOrd for Reader {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Reader {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Reader {}

/// Returns the next chunk of the run with a given number, or no bytes at the end of that run.
pub type NextChunk<'a> = &'a mut dyn FnMut(usize) -> Result<Vec<u8>>;

/// Merges runs, holding one chunk of each.
pub struct Merge {
    readers: BinaryHeap<Reverse<Reader>>,
    /// If this is true, only the last entry of each key is kept.
    last_only: bool,
    /// This counts the entries that `last_only` has left out.
    pub dropped: u64,
}

impl Merge {
    pub fn new(runs: usize, last_only: bool, next_chunk: NextChunk) -> Result<Self> {
        let mut readers = BinaryHeap::new();
        for run in 0..runs {
            let mut reader = Reader { run, chunk: vec![], at: 0, head: 0 };
            if reader.advance(0, next_chunk)? {
                readers.push(Reverse(reader));
            }
        }
        Ok(Self { readers, last_only, dropped: 0 })
    }

    /// Returns the next entries as a chunk, which is empty at the end. The chunk exceeds
    /// `max_bytes` only if it has a single entry. Each entry counts as `overhead` bytes more than
    /// its real size.
    pub fn take(&mut self, max_bytes: usize, overhead: usize, next: NextChunk) -> Result<Vec<u8>> {
        let (mut chunk, mut count) = (vec![], 0_usize);
        loop {
            let Some(mut first) = self.readers.peek_mut() else { break };
            let (entry, start) = (first.0.entry().ok_or(Damage::Bytes)?, chunk.len());
            let size = entry.size();
            let counted = overhead.saturating_mul(count + 1).saturating_add(start + size);
            if count > 0 && counted > max_bytes {
                break;
            }
            entry.write(&mut chunk);
            if first.0.advance(size, next)? {
                drop(first);
            } else {
                PeekMut::pop(first);
            }
            let following = self.readers.peek().and_then(|reader| reader.0.entry());
            let key = Entry::read(&chunk[start..]).map(|entry| entry.key);
            if self.last_only && following.map(|entry| entry.key) == key {
                chunk.truncate(start);
                self.dropped += 1;
            } else {
                count += 1;
            }
        }
        Ok(chunk)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::testing::seeded;

    /// Returns the merged chunks of some runs.
    fn merged(mut runs: Vec<Vec<Vec<u8>>>, last_only: bool) -> Result<Vec<u8>> {
        let count = runs.len();
        runs.iter_mut().for_each(|chunks| chunks.reverse());
        let next: NextChunk = &mut |run| Ok(runs[run].pop().unwrap_or_default());
        let (mut merge, mut all) = (Merge::new(count, last_only, next)?, vec![]);
        loop {
            match merge.take(100, 8, next)? {
                chunk if chunk.is_empty() => return Ok(all),
                chunk => all.extend(chunk),
            }
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn merged_runs_are_sorted(keys in vec(vec(0..2_u8, 0..19), 0..200), last_only: bool) {
            let entry = |(line, key)| Entry { key, line, payload: key };
            let mut all: Vec<_> = (0..).zip(keys.iter().map(Vec::as_slice)).map(entry).collect();
            let mut buffer = Buffer::default();
            let runs = all.chunks(17).map(|part| {
                part.iter().for_each(|&entry| buffer.add(entry));
                buffer.sort(90).chunks
            });
            let found = merged(runs.collect(), last_only).unwrap();
            all.sort();
            if last_only {
                all.reverse();
                all.dedup_by_key(|entry| entry.key);
                all.reverse();
            }
            prop_assert_eq!(entries(&found).unwrap(), all);
        }

        #[test]
        fn any_bytes_merge_or_are_refused(runs in vec(vec(vec(0..2_u8, 0..60), 0..3), 0..4)) {
            if let Ok(chunk) = merged(runs, true) {
                prop_assert!(entries(&chunk).is_ok());
            }
        }
    }
}
