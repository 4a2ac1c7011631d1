//! This module stores the rows of one typed collection.
//!
//! Rows are numbered, and are packed into *blocks* of about 16 KiB, each of which is one LMDB
//! value. A point read finds a key's row number, then copies that row out of its block. A scan
//! reads whole blocks. A write transaction rewrites a block once, however many of the block's rows
//! it changes. A row never moves: a deleted row is zeroed and becomes *free*, to be used again.
//!
//! A record's *stored bytes* are its row, followed by its encoded `_id` if no field provides the
//! `_id`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Format, REVISION_BYTES, Symbols};
use crate::checksum::{self, is_sound, seal, unseal};
use crate::error::{Damage, Error, Result};
use crate::network::{self, Network};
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

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub count: u64,
    /// This counts the rows that were ever allocated, free ones included.
    pub rows: u64,
    pub symbols: u32,
}

/// A validated record. It uses no collection's symbol numbers, so it is valid on every node.
pub struct Record<'a> {
    pub key: &'a [u8],
    /// In the body, each symbol is stored as its index in `symbols`, counted from 1.
    pub body: &'a [u8],
    pub symbols: &'a [&'a str],
    pub id: &'a [u8],
}

/// This holds the blocks that a write transaction has changed and has not yet put in the store.
pub type Pending = BTreeMap<u64, Vec<u8>>;

/// Reads and writes a collection's rows within one transaction.
pub struct Rows<'a, S, P = &'a Pending> {
    pub collection: &'a Collection,
    pub store: S,
    pub pending: P,
}

impl<S: Store, P: std::ops::Deref<Target = Pending>> Rows<'_, S, P> {
    /// Returns the stored bytes of the record with this key, if there is one.
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let entry = self.store.get(Table::RowNumbers, &self.collection.key(key))?;
        entry.map(|entry| self.follow(key, &entry)).transpose()
    }

    /// Returns the stored bytes that `entry`, a key's value in the table of row numbers, points to.
    pub fn follow(&self, key: &[u8], entry: &[u8]) -> Result<Vec<u8>> {
        let stored = row_number(entry).map(|number| self.sound_row(number)).transpose()?;
        Ok(stored.flatten().ok_or_else(|| Damage::Record(key.to_vec()))?)
    }

    /// Returns the stored bytes of a row that is known to be in use.
    pub fn row(&self, number: u64) -> Result<Vec<u8>> {
        self.sound_row(number)?.ok_or_else(|| self.blame(number))
    }

    /// Returns the record of the longest network that contains an address. The collection must be
    /// keyed by a network.
    pub fn look_up(&self, address: Network) -> Result<Option<Vec<u8>>> {
        let mut above = self.collection.key(&network::ID_TAG);
        let head = above.len();
        let found = network::longest_prefix(address, |bound| {
            above.truncate(head);
            bound.write_key(&mut above);
            above.push(0xFF);
            let before = self.store.last_before(Table::RowNumbers, &above)?;
            let Some((key, entry)) = before.filter(|(key, _)| key.starts_with(&above[..head]))
            else {
                return Ok(None);
            };
            let network = Network::from_key(&key[head..]);
            Ok(Some((network.ok_or_else(|| Damage::Record(key[4..].to_vec()))?, (key, entry))))
        })?;
        found.map(|(key, entry)| self.follow(&key[4..], &entry)).transpose()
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
        Err(self.blame(block * rows_per_block + sound as u64))
    }

    /// Returns the stored bytes of a verified row, by appending its `_id` if that is stored apart.
    pub fn with_id(&self, number: u64, row: &[u8]) -> Result<Vec<u8>> {
        if self.collection.format.key().is_some() {
            return Ok(row.to_vec());
        }
        let id = self.store.get(Table::RowIds, &self.collection.row_key(number))?;
        Ok([row, id.as_deref().and_then(unseal).ok_or_else(|| self.blame(number))?].concat())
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

    /// Returns the error for a corrupt row. The row's own content cannot be trusted to identify the
    /// record, so this searches for the key that points to the row.
    fn blame(&self, number: u64) -> Error {
        let mut from = self.collection.key(&[]);
        while let Ok(Some((key, entry))) = self.store.first_from(Table::RowNumbers, &from) {
            if !key.starts_with(&self.collection.prefix) || *key < *from {
                break;
            }
            if row_number(&entry) == Some(number) {
                return Damage::Record(key[4..].to_vec()).into();
            }
            from = [&key, &[0][..]].concat();
        }
        Damage::Row(number).into()
    }
}

impl<S: Store> Rows<'_, S, &mut Pending> {
    /// Stores a record, and returns its stored bytes. `created` says that its key is new.
    pub fn put(
        &mut self,
        totals: &mut Totals,
        record: &Record,
        revision: u64,
        created: bool,
    ) -> Result<Vec<u8>> {
        let collection = self.collection;
        let mut row = Vec::with_capacity(collection.format.size() + record.id.len());
        row.extend_from_slice(&revision.to_le_bytes());
        row.extend_from_slice(record.body);
        self.number_symbols(totals, &mut row[REVISION_BYTES..], record.symbols)?;
        row.extend_from_slice(&checksum::crc32(&[&row]).to_le_bytes());
        let number = if created { self.allocate(totals)? } else { self.number(record.key)? };
        if created {
            let entry = seal(&[], &number.to_be_bytes()[8 - NUMBER_BYTES..]);
            self.store.put(Table::RowNumbers, &collection.key(record.key), &entry)?;
        }
        if collection.format.key().is_none() {
            self.store.put(Table::RowIds, &collection.row_key(number), &seal(&[], record.id))?;
        }
        self.write(number, &row)?;
        row.extend_from_slice(record.id);
        Ok(row)
    }

    /// Deletes a record that is known to exist.
    pub fn delete(&mut self, totals: &mut Totals, key: &[u8]) -> Result<()> {
        let (collection, number) = (self.collection, self.number(key)?);
        self.store.delete(Table::RowNumbers, &collection.key(key))?;
        self.store.put(Table::FreeRows, &collection.row_key(number), &[])?;
        if collection.format.key().is_none() {
            self.store.delete(Table::RowIds, &collection.row_key(number))?;
        }
        totals.count = totals.count.saturating_sub(1);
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
            let number = match symbols.number(&self.store, text)? {
                Some(number) => number,
                None => {
                    totals.symbols += 1;
                    symbols.add(&mut self.store, totals.symbols, text)?;
                    totals.symbols
                }
            };
            *member = number.to_le_bytes();
        }
        Ok(())
    }

    fn number(&self, key: &[u8]) -> Result<u64> {
        let entry = self.store.get(Table::RowNumbers, &self.collection.key(key))?;
        Ok(entry.as_deref().and_then(row_number).ok_or_else(|| Damage::Record(key.to_vec()))?)
    }

    fn allocate(&mut self, totals: &mut Totals) -> Result<u64> {
        totals.count += 1;
        if totals.count > totals.rows {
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
            rows.extend_from_slice(self.block(block)?.as_deref().unwrap_or_default());
            self.pending.insert(block, rows);
        }
        let rows = self.pending.entry(block).or_default();
        rows.resize(rows.len().max(start + row.len()), 0);
        rows[start..start + row.len()].copy_from_slice(row);
        Ok(())
    }
}

fn row_number(entry: &[u8]) -> Option<u64> {
    unseal(entry).and_then(big_endian)
}

fn big_endian(bytes: &[u8]) -> Option<u64> {
    let number = || bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    (bytes.len() == NUMBER_BYTES).then(number)
}

#[cfg(test)]
mod tests;
