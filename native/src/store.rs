//! Kernels reach a transaction through [`Store`]. `storage/engine/tables.py` describes the tables.

use std::cell::RefCell;
use std::ops::{Deref, Range};
use std::rc::Rc;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Blocks,
    RowIds,
    FreeRows,
    Symbols,
    SymbolNumbers,
    Totals,
    Keys,
    Documents,
    Indexes,
}

impl Table {
    /// These are the tables' names in LMDB, in the order of the variants.
    pub const NAMES: [&str; 9] = [
        "blocks",
        "row_ids",
        "free_rows",
        "symbols",
        "symbol_numbers",
        "totals",
        "keys",
        "documents",
        "indexes",
    ];
}

/// An entry is a key and its value.
pub type Entry<View> = (View, View);

/// A store holds sorted tables of bytes. A view borrows the store, so it cannot outlive a change.
pub trait Store {
    type View<'a>: Deref<Target = [u8]>
    where
        Self: 'a;

    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Self::View<'_>>>;

    /// Returns the first entry whose key is at or above `key`.
    fn first_from(&self, table: Table, key: &[u8]) -> Result<Option<Entry<Self::View<'_>>>>;

    /// Hints that the memory at some addresses, near a view, will soon be read. Returns whether any of
    /// it has to come from the disk.
    fn read_ahead(&self, _addresses: Range<usize>) -> bool {
        false
    }

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()>;

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()>;
}

/// Reads from a store, and keeps the block of rows that it got last. Rows that are read in order mostly
/// share their block with the one before.
pub struct Recent<'s, S: Store + 's> {
    store: &'s S,
    last: RefCell<Option<Kept<S::View<'s>>>>,
}

type Kept<View> = (Vec<u8>, Rc<View>);

pub struct Shared<View>(Rc<View>);

impl<View: Deref<Target = [u8]>> Deref for Shared<View> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<'s, S: Store> Recent<'s, S> {
    pub fn new(store: &'s S) -> Self {
        Self { store, last: None.into() }
    }
}

impl<'s, S: Store> Store for Recent<'s, S> {
    type View<'a>
        = Shared<S::View<'s>>
    where
        Self: 'a;

    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Self::View<'_>>> {
        if let (Table::Blocks, Some((_, value))) =
            (table, self.last.borrow().as_ref().filter(|it| it.0 == key))
        {
            return Ok(Some(Shared(value.clone())));
        }
        let found = self.store.get(table, key)?.map(Rc::new);
        if let (Table::Blocks, Some(value)) = (table, &found) {
            self.last.replace(Some((key.to_vec(), value.clone())));
        }
        Ok(found.map(Shared))
    }

    fn first_from(&self, table: Table, key: &[u8]) -> Result<Option<Entry<Self::View<'_>>>> {
        Ok(self
            .store
            .first_from(table, key)?
            .map(|(key, value)| (Shared(key.into()), Shared(value.into()))))
    }

    fn put(&mut self, _: Table, _: &[u8], _: &[u8]) -> Result<()> {
        Err(Error::Caller("This store is only read.".into()))
    }

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.put(table, key, &[])
    }
}
