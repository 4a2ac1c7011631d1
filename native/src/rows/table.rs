//! This module stores the rows of one typed collection.
//!
//! Rows are numbered, and are packed into *blocks* of about 16 KiB, each of which is one LMDB
//! value. A point read copies one row out of its block. A scan
//! reads whole blocks. A write transaction rewrites a block once, however many of the block's rows
//! it changes. A row never moves: a deleted row is zeroed and becomes *free*, to be used again.
//!
//! A record's *stored bytes* are its row, followed by its encoded `_id` if no field provides the
//! `_id`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Format, REVISION_BYTES, Symbols};
use crate::checksum::{self, is_sound, seal, unseal};
use crate::error::{Damage, Result};
use crate::records::{Record, Totals};
use crate::store::{Store, Table};

/// A block fills four pages of 4 KiB, less LMDB's header. This size is part of the data format.
const BLOCK_BYTES: usize = 16_368;
const NUMBER_BYTES: usize = 5;
const MAX_PENDING_BLOCKS: usize = 256;

/// Holds the facts about a collection that stay the same from one transaction to the next.
pub struct Collection {
    pub format: Arc<Format>,
    pub symbols: Symbols,
    prefix: [u8; 4],
    rows_per_block: u64,
    full_block_crc: u32,
}

impl Collection {
    pub fn new(id: u32, format: Arc<Format>) -> Self {
        let (prefix, rows) = (id.to_be_bytes(), (BLOCK_BYTES / format.size()).max(1));
        let full_block_crc = checksum::of_joined(format.size(), rows);
        let symbols = Symbols::new(prefix);
        Self { format, symbols, prefix, rows_per_block: rows as u64, full_block_crc }
    }

    pub fn rows_per_block(&self) -> u64 {
        self.rows_per_block
    }

    fn key(&self, rest: &[u8]) -> Vec<u8> {
        [&self.prefix, rest].concat()
    }

    fn row_key(&self, number: u64) -> Vec<u8> {
        self.key(&number.to_be_bytes()[8 - NUMBER_BYTES..])
    }

    fn block_key(&self, block: u64) -> [u8; 8] {
        (u64::from(u32::from_be_bytes(self.prefix)) << 32 | block & 0xFFFF_FFFF).to_be_bytes()
    }

    /// Returns the number of a row's block, and the row's offset within that block.
    fn place(&self, number: u64) -> (u64, usize) {
        (number / self.rows_per_block, (number % self.rows_per_block) as usize * self.format.size())
    }
}

/// This holds the blocks that a write transaction has changed and has not yet put in the store.
pub type Pending = BTreeMap<u64, Vec<u8>>;

/// Reads a collection's rows within one transaction.
pub struct Rows<'a, S> {
    pub collection: &'a Collection,
    pub store: &'a S,
    pub pending: &'a Pending,
}

impl<S: Store> Rows<'_, S> {
    /// Returns the stored bytes of a row that is known to be in use.
    pub fn row(&self, number: u64) -> Result<Vec<u8>> {
        Ok(self.sound_row(number)?.ok_or(Damage::Row(number))?)
    }

    /// Returns a block as it is in the store. Call [`Self::verify`] before trusting it.
    pub fn block(&self, block: u64) -> Result<Option<S::View<'_>>> {
        self.store.get(Table::Blocks, &self.collection.block_key(block))
    }

    /// Checks that a block holds `count` sound rows.
    pub fn verify(&self, block: u64, rows: &[u8], count: u64) -> Result<()> {
        let Collection { format, rows_per_block, full_block_crc, .. } = self.collection;
        let whole = rows.len() == count as usize * format.size();
        if whole && count == *rows_per_block && checksum::crc32(&[rows]) == *full_block_crc {
            return Ok(());
        }
        let sound = rows.chunks_exact(format.size()).take_while(|row| is_sound(&[], row)).count();
        if whole && sound as u64 == count {
            return Ok(());
        }
        Err(Damage::Row(block * rows_per_block + sound as u64).into())
    }

    /// Returns the stored bytes of a verified row, by appending its `_id` if that is stored apart.
    pub fn with_id(&self, number: u64, row: &[u8]) -> Result<Vec<u8>> {
        if self.collection.format.key().is_some() {
            return Ok(row.to_vec());
        }
        let id = self.store.get(Table::RowIds, &self.collection.row_key(number))?;
        Ok([row, id.as_deref().and_then(unseal).ok_or(Damage::Row(number))?].concat())
    }

    fn sound_row(&self, number: u64) -> Result<Option<Vec<u8>>> {
        let (block, start) = self.collection.place(number);
        let copy = |rows: &[u8]| {
            let row = rows.get(start..start + self.collection.format.size());
            let in_use = |row: &&[u8]| is_sound(&[], row) && row[..REVISION_BYTES] != [0; 8];
            row.filter(in_use).map(|row| self.with_id(number, row)).transpose()
        };
        match self.pending.get(&block) {
            Some(rows) => copy(rows),
            None => copy(self.block(block)?.as_deref().unwrap_or_default()),
        }
    }
}

