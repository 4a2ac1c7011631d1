//! This module changes a collection's records, and keeps its indexes in step.
//!
//! A change is worked out in full before any of it is applied, so a refused one leaves no trace.

use std::sync::Arc;

use super::index::{Entries, Payload};
use super::{Home, Index, Record, Records, Totals, document_key, naming, number_in};
use crate::document::{self, Node};
use crate::error::{Damage, Error, Refusal, Result};
use crate::meter::Meter;
use crate::rows::{self, RowWriter};
use crate::store::Store;
use crate::tree::{Cursor, END, Tree};

/// A collection's `bytes` counts this much for each document besides its stored bytes.
pub(super) const OVERHEAD_BYTES: u64 = 4;

/// Making an index's entry takes about as long as reading this many bytes.
const ENTRY_BYTES: usize = 100;

/// What a change to one record does to one index.
pub(super) struct Delta {
    place: usize,
    gone: Vec<Vec<u8>>,
    /// These leave out the values whose entries stay as they are.
    added: Entries,
}

/// A record that is replaced or deleted.
struct Old {
    number: u64,
    /// This is how many bytes a document takes.
    size: usize,
    /// This is its body, if the indexes need that, or else `None` if it is damaged.
    body: Option<Vec<u8>>,
}

pub struct Prepared<'r> {
    record: &'r Record<'r>,
    old: Option<Old>,
    deltas: Vec<Delta>,
    bytes: usize,
}

impl Records {
    /// Makes the trees of a new collection.
    pub fn create(&mut self) {
        self.keys.create(self.id);
        match &mut self.home {
            Home::Documents(slot) => slot.create(self.id),
            Home::Rows(..) => self.symbols.create(self.id),
        }
        self.indexes.iter_mut().for_each(|(_, slot)| slot.create(self.id));
    }

    /// Replaces the list of indexes, and makes a tree for each that is new.
    pub fn define(&mut self, indexes: Vec<Arc<Index>>) {
        let mut before = std::mem::take(&mut self.indexes);
        for index in indexes {
            let kept = before.iter().position(|(old, _)| old.number == index.number);
            let mut slot = index.slot();
            match kept {
                Some(place) => slot = before.swap_remove(place).1,
                None => slot.create(self.id),
            }
            self.indexes.push((index, slot));
        }
    }

