//! This module stores one collection's records and indexes, within one transaction.
//!
//! Each record has a *number*, which it keeps until it is deleted. The tree of keys gives the number for
//! an `_id`'s order key, as a varint. A typed collection keeps the record in the row of that number. Any
//! other keeps it in the tree of documents, under the number in five big-endian bytes. New documents get
//! rising numbers, so they are appended to that tree however scattered their ids are.
//!
//! A record's *stored bytes* start with its revision, in eight bytes. For a document, its body follows.

mod index;
mod mending;
mod networks;
mod walk;
mod write;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

pub use index::{Computed, Index};
pub use mending::Derived;
pub use networks::{Networks, network_keys};
pub use walk::{Examined, Match, Plan, Range, Walk, position_of};

use crate::document::{self, Node, print};
use crate::error::{Damage, Error, Result};
use crate::meter::Meter;
use crate::rows::{self, REVISION_BYTES, Rows};
use crate::store::{Store, Table};
use crate::tree::{Cursor, END, Layering, Style, Tree};
use crate::{filter, varint};

/// A block of this size fills one page of 4 KiB, less LMDB's header.
const PAGE_BLOCK_BYTES: usize = 4080;
/// Every point read verifies and searches a block of keys, so four of those share a page.
const KEYS: Style =
    Style { table: Table::Keys, block_bytes: 980, layering: Layering::Leveled, summarize: None };
/// This tree gives the number of each symbol's text, as a varint.
const SYMBOLS: Style = Style { table: Table::SymbolNumbers, ..KEYS };
const DOCUMENTS: Style = Style {
    table: Table::Documents,
    block_bytes: PAGE_BLOCK_BYTES,
    layering: Layering::InPlace,
    summarize: Some(|stored, summary| {
        filter::summarize(stored.get(REVISION_BYTES..).unwrap_or_default(), summary)
    }),
};

/// These are the stored bytes of a document that was in a damaged block, until it is deleted or
/// replaced. They are no body, so every read of them fails.
const LOST: [u8; 9] = [0xFF; 9];

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub count: u64,
    pub bytes: u64,
    /// This counts the numbers that were ever given out, those of free rows included.
    pub rows: u64,
    pub symbols: u32,
}

/// A validated record. It uses no collection's symbol numbers, so it is valid on every node.
pub struct Record<'a> {
    pub key: &'a [u8],
    /// In a row's body, each symbol is stored as its index in `symbols`, counted from 1.
    pub body: &'a [u8],
    pub symbols: &'a [&'a str],
    pub id: &'a [u8],
}

/// A tree that is opened when it is first used.
struct Slot {
    style: Style,
    number: u8,
    tree: OnceLock<Tree>,
}

impl Slot {
    fn new(style: Style, number: u8) -> Self {
        Self { style, number, tree: OnceLock::new() }
    }

    fn create(&mut self, id: u32) {
        self.tree = Tree::new(self.style, id, self.number).into();
    }

    #[inline]
    fn open(&self, store: &impl Store, id: u32) -> Result<&Tree> {
        if let Some(tree) = self.tree.get() {
            return Ok(tree);
        }
        let tree = Tree::open(store, self.style, id, self.number)?;
        Ok(self.tree.get_or_init(|| tree))
    }

    fn open_mut(&mut self, store: &impl Store, id: u32) -> Result<&mut Tree> {
        self.open(store, id)?;
        Ok(self.tree.get_mut().ok_or(Damage::Bytes)?)
    }

    /// Reads a number from the tree of keys or of symbols.
    #[inline]
    fn number(&self, store: &impl Store, id: u32, key: &[u8]) -> Result<Option<u64>> {
        let tree = self.open(store, id)?;
        match tree.get(store, key)? {
            Some(entry) => number_in(key, &entry).map(Some),
            None => tree.whole().map(|_| None),
        }
    }

    fn put_number(&mut self, store: &impl Store, id: u32, key: &[u8], number: u64) -> Result<()> {
        let mut entry = Vec::with_capacity(8);
        varint::write(&mut entry, number);
        self.open_mut(store, id).map(|tree| tree.put(key.to_vec(), entry))
    }
}

enum Home {
    Documents(Slot),
    Rows(Arc<rows::Collection>, rows::Pending),
}

pub struct Records {
    id: u32,
    keys: Slot,
    /// Only a typed collection uses this.
    symbols: Slot,
    home: Home,
    indexes: Vec<(Arc<Index>, Slot)>,
}

impl Records {
    pub fn new(id: u32, rows: Option<Arc<rows::Collection>>, indexes: Vec<Arc<Index>>) -> Self {
        let documents = || Home::Documents(Slot::new(DOCUMENTS, 0));
        let home = rows.map_or_else(documents, |rows| Home::Rows(rows, rows::Pending::new()));
        let indexes = indexes.into_iter().map(|index| (index.clone(), index.slot())).collect();
        Self { id, keys: Slot::new(KEYS, 0), symbols: Slot::new(SYMBOLS, 0), home, indexes }
    }

    pub fn number(&self, store: &impl Store, key: &[u8]) -> Result<Option<u64>> {
        self.keys.number(store, self.id, key)
    }

    pub fn symbol_number(&self, store: &impl Store, text: &str) -> Result<Option<u32>> {
        let look_up = || self.symbols.number(store, self.id, text.as_bytes());
        let symbols = &self.rows(store).ok_or(Damage::Bytes)?.collection.symbols;
        symbols.number(text, || Ok(look_up()?.map(|number| number as u32)))
    }

