//! A scan counts, selects or groups the rows of a typed collection that pass a filter.
//!
//! It reads each block in place, verifies the block with one CRC, and tests it a column at a time.
//! The loops over columns are compiled for AVX2 and AVX-512 as well as for the baseline, and the
//! best version that the processor supports is chosen at run time.

mod dictionary;
mod group;
mod predicate;
mod top;
mod word;

use std::ops::Range;
use std::time::{Duration, Instant};

pub use dictionary::Dictionary;
pub use group::{Accumulator, Operation};
pub use predicate::Predicate;
pub use top::{Rank, Top};
pub use word::{BATCH, Encoding, Operand, Word};

use crate::error::{Damage, Result};
use crate::meter::Meter;
use crate::rows::Rows;
use crate::store::Store;
use crate::trail::Trail;

/// A column is a word that may be absent from some rows.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub word: Word,
    /// For an optional word, this is the index in the row of the bit that says it is present.
    pub bit: Option<usize>,
}

impl Column {
    fn extent(self) -> usize {
        self.word.end().max(self.bit.map_or(0, |bit| bit / 8 + 1))
    }

    fn is_in(self, row: &[u8]) -> bool {
        self.bit.is_none_or(|bit| row[bit / 8] >> (bit % 8) & 1 == 1)
    }
}

/// Converts the bits that [`Word::values`] gave to a float.
fn number(bits: u64, is_float: bool) -> f64 {
    if is_float { f64::from_bits(bits) } else { bits as i64 as f64 }
}

/// Holds up to [`BATCH`] consecutive rows, and says which of them pass the filter.
struct Batch<'a> {
    first: u64,
    rows: &'a [u8],
    passing: &'a [bool],
}

impl Batch<'_> {
    fn places(&self) -> impl Iterator<Item = usize> {
        self.passing.iter().enumerate().filter_map(|(at, &passes)| passes.then_some(at))
    }
}

pub struct Group {
    pub first_row: u64,
    pub count: u64,
}

/// Makes one pass over a collection's rows.
pub struct Scan<'a, S> {
    pub rows: &'a Rows<'a, S>,
    /// This is the number of rows, free ones included.
    pub total: u64,
    pub predicate: &'a Predicate,
    pub meter: Meter<'a>,
    /// This is the time spent on checksums so far.
    pub verifying: Duration,
    pub trail: Trail,
}

impl<S: Store> Scan<'_, S> {
    pub fn blocks(&self) -> Range<u64> {
        0..self.total.div_ceil(self.rows.collection.rows_per_block())
    }

    /// Returns how many rows of these blocks pass, and how many were tested.
    pub fn count(&mut self, blocks: impl Iterator<Item = u64>) -> Result<(usize, usize)> {
        let (mut passed, mut tested) = (0, 0);
        self.visit(blocks, 0, |batch| {
            passed += batch.passing.iter().map(|&passes| u16::from(passes)).sum::<u16>() as usize;
            tested += batch.passing.len();
            Ok(())
        })?;
        Ok((passed, tested))
    }

    /// Returns the numbers of the rows that pass.
    pub fn numbers(&mut self) -> Result<Vec<u64>> {
        let mut numbers = vec![];
        self.visit(self.blocks(), 0, |batch| {
            numbers.extend(batch.places().map(|at| batch.first + at as u64));
            Ok(())
        })?;
        Ok(numbers)
    }

    /// Returns the stored bytes of the rows that pass, except for those that `top` rules out.
    pub fn select(
        &mut self,
        blocks: Range<u64>,
        mut top: Option<&mut Top>,
    ) -> Result<Vec<Vec<u8>>> {
        let (rows, size, mut found) = (self.rows, self.rows.collection.format.size(), vec![]);
        self.visit(blocks, top.as_ref().map_or(0, |top| top.rank.extent()), |batch| {
            for at in batch.places() {
                let row = &batch.rows[at * size..][..size];
                let rank = top.as_ref().map_or(0.0, |top| top.rank.of(row));
                if top.as_mut().is_none_or(|top| top.offer(rank)) {
                    found.push((rank, rows.with_id(batch.first + at as u64, row)?));
                }
            }
            Ok(())
        })?;
        if let Some(top) = top {
            top.tighten();
            found.retain(|&(rank, _)| top.admits(rank));
        }
        Ok(found.into_iter().map(|(_, stored)| stored).collect())
    }

    /// Groups the rows that pass by their values of `key`, and adds them to the accumulators.
    /// `grown` is called with the number of new groups, so that it can enforce a memory limit.
    pub fn group(
        &mut self,
        key: Vec<Word>,
        accumulators: &mut [Accumulator],
        grown: impl Fn(usize) -> Result<()>,
    ) -> Result<Vec<Group>> {
        let size = self.rows.collection.format.size();
        let ends = accumulators.iter().map(|accumulator| accumulator.column.extent());
        let extent = ends.chain(key.iter().map(|word| word.end())).max().unwrap_or(0);
        let mut dictionary = Dictionary::new(key);
        let (mut groups, mut chosen) = (Vec::<Group>::new(), Vec::with_capacity(BATCH));
        self.visit(self.blocks(), extent, |batch| {
            let (mut numbers, known) = ([0; BATCH], groups.len());
            dictionary.find(batch.rows, size, &mut numbers[..batch.passing.len()]);
            chosen.clear();
            for at in batch.places() {
                if numbers[at] == dictionary::UNKNOWN {
                    numbers[at] = dictionary.number(&batch.rows[at * size..][..size]);
                    if numbers[at] as usize == groups.len() {
                        groups.push(Group { first_row: batch.first + at as u64, count: 0 });
                    }
                }
                groups[numbers[at] as usize].count += 1;
                chosen.push((at, numbers[at]));
            }
            if groups.len() > known {
                grown(groups.len() - known)?;
            }
            for accumulator in &mut *accumulators {
                accumulator.add(batch.rows, size, &chosen, groups.len());
            }
            Ok(())
        })?;
        Ok(groups)
    }

    /// Verifies and tests the blocks, and passes each batch of rows to `visit`. `extent` is how
    /// many bytes of each row `visit` will read.
    fn visit(
        &mut self,
        blocks: impl Iterator<Item = u64>,
        extent: usize,
        mut visit: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let collection = self.rows.collection;
        let (size, per_block) = (collection.format.size(), collection.rows_per_block());
        if extent.max(self.predicate.extent()) > size {
            return Err(Damage::Bytes.into());
        }
        let mut passing = [false; BATCH];
        for block in blocks {
            let (table, start) = (self.rows, block * per_block);
            table.lend(block, |bytes| {
                self.trail.visit(bytes, |ahead| table.store.read_ahead(ahead));
                let started = Instant::now();
                table.verify(block, bytes, per_block.min(self.total.saturating_sub(start)))?;
                self.verifying += started.elapsed();
                self.meter.spend(bytes.len() / 16)?;
                for (rows, first) in bytes.chunks(BATCH * size).zip((start..).step_by(BATCH)) {
                    let passing = &mut passing[..rows.len() / size];
                    self.predicate.test(rows, size, passing, &mut self.meter)?;
                    visit(&Batch { first, rows, passing })?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
