//! This module finds a collection's damaged records, makes way past them, and rebuilds its trees.

use super::index::Entries;
use super::write::OVERHEAD_BYTES;
use super::{Home, Index, LOST, Records, Slot, Totals, document_key, number_in, position_of};
use crate::document::paths::KeyPattern;
use crate::error::{Damage, Error, Result};
use crate::meter::Meter;
use crate::rows::RowWriter;
use crate::store::Store;
use crate::tree::{Cursor, END, Tree};

/// Reading a record takes about as long as reading this many more bytes.
const RECORD_BYTES: usize = 64;

/// Names a tree that can be rebuilt, because the records and the symbols determine all of it.
#[derive(Clone, Copy)]
pub enum Derived {
    Keys,
    Symbols,
    Index(u8),
}

impl Records {
    /// Reads the records from a number on, until about `work` bytes have been read. Returns the number
    /// to go on from, unless none is left, and the numbers that could not be read. Not all of those
    /// need be in use.
    pub fn verify_records(
        &self,
        store: &impl Store,
        totals: &Totals,
        (from, work): (u64, usize),
        meter: &mut Meter,
    ) -> Result<(Option<u64>, Vec<u64>)> {
        // The next document will go into a block that may hold no other.
        let (end, mut spent, mut damaged) = (totals.rows + u64::from(!self.is_typed()), 0, vec![]);
        for number in from..end {
            if spent > work {
                return Ok((Some(number), damaged));
            }
            let size = sound(self.at(store, number))?.map(|found| found.map_or(0, |it| it.len()));
            damaged.extend(size.is_none().then_some(number));
            spent += RECORD_BYTES + size.unwrap_or_default();
            meter.spend(RECORD_BYTES + size.unwrap_or_default())?;
        }
        Ok((None, damaged))
    }

    /// Does as [`Tree::verify`] does. A tree that is being rebuilt counts as damaged.
    pub fn verify(
        &self,
        store: &impl Store,
        tree: Derived,
        (from, work): (&[u8], u64),
        meter: &mut Meter,
    ) -> Result<Vec<u8>> {
        self.derived(tree)?.open(store, self.id)?.whole()?.verify(store, from, work, meter)
    }

    /// Returns the numbers that are in use, of some sorted ones, with their keys. It reads every key.
    pub fn keys_of(&self, store: &impl Store, numbers: &[u64]) -> Result<Vec<(u64, Vec<u8>)>> {
        let (tree, mut found) = (self.tree(store, None)?, vec![]);
        let mut cursor = Cursor::new(tree, store, &[], END, false)?;
        while found.len() < numbers.len() && cursor.advance(tree, store, &mut Meter::free())? {
            let number = number_in(cursor.key(), cursor.value()?)?;
            if numbers.binary_search(&number).is_ok() {
                found.push((number, cursor.key().to_vec()));
            }
        }
        Ok(found)
    }

    /// Clears the damage at those of some sorted numbers where no record is affected.
    pub fn clear_unused(
        &mut self,
        store: &mut impl Store,
        totals: &mut Totals,
        numbers: &[u64],
    ) -> Result<()> {
        let used: Vec<_> = self.keys_of(store, numbers)?.iter().map(|(it, _)| *it).collect();
        for &number in numbers.iter().filter(|number| !used.contains(number)) {
            match &mut self.home {
                Home::Rows(collection, pending) => {
                    RowWriter { collection, store, pending }.delete(number)?
                }
                Home::Documents(_) if used.is_empty() => drop(self.isolate(store, totals, number)?),
                Home::Documents(_) => {}
            }
        }
        Ok(())
    }

    /// Starts a tree again, as one that is being rebuilt. The caller deletes its old blocks.
    pub fn reset(&mut self, store: &impl Store, tree: Derived) -> Result<()> {
        let id = self.id;
        let slot = self.derived_mut(tree)?;
        slot.create(id);
        slot.open_mut(store, id).map(|tree| tree.set_unfilled(Some(0)))
    }

    pub fn is_being_rebuilt(&self, store: &impl Store, tree: Derived) -> Result<bool> {
        let tree = sound(self.derived(tree)?.open(store, self.id))?;
        Ok(tree.is_some_and(|tree| tree.unfilled().is_some()))
    }

    /// Adds about `work` bytes of records to a tree that is being rebuilt. Writes keep that tree up to
    /// date meanwhile, and adding a record twice is harmless.
    pub fn refill(
        &mut self,
        store: &impl Store,
        totals: &Totals,
        (tree, work): (Derived, usize),
        meter: &mut Meter,
    ) -> Result<()> {
        let Some(mut next) = self.derived(tree)?.open(store, self.id)?.unfilled() else {
            return Ok(());
        };
        let end = if let Derived::Symbols = tree { totals.symbols.into() } else { totals.rows };
        let mut spent = 0;
        while next < end && spent <= work {
            spent += RECORD_BYTES + self.add_to(store, tree, next, meter)?;
            next += 1;
        }
        let id = self.id;
        let tree = self.derived_mut(tree)?.open_mut(store, id)?;
        tree.set_unfilled((next < end).then_some(next));
        Ok(())
    }

