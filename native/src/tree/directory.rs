//! This module finds a run's blocks in LMDB, by the upper ends of their ranges.
//!
//! A block's key is the collection's id (4 bytes), the tree's number (1), a *space* (4), and the
//! block's `high`. A run's space is its id. Numbers are big-endian.
//!
//! LMDB's keys are short, so a `high` of more than 480 bytes is cut. Its first 480 bytes and the byte 1
//! are the key of a *link*, whose value is another space. The rest of `high` is looked up in that
//! space in the same way. So a seek costs no more than the length of its key.

use crate::error::Result;
use crate::store::{Store, Table};

const HEAD_BYTES: usize = 480;
pub const SPACE_END: usize = 9;
const LINK_BYTES: usize = SPACE_END + HEAD_BYTES + 1;

#[derive(Clone, Copy)]
pub struct Directory {
    table: Table,
    collection: [u8; 4],
    number: u8,
}

impl Directory {
    pub fn new(table: Table, collection: u32, number: u8) -> Self {
        Self { table, collection: collection.to_be_bytes(), number }
    }

    pub fn number(&self) -> u8 {
        self.number
    }

    /// Returns the collection's id, the first letter of the table's name, and the tree's number.
    pub fn manifest_key(&self) -> [u8; 6] {
        let [a, b, c, d] = self.collection;
        [a, b, c, d, Table::NAMES[self.table as usize].as_bytes()[0], self.number]
    }

    pub fn space(&self, space: u32) -> [u8; SPACE_END] {
        let ([a, b, c, d], [e, f, g, h]) = (self.collection, space.to_be_bytes());
        [a, b, c, d, self.number, e, f, g, h]
    }

    /// Returns the first block of a run whose `high` is at or above `bound`.
    pub fn first_from<'s, S: Store>(
        &self,
        store: &'s S,
        run: u32,
        mut bound: &[u8],
    ) -> Result<Option<S::View<'s>>> {
        // If a link's space has nothing at or above the bound, the search goes on after the link.
        let (mut from, mut later) = (self.key(run, bound), vec![]);
        loop {
            let found = store.first_from(self.table, &from)?;
            let is_inside = |key: &[u8]| key.starts_with(&from[..SPACE_END]) && *key >= *from;
            let Some((key, value)) = found.filter(|(key, _)| is_inside(key)) else {
                let Some(next) = later.pop() else { return Ok(None) };
                (from, bound) = (next, &[]);
                continue;
            };
            if key.len() != LINK_BYTES {
                return Ok(Some(value));
            }
            let Some(space) = linked(&key, &value) else { return Ok(None) };
            bound = if *key == *from { &bound[HEAD_BYTES..] } else { &[] };
            later.push([&key, &[0][..]].concat());
            from = self.key(space, bound);
        }
    }

    /// Stores a block. `next_space` is the first space that the tree has not used.
    pub fn put(
        &self,
        store: &mut impl Store,
        (mut space, mut high): (u32, &[u8]),
        block: &[u8],
        next_space: &mut u32,
    ) -> Result<()> {
        while high.len() > HEAD_BYTES {
            let key = self.key(space, high);
            let known = store.get(self.table, &key)?.and_then(|value| linked(&key, &value));
            space = known.unwrap_or(*next_space);
            if known.is_none() {
                *next_space += 1;
                store.put(self.table, &key, &space.to_be_bytes())?;
            }
            high = &high[HEAD_BYTES..];
        }
        store.put(self.table, &self.key(space, high), block)
    }

    /// Deletes a block, and the links that lead to nothing else.
    pub fn delete(&self, store: &mut impl Store, mut space: u32, mut high: &[u8]) -> Result<()> {
        let mut links = vec![];
        while high.len() > HEAD_BYTES {
            let key = self.key(space, high);
            let known = store.get(self.table, &key)?.and_then(|value| linked(&key, &value));
            let Some(inner) = known else { return Ok(()) };
            links.push((key, self.space(inner)));
            (space, high) = (inner, &high[HEAD_BYTES..]);
        }
        store.delete(self.table, &self.key(space, high))?;
        for (key, inner) in links.iter().rev() {
            if store.first_from(self.table, inner)?.is_some_and(|(key, _)| key.starts_with(inner)) {
                break;
            }
            store.delete(self.table, key)?;
        }
        Ok(())
    }

    fn key(&self, space: u32, high: &[u8]) -> Vec<u8> {
        match high.len() > HEAD_BYTES {
            true => [&self.space(space), &high[..HEAD_BYTES], &[1]].concat(),
            false => [&self.space(space), high].concat(),
        }
    }
}

/// Returns the space that a link leads to. It is above the link's own, so links make no circle.
fn linked(key: &[u8], value: &[u8]) -> Option<u32> {
    let space = u32::from_be_bytes(value.try_into().ok()?);
    (*value > key[SPACE_END - 4..SPACE_END]).then_some(space)
}
