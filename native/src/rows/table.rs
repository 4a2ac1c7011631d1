//! This module stores the rows of one typed collection.
//!
//! Rows are numbered, and are packed into *blocks* of about 16 KiB, each of which is one LMDB
//! value. A point read copies one row out of its block. A scan reads whole blocks. A write
//! transaction rewrites a block once, however many of the block's rows it changes. A row never
//! moves: a deleted row is zeroed and becomes *free*, to be used again.
//!
//! Each row is sealed by itself. A block begins with a *label*, which proves that it is the block that
//! was asked for: the block's number in four big-endian bytes, sealed with the collection's id.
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
const LABEL_BYTES: usize = 8;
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
        let (prefix, rows) =
            (id.to_be_bytes(), ((BLOCK_BYTES - LABEL_BYTES) / format.size()).max(1));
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

    fn label(&self, block: u64) -> [u8; LABEL_BYTES] {
        let key @ [.., a, b, c, d] = self.block_key(block);
        let [e, f, g, h] = checksum::crc32(&[&key]).to_le_bytes();
        [a, b, c, d, e, f, g, h]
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
        Ok(self.unless_free(number)?.ok_or(Damage::Row(number))?)
    }

    /// Lends the rows of a block, which are not verified. A block with the wrong label has none.
    #[inline]
    pub fn lend<T>(&self, block: u64, work: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let label = self.collection.label(block);
        let work = |bytes: &[u8]| work(bytes.strip_prefix(&label).unwrap_or_default());
        if let Some(bytes) = self.pending.get(&block) {
            return work(bytes);
        }
        let stored = self.store.get(Table::Blocks, &self.collection.block_key(block))?;
        work(stored.as_deref().unwrap_or_default())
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
        let key = self.collection.row_key(number);
        let id = self.store.get(Table::RowIds, &key)?;
        let id = id.as_deref().and_then(|id| unseal(&key, id));
        Ok([row, id.ok_or(Damage::Row(number))?].concat())
    }

    /// Returns the stored bytes of a row, unless it is free.
    pub fn unless_free(&self, number: u64) -> Result<Option<Vec<u8>>> {
        let (block, start) = self.collection.place(number);
        self.lend(block, |rows| {
            let row = rows.get(start..start + self.collection.format.size());
            let row = row.filter(|row| is_sound(&[], row)).ok_or(Damage::Row(number))?;
            (row[..REVISION_BYTES] != [0; 8]).then(|| self.with_id(number, row)).transpose()
        })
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
    /// record's stored bytes. `symbols` has the collection's numbers for the record's symbols.
    pub fn put(
        &mut self,
        totals: &mut Totals,
        record: &Record,
        (revision, symbols): (u64, &[u32]),
        number: Option<u64>,
    ) -> Result<(u64, Vec<u8>)> {
        let collection = self.collection;
        let mut row = Vec::with_capacity(collection.format.size() + record.id.len());
        row.extend_from_slice(&revision.to_le_bytes());
        row.extend_from_slice(record.body);
        number_symbols(&collection.format, &mut row[REVISION_BYTES..], symbols)?;
        row.extend_from_slice(&checksum::crc32(&[&row]).to_le_bytes());
        let number = number.map_or_else(|| self.allocate(totals), Ok)?;
        if collection.format.key().is_none() {
            let key = collection.row_key(number);
            self.store.put(Table::RowIds, &key, &seal(&key, record.id))?;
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

    fn allocate(&mut self, totals: &mut Totals) -> Result<u64> {
        let Self { collection, store, pending } = self;
        let first = (totals.count < totals.rows)
            .then(|| store.first_from(Table::FreeRows, &collection.prefix))
            .transpose()?;
        let listed =
            first.flatten().and_then(|(key, _)| big_endian(key.strip_prefix(&collection.prefix)?));
        if let Some(number) = listed {
            store.delete(Table::FreeRows, &collection.row_key(number))?;
            // The list has no checksums, so the row itself must say that it is free.
            if matches!(Rows { collection, store: *store, pending }.unless_free(number), Ok(None)) {
                return Ok(number);
            }
        }
        totals.rows += 1;
        Ok(totals.rows - 1)
    }

    fn write(&mut self, number: u64, row: &[u8]) -> Result<()> {
        let (block, start) = self.collection.place(number);
        if !self.pending.contains_key(&block) {
            if self.pending.len() >= MAX_PENDING_BLOCKS {
                self.flush()?;
            }
            let (mut bytes, label) =
                (Vec::with_capacity(BLOCK_BYTES), self.collection.label(block));
            let stored = self.store.get(Table::Blocks, &self.collection.block_key(block))?;
            bytes.extend_from_slice(stored.as_deref().unwrap_or(&label));
            if !bytes.starts_with(&label) || bytes.len() < LABEL_BYTES + start {
                return Err(Damage::Row(number).into());
            }
            self.pending.insert(block, bytes);
        }
        let (bytes, start) = (self.pending.entry(block).or_default(), LABEL_BYTES + start);
        bytes.resize(bytes.len().max(start + row.len()), 0);
        bytes[start..start + row.len()].copy_from_slice(row);
        Ok(())
    }
}

/// Replaces each symbol's index in the record's own list with its number in the collection.
fn number_symbols(format: &Format, body: &mut [u8], numbers: &[u32]) -> Result<()> {
    if body.len() != format.body_size() {
        return Err(Damage::Bytes.into());
    }
    for &offset in format.symbol_offsets() {
        let member = body[offset..].first_chunk_mut().ok_or(Damage::Bytes)?;
        if let Some(place) = u32::from_le_bytes(*member).checked_sub(1) {
            *member = numbers.get(place as usize).ok_or(Damage::Bytes)?.to_le_bytes();
        }
    }
    Ok(())
}

fn big_endian(bytes: &[u8]) -> Option<u64> {
    let number = || bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    (bytes.len() == NUMBER_BYTES).then(number)
}

#[cfg(test)]
mod tests;