    /// Works out how to store a record, without changing anything. `created` says that its key is new.
    /// It is refused if it would add more than `room` bytes to the indexes.
    pub fn prepare<'r>(
        &self,
        store: &impl Store,
        (record, created): (&'r Record<'r>, bool),
        room: usize,
        meter: &mut Meter,
    ) -> Result<Prepared<'r>> {
        let old = (!created).then(|| self.existing(store, record.key)).transpose()?;
        let (mut deltas, mut bytes) = (vec![], 0);
        if !self.indexes.is_empty() {
            let new = match &self.home {
                Home::Documents(_) => document::expand(record.body)?,
                Home::Rows(rows, _) => {
                    let text = |place: u32| record.symbols.get((place as usize).wrapping_sub(1));
                    let symbol = |place| Ok(rows::Text::from(*text(place).ok_or(Damage::Bytes)?));
                    rows::as_document(&rows.format, record.body, record.id, &symbol)?.into()
                }
            };
            for (place, (index, slot)) in self.indexes.iter().enumerate() {
                let change = (old.as_ref(), Some(&*new));
                let delta = self.delta(store, place, record.key, change, room, meter)?;
                if index.is_unique && !delta.added.values.is_empty() {
                    slot.open(store, self.id)?.whole()?;
                }
                let copy = if index.is_clustering { record.body.len() } else { 0 };
                bytes += delta.added.values.iter().map(|value| value.len() + copy).sum::<usize>();
                deltas.push(delta);
                if bytes > room {
                    return Err(Refusal::TooMuch.into());
                }
            }
        }
        Ok(Prepared { record, old, deltas, bytes })
    }

    /// Stores a record, and returns how many bytes that adds to the indexes. Only the disk or damage
    /// can make this fail, and the transaction must then be abandoned.
    pub fn put(
        &mut self,
        store: &mut impl Store,
        totals: &mut Totals,
        Prepared { record, old, deltas, bytes }: Prepared,
        revision: u64,
    ) -> Result<usize> {
        let created = old.is_none();
        let known = old.as_ref().map(|old| old.number);
        let before = self.make_way(store, totals, old)?;
        let number = |text| self.number_symbol(store, totals, text);
        let symbols = record.symbols.iter().copied().map(number).collect::<Result<Vec<_>>>()?;
        let (number, stored) = match &mut self.home {
            Home::Rows(collection, pending) => RowWriter { collection, store, pending }.put(
                totals,
                record,
                (revision, &symbols),
                known,
            )?,
            Home::Documents(_) => {
                let stored = [&revision.to_le_bytes(), record.body].concat();
                totals.bytes =
                    (totals.bytes + stored.len() as u64 + OVERHEAD_BYTES).saturating_sub(before);
                let number = known.unwrap_or(totals.rows);
                totals.rows += u64::from(created);
                (number, stored)
            }
        };
        for delta in deltas {
            self.apply(store, delta, record.key, number, &stored)?;
        }
        if let Home::Documents(slot) = &mut self.home {
            slot.open_mut(store, self.id)?.put(document_key(number).into(), stored);
        }
        if created {
            self.add_key(store, record.key, number)?;
            totals.count += 1;
        }
        Ok(bytes)
    }

    pub fn add_key(&mut self, store: &impl Store, key: &[u8], number: u64) -> Result<()> {
        self.keys.put_number(store, self.id, key, number)
    }

    /// Deletes a record that is known to exist.
    pub fn delete(
        &mut self,
        store: &mut impl Store,
        totals: &mut Totals,
        key: &[u8],
        meter: &mut Meter,
    ) -> Result<()> {
        let old = self.existing(store, key)?;
        let delta = |place| self.delta(store, place, key, (Some(&old), None), usize::MAX, meter);
        let deltas = (0..self.indexes.len()).map(delta).collect::<Result<Vec<_>>>()?;
        let (number, before) = (old.number, self.make_way(store, totals, Some(old))?);
        for delta in deltas {
            self.apply(store, delta, key, number, &[])?;
        }
        match &mut self.home {
            Home::Rows(collection, pending) => {
                RowWriter { collection, store, pending }.delete(number)?
            }
            Home::Documents(slot) => {
                slot.open_mut(store, self.id)?.delete(document_key(number).into());
                totals.bytes = totals.bytes.saturating_sub(before);
            }
        }
        self.keys.open_mut(store, self.id)?.delete(key.to_vec());
        totals.count = totals.count.saturating_sub(1);
        Ok(())
    }

    /// Adds stored records to one index, until `work` bytes have been read and written. Returns how
    /// many keys it took, and the bytes of their entries. A record that is missing is passed over, and
    /// adding one twice is harmless.
    pub fn backfill<'k>(
        &mut self,
        store: &impl Store,
        index: u8,
        keys: impl Iterator<Item = &'k [u8]>,
        work: usize,
        meter: &mut Meter,
    ) -> Result<(usize, usize)> {
        let place = self.place_of(index)?;
        let (mut key_place, mut document_place, mut bytes) = (None, None, 0);
        let (mut count, mut spent) = (0, 0);
        for key in keys {
            if spent > work {
                break;
            }
            count += 1;
            let entry = self.tree(store, None)?.get_next(store, &mut key_place, key)?;
            let Some(number) = entry.map(|it| number_in(key, &it)).transpose()? else { continue };
            let stored = match self.documents(store)? {
                Some(tree) => {
                    naming(key, tree.get_next(store, &mut document_place, &document_key(number)))?
                        .ok_or_else(|| Damage::Record(key.to_vec()))?
                }
                None => self.fetch(store, key, number)?.into(),
            };
            let body = naming(key, self.body(store, &stored))?;
            let (added, took) = self.enter(store, place, (key, number), (&stored, &body), meter)?;
            (bytes, spent) = (bytes + added, spent + took);
        }
        Ok((count, bytes))
    }

    /// Adds a stored record to one index. Returns the bytes of its entries, and the work that it took.
    pub(super) fn enter(
        &mut self,
        store: &impl Store,
        place: usize,
        (key, number): (&[u8], u64),
        (stored, body): (&[u8], &[u8]),
        meter: &mut Meter,
    ) -> Result<(usize, usize)> {
        let delta = self.delta(store, place, key, (None, Some(body)), usize::MAX, meter)?;
        let copy = if self.indexes[place].0.is_clustering { stored.len() } else { 0 };
        let added = delta.added.values.iter().map(|value| value.len() + copy).sum::<usize>();
        let work = body.len() + added + ENTRY_BYTES * delta.added.values.len();
        self.apply(store, delta, key, number, stored).map(|()| (added, work))
    }

    pub fn flush(&mut self, store: &mut impl Store) -> Result<()> {
        if let Home::Rows(collection, pending) = &mut self.home {
            RowWriter { collection, store, pending }.flush()?;
        }
        let documents = if let Home::Documents(slot) = &mut self.home { Some(slot) } else { None };
        let slots = self
            .indexes
            .iter_mut()
            .map(|(_, slot)| slot)
            .chain(documents)
            .chain([&mut self.keys, &mut self.symbols]);
        slots.filter_map(|slot| slot.tree.get_mut()).try_for_each(|tree| tree.flush(store))
    }

    /// Does a step of [`Tree::settle`] in the first tree that needs one, and returns whether any did.
    pub fn settle(&mut self, store: &mut impl Store, small: u64, work: u64) -> Result<bool> {
        let symbols = self.is_typed().then_some(&mut self.symbols);
        let indexes = self.indexes.iter_mut().map(|(_, slot)| slot);
        for slot in [&mut self.keys].into_iter().chain(symbols).chain(indexes) {
            if slot.open_mut(store, self.id)?.settle(store, small, work)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads a record that is known to exist. A row is not read unless an index needs it.
    fn existing(&self, store: &impl Store, key: &[u8]) -> Result<Old> {
        let number = self.number(store, key)?.ok_or_else(|| Damage::Record(key.to_vec()))?;
        let read = || -> Result<(usize, Vec<u8>)> {
            match (self.is_typed(), self.indexes.is_empty()) {
                (true, true) => Ok((0, vec![])),
                (false, true) => Ok((self.fetch(store, key, number)?.len(), vec![])),
                _ => {
                    let stored = self.fetch(store, key, number)?;
                    Ok((stored.len(), self.body(store, &stored)?.into_owned()))
                }
            }
        };
        match read() {
            Ok((size, body)) => Ok(Old { number, size, body: Some(body) }),
            Err(Error::Damaged(_)) => Ok(Old { number, size: 0, body: None }),
            Err(other) => Err(other),
        }
    }

    /// Makes sure that the block of a document can be rewritten, and returns what the old document
    /// counts for in `totals`. With no old document, the block is the one that takes new ones.
    fn make_way(
        &mut self,
        store: &mut impl Store,
        totals: &mut Totals,
        old: Option<Old>,
    ) -> Result<u64> {
        let Some(tree) = self.documents(store)? else { return Ok(0) };
        let size = match old {
            Some(Old { size, body: Some(_), .. }) => Some(size),
            Some(Old { number, .. }) => self.isolate(store, totals, number)?,
            None if tree.has_pending() => None,
            None => self.isolate(store, totals, totals.rows)?,
        };
        Ok(size.map_or(0, |size| size as u64 + OVERHEAD_BYTES))
    }

    fn number_symbol(
        &mut self,
        store: &mut impl Store,
        totals: &mut Totals,
        text: &str,
    ) -> Result<u32> {
        if let Some(number) = self.symbol_number(store, text)? {
            return Ok(number);
        }
        let Home::Rows(rows, _) = &self.home else { return Err(Damage::Bytes.into()) };
        totals.symbols += 1;
        rows.symbols.add(store, totals.symbols, text)?;
        self.symbols.put_number(store, self.id, text.as_bytes(), totals.symbols.into())?;
        Ok(totals.symbols)
    }

    pub(super) fn place_of(&self, index: u8) -> Result<usize> {
        Ok(self.indexes.iter().position(|(own, _)| own.number == index).ok_or(Damage::Bytes)?)
    }

    fn delta(
        &self,
        store: &impl Store,
        place: usize,
        key: &[u8],
        (old, new): (Option<&Old>, Option<&[u8]>),
        room: usize,
        meter: &mut Meter,
    ) -> Result<Delta> {
        let (index, slot) = &self.indexes[place];
        let mut entries = |body: Option<&[u8]>, room| {
            let Some(body) = body else { return Ok(Entries::default()) };
            index
                .entries(Node::of_body(body)?, room, meter)
                .map_err(|error| error.about(Some(index.number), body))
        };
        let mut added = entries(new, room)?;
        // While an index is being built, an old record may be one that it could never hold.
        let before = match old.map(|old| old.body.as_deref()) {
            Some(None) => {
                super::mending::entries_for(index, slot.open(store, self.id)?, store, key)?
            }
            body => entries(body.flatten(), usize::MAX)
                .or_else(|error| error.unless_refused(Entries::default()))?,
        };
        let mut gone = before.values.clone();
        gone.retain(|value| added.values.binary_search(value).is_err());
        if before.hints == added.hints && !index.is_clustering {
            added.values.retain(|value| before.values.binary_search(value).is_err());
        }
        for value in added.values.iter().filter(|_| index.is_unique) {
            if let Some(holder) =
                other_holder(index, slot.open(store, self.id)?, store, value, key, meter)?
            {
                let refusal = Error::from(Refusal::Duplicate { holder });
                return Err(refusal.about(Some(index.number), new.unwrap_or_default()));
            }
        }
        Ok(Delta { place, gone, added })
    }

    fn apply(
        &mut self,
        store: &impl Store,
        delta: Delta,
        key: &[u8],
        number: u64,
        copy: &[u8],
    ) -> Result<()> {
        let (index, slot) = &mut self.indexes[delta.place];
        let (tree, id) = (slot.open_mut(store, self.id)?, index.oriented(key));
        for mut value in delta.gone {
            value.extend_from_slice(&id);
            tree.delete(value);
        }
        tree.add_flags(delta.added.arrays);
        for mut value in delta.added.values {
            value.extend_from_slice(&id);
            tree.put(
                value,
                index.encode(Payload {
                    id_length: id.len(),
                    number,
                    hints: &delta.added.hints,
                    copy,
                }),
            );
        }
        Ok(())
    }
}

/// Returns the key of a record, other than `own`, that has some values in an index.
fn other_holder(
    index: &Index,
    tree: &Tree,
    store: &impl Store,
    values: &[u8],
    own: &[u8],
    meter: &mut Meter,
) -> Result<Option<Vec<u8>>> {
    let mut cursor = Cursor::new(tree, store, values, &[values, END].concat(), false)?;
    while cursor.advance(tree, store, meter)? {
        let holder = index.oriented(cursor.key().get(values.len()..).ok_or_else(|| tree.damage())?);
        if holder != own {
            return Ok(Some(holder));
        }
    }
    Ok(None)
}