/// Changes a collection's rows within one transaction.
pub struct RowWriter<'a, S> {
    pub collection: &'a Collection,
    pub store: &'a mut S,
    pub pending: &'a mut Pending,
}

impl<S: Store> RowWriter<'_, S> {
    /// Stores a record in the row that it has, or else in a new one. Returns the row's number and the
    /// record's stored bytes.
    pub fn put(
        &mut self,
        totals: &mut Totals,
        record: &Record,
        revision: u64,
        number: Option<u64>,
    ) -> Result<(u64, Vec<u8>)> {
        let collection = self.collection;
        let mut row = Vec::with_capacity(collection.format.size() + record.id.len());
        row.extend_from_slice(&revision.to_le_bytes());
        row.extend_from_slice(record.body);
        self.number_symbols(totals, &mut row[REVISION_BYTES..], record.symbols)?;
        row.extend_from_slice(&checksum::crc32(&[&row]).to_le_bytes());
        let number = number.map_or_else(|| self.allocate(totals), Ok)?;
        if collection.format.key().is_none() {
            self.store.put(Table::RowIds, &collection.row_key(number), &seal(&[], record.id))?;
        }
        self.write(number, &row)?;
        row.extend_from_slice(record.id);
        Ok((number, row))
    }

    pub fn delete(&mut self, number: u64) -> Result<()> {
        let collection = self.collection;
        self.store.put(Table::FreeRows, &collection.row_key(number), &[])?;
        if collection.format.key().is_none() {
            self.store.delete(Table::RowIds, &collection.row_key(number))?;
        }
        self.write(number, &seal(&[], &vec![0; collection.format.size() - checksum::BYTES]))
    }

    /// Puts the changed blocks in the store.
    pub fn flush(&mut self) -> Result<()> {
        while let Some((block, rows)) = self.pending.pop_first() {
            self.store.put(Table::Blocks, &self.collection.block_key(block), &rows)?;
        }
        Ok(())
    }

    /// Replaces each symbol's index in the record's own list with its number in this collection.
    fn number_symbols(
        &mut self,
        totals: &mut Totals,
        body: &mut [u8],
        texts: &[&str],
    ) -> Result<()> {
        let Collection { format, symbols, .. } = self.collection;
        if body.len() != format.body_size() {
            return Err(Damage::Bytes.into());
        }
        for &offset in format.symbol_offsets() {
            let member = body[offset..].first_chunk_mut().ok_or(Damage::Bytes)?;
            let Some(place) = u32::from_le_bytes(*member).checked_sub(1) else { continue };
            let text = texts.get(place as usize).ok_or(Damage::Bytes)?;
            let number = match symbols.number(self.store, text)? {
                Some(number) => number,
                None => {
                    totals.symbols += 1;
                    symbols.add(self.store, totals.symbols, text)?;
                    totals.symbols
                }
            };
            *member = number.to_le_bytes();
        }
        Ok(())
    }

    fn allocate(&mut self, totals: &mut Totals) -> Result<u64> {
        if totals.count >= totals.rows {
            totals.rows += 1;
            return Ok(totals.rows - 1);
        }
        let prefix = &self.collection.prefix;
        let number = (self.store.first_from(Table::FreeRows, prefix)?)
            .and_then(|(key, _)| key.strip_prefix(prefix).and_then(big_endian))
            .ok_or(Damage::Row(totals.rows))?;
        self.store.delete(Table::FreeRows, &self.collection.row_key(number))?;
        Ok(number)
    }

    fn write(&mut self, number: u64, row: &[u8]) -> Result<()> {
        let (block, start) = self.collection.place(number);
        if !self.pending.contains_key(&block) {
            if self.pending.len() >= MAX_PENDING_BLOCKS {
                self.flush()?;
            }
            let mut rows = Vec::with_capacity(BLOCK_BYTES);
            let stored = self.store.get(Table::Blocks, &self.collection.block_key(block))?;
            rows.extend_from_slice(stored.as_deref().unwrap_or_default());
            self.pending.insert(block, rows);
        }
        let rows = self.pending.entry(block).or_default();
        rows.resize(rows.len().max(start + row.len()), 0);
        rows[start..start + row.len()].copy_from_slice(row);
        Ok(())
    }
}

fn big_endian(bytes: &[u8]) -> Option<u64> {
    let number = || bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    (bytes.len() == NUMBER_BYTES).then(number)
}

#[cfg(test)]
mod tests;
