//! Kernels reach a transaction through [`Store`]. `storage/engine/tables.py` describes the tables.

use std::ops::{Deref, Range};

use crate::error::Result;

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

    /// Hints that the memory at some addresses, near a view, will soon be read.
    fn read_ahead(&self, _addresses: Range<usize>) {}

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()>;

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()>;
}