    /// If the block for a document's number is damaged, replaces it with a sound one. The documents
    /// that it held are kept if they can be, and are otherwise marked as [`LOST`]. Returns the size of
    /// what is then stored under the number.
    pub(super) fn isolate(
        &mut self,
        store: &mut impl Store,
        totals: &mut Totals,
        number: u64,
    ) -> Result<Option<usize>> {
        let tree = self.documents(store)?.ok_or(Damage::Bytes)?;
        let read = |number| sound(tree.get(store, &document_key(number)));
        if let Some(stored) = read(number)? {
            return Ok(stored.map(|stored| stored.len()));
        }
        let is_sound = |number: &u64| tree.has_sound_block(store, &document_key(*number));
        let (before, after) = ((0..number).rfind(is_sound), (number..=totals.rows).find(is_sound));
        let numbers = before.map_or(0, |it| it + 1)..after.unwrap_or(totals.rows);
        let used = self.keys_of(store, &numbers.collect::<Vec<_>>())?;
        let Home::Documents(slot) = &mut self.home else { return Ok(None) };
        let tree = slot.open_mut(store, self.id)?;
        let [before, after] = [before, after].map(|number| number.map(document_key));
        if !tree
            .excise(store, (before.as_ref().map(|it| &it[..]), after.as_ref().map(|it| &it[..])))?
        {
            for key in used.iter().map(|(number, _)| document_key(*number)) {
                if tree.get(store, &key)?.is_none() {
                    tree.put(key.into(), LOST.into());
                }
            }
        }
        // What the lost documents took is unknown, so all are counted again.
        totals.bytes = 0;
        for number in 0..totals.rows {
            let stored = sound(tree.get(store, &document_key(number)))?.flatten();
            totals.bytes += stored.map_or(0, |stored| stored.len() as u64 + OVERHEAD_BYTES);
        }
        Ok(tree.get(store, &document_key(number))?.map(|stored| stored.len()))
    }

    /// Returns the stored bytes of the record that has a number, if one has.
    fn at(&self, store: &impl Store, number: u64) -> Result<Option<Vec<u8>>> {
        let Some(tree) = self.documents(store)? else {
            return self.rows(store).ok_or(Damage::Bytes)?.unless_free(number);
        };
        match tree.get(store, &document_key(number)) {
            Ok(Some(stored)) if stored == LOST => Err(Damage::Row(number).into()),
            Err(Error::Damaged(_)) => Err(Damage::Row(number).into()),
            found => found,
        }
    }

    /// Adds one record or symbol to a tree, and returns about how many bytes of work that took.
    fn add_to(
        &mut self,
        store: &impl Store,
        tree: Derived,
        number: u64,
        meter: &mut Meter,
    ) -> Result<usize> {
        if let (Derived::Symbols, Home::Rows(rows, _)) = (tree, &self.home) {
            let text = rows.symbols.stored_text(store, number as u32 + 1)?;
            self.symbols.put_number(store, self.id, text.as_bytes(), number + 1)?;
            return Ok(text.len());
        }
        let Some(stored) = self.at(store, number)? else { return Ok(0) };
        let body = self.body(store, &stored)?;
        let (_, key) = position_of(&KeyPattern::default(), &body, meter)?;
        let Derived::Index(index) = tree else {
            return self.add_key(store, &key, number).map(|()| body.len());
        };
        let place = self.place_of(index)?;
        Ok(self.enter(store, place, (&key, number), (&stored, &body), meter)?.1)
    }

    fn derived(&self, tree: Derived) -> Result<&Slot> {
        Ok(match tree {
            Derived::Keys => &self.keys,
            Derived::Symbols => &self.symbols,
            Derived::Index(number) => &self.index(number)?.1,
        })
    }

    fn derived_mut(&mut self, tree: Derived) -> Result<&mut Slot> {
        Ok(match tree {
            Derived::Keys => &mut self.keys,
            Derived::Symbols => &mut self.symbols,
            Derived::Index(number) => {
                let place = self.place_of(number)?;
                &mut self.indexes[place].1
            }
        })
    }
}

/// Returns the entries that a damaged record has in an index, by reading all of the index. They have no
/// hints, so they equal no record's entries.
pub(super) fn entries_for(
    index: &Index,
    tree: &Tree,
    store: &impl Store,
    key: &[u8],
) -> Result<Entries> {
    let (id, mut values) = (index.oriented(key), vec![]);
    let mut cursor = Cursor::new(tree, store, &[], END, false)?;
    while cursor.advance(tree, store, &mut Meter::free())? {
        if let Some(value) = cursor.key().strip_suffix(&id[..])
            && index.decode(cursor.key(), cursor.value()?)?.id_length == id.len()
        {
            values.push(value.to_vec());
        }
    }
    values.sort();
    Ok(Entries { values, ..Entries::default() })
}

/// Turns damage into `None`, and leaves any other error as it is.
fn sound<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(_)) => Ok(None),
        other => other.map(Some),
    }
}