    pub fn get(&self, store: &impl Store, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.number(store, key)?.map(|number| self.fetch(store, key, number)).transpose()
    }

    /// Returns the stored bytes of a record that exists. Its key serves only to name it in an error.
    pub fn fetch(&self, store: &impl Store, key: &[u8], number: u64) -> Result<Vec<u8>> {
        let found = match &self.home {
            Home::Documents(slot) => slot.open(store, self.id)?.get(store, &document_key(number)),
            Home::Rows(collection, pending) => {
                Rows { collection, store, pending }.row(number).map(Some)
            }
        };
        naming(
            key,
            found.and_then(|found| Ok(found.filter(|it| *it != LOST).ok_or(Damage::Bytes)?)),
        )
    }

    /// Returns numbered documents in the order of their insertion, or against it, starting after a
    /// number. It stops once it has `bytes`. A typed collection has no such order, and gives none.
    pub fn inserted(
        &self,
        store: &impl Store,
        (after, reverse): (Option<u64>, bool),
        bytes: usize,
        meter: &mut Meter,
    ) -> Result<Vec<(u64, Vec<u8>)>> {
        let (mut found, mut size) = (vec![], 0);
        let Some(documents) = self.documents(store)? else { return Ok(found) };
        let (low, high) = match after.map(|number| document_key(number.min((1 << 40) - 1))) {
            Some(key) if reverse => (vec![], key.to_vec()),
            Some(key) => ([&key[..], &[0]].concat(), END.to_vec()),
            None => (vec![], END.to_vec()),
        };
        let mut cursor = Cursor::new(documents, store, &low, &high, reverse)?;
        while size < bytes && cursor.advance(documents, store, meter)? {
            let stored = cursor.value().ok().filter(|it| *it != LOST);
            let stored = stored.ok_or_else(|| documents.damage())?;
            size += stored.len();
            found.push((document_number(cursor.key()), stored.to_vec()));
        }
        Ok(found)
    }

    /// Returns a record as a body that is not compressed. A row becomes BSON with typed values.
    #[inline]
    pub fn body<'a>(&self, store: &impl Store, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        match &self.home {
            Home::Documents(_) => {
                document::expand(stored.get(REVISION_BYTES..).ok_or(Damage::Bytes)?)
            }
            Home::Rows(rows, _) => {
                let (body, id) = rows.format.split(stored)?;
                Ok(rows::as_document(&rows.format, body, id, &|it| rows.symbols.text(store, it))?
                    .into())
            }
        }
    }

    /// Writes a record as JSON.
    #[inline]
    pub fn print(&self, store: &impl Store, out: &mut Vec<u8>, stored: &[u8]) -> Result<()> {
        let Home::Rows(rows, _) = &self.home else {
            return print::print(out, Node::of_body(&self.body(store, stored)?)?, 0).map(drop);
        };
        let (body, id) = rows.format.split(stored)?;
        rows::print(out, &rows.format, body, id, &|number| rows.symbols.text(store, number))
    }

    pub fn rows<'a, S>(&'a self, store: &'a S) -> Option<Rows<'a, S>> {
        let Home::Rows(collection, pending) = &self.home else { return None };
        Some(Rows { collection, store, pending })
    }

    pub fn is_typed(&self) -> bool {
        matches!(self.home, Home::Rows(..))
    }

    /// Returns the tree of an index, or else the tree of keys, unless it is being rebuilt.
    pub fn tree(&self, store: &impl Store, index: Option<u8>) -> Result<&Tree> {
        self.any_tree(store, index)?.whole()
    }

    pub fn any_tree(&self, store: &impl Store, index: Option<u8>) -> Result<&Tree> {
        index
            .map_or(Ok(&self.keys), |number| self.index(number).map(|it| &it.1))?
            .open(store, self.id)
    }

    pub fn documents(&self, store: &impl Store) -> Result<Option<&Tree>> {
        let Home::Documents(slot) = &self.home else { return Ok(None) };
        slot.open(store, self.id).map(Some)
    }

    /// Names the record that a damaged row holds, by searching for the key that has the row's number.
    pub fn blame(&self, store: &impl Store, error: Error) -> Error {
        let Error::Damaged(Damage::Row(number)) = error else { return error };
        let found = self.keys_of(store, &[number]).unwrap_or_default();
        found.into_iter().next().map_or(error, |(_, key)| Damage::Record(key).into())
    }

    fn index(&self, number: u8) -> Result<&(Arc<Index>, Slot)> {
        let found = self.indexes.iter().find(|(index, _)| index.number == number);
        Ok(found.ok_or(Damage::Tree(Table::Indexes, number))?)
    }
}

fn number_in(key: &[u8], mut entry: &[u8]) -> Result<u64> {
    Ok(varint::read(&mut entry).ok_or_else(|| Damage::Record(key.to_vec()))?)
}

fn document_number(key: &[u8]) -> u64 {
    key.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

fn document_key(number: u64) -> [u8; 5] {
    let [.., a, b, c, d, e] = number.to_be_bytes();
    [a, b, c, d, e]
}

/// Says which record was being read when damage was found.
fn naming<T>(key: &[u8], result: Result<T>) -> Result<T> {
    result.map_err(|error| match error {
        Error::Damaged(_) if !key.is_empty() => Damage::Record(key.to_vec()).into(),
        other => other,
    })
}
