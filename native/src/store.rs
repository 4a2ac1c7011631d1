//! What a kernel needs of a transaction. `storage/engine/tables.py` describes the tables.

use std::ops::Deref;

use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Blocks,
    RowNumbers,
    RowIds,
    FreeRows,
    Symbols,
    SymbolNumbers,
}

impl Table {
    /// The tables' names in LMDB, in the order of the variants.
    pub const NAMES: [&str; 6] =
        ["blocks", "row_numbers", "row_ids", "free_rows", "symbols", "symbol_numbers"];
}

/// A key and its value.
pub type Entry<View> = (View, View);

/// Sorted tables of bytes. A view borrows the store, so none can be held across a change.
pub trait Store {
    type View<'a>: Deref<Target = [u8]>
    where
        Self: 'a;

    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Self::View<'_>>>;

    /// Returns the first entry whose key is at or above `key`.
    fn first_from(&self, table: Table, key: &[u8]) -> Result<Option<Entry<Self::View<'_>>>>;

    /// Returns the last entry whose key is below `key`.
    fn last_before(&self, table: Table, key: &[u8]) -> Result<Option<Entry<Self::View<'_>>>>;

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()>;

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()>;
}
