//! A dictionary numbers the distinct values of some words, for `$in` and for the keys of groups.

use foldhash::HashMap;

use super::word::{BATCH, Operand, Word};

/// [`Dictionary::find`] gives this for a value that is not in the dictionary.
pub const UNKNOWN: u32 = u32::MAX;

/// Maps the values of some words to numbers. If the words take at most eight bytes together, they
/// are packed into one integer, which is much quicker to hash.
pub struct Dictionary {
    words: Vec<Word>,
    is_narrow: bool,
    narrow: HashMap<u64, u32>,
    wide: HashMap<Box<[u8]>, u32>,
}

impl Dictionary {
    pub fn new(words: Vec<Word>) -> Self {
        let is_narrow = words.iter().fold(0, |sum, word| word.size().saturating_add(sum)) <= 8;
        Self { words, is_narrow, narrow: HashMap::default(), wide: HashMap::default() }
    }

    pub fn words(&self) -> &[Word] {
        &self.words
    }

    /// Adds a value, given as one operand for each word. Returns `None` if an operand does not fit.
    pub fn add(&mut self, operands: &[Operand]) -> Option<()> {
        let (mut narrow, mut wide) = (0, vec![]);
        for (at, &word) in self.words.iter().enumerate() {
            match *operands.get(at)? {
                Operand::Bytes(text) if word.size() > 8 => append_text(&mut wide, text),
                operand => {
                    let lane =
                        word.lane_of(operand).filter(|lane| lane >> (8 * word.size()) == 0)?;
                    narrow = shift_in(narrow, word, lane as u64);
                    wide.extend_from_slice(&(lane as u64).to_le_bytes());
                }
            }
        }
        if self.is_narrow {
            self.add_narrow(narrow)
        } else {
            self.add_wide(&wide)
        };
        Some(())
    }

    /// Gives each row the number of its value, or [`UNKNOWN`].
    pub fn find(&self, rows: &[u8], row_size: usize, out: &mut [u32]) {
        if self.is_narrow {
            for (number, key) in out.iter_mut().zip(self.narrow_keys(rows, row_size)) {
                *number = self.narrow.get(&key).copied().unwrap_or(UNKNOWN);
            }
        } else {
            let mut key = vec![];
            for (number, row) in out.iter_mut().zip(rows.chunks_exact(row_size)) {
                self.wide_key(row, &mut key);
                *number = self.wide.get(&key[..]).copied().unwrap_or(UNKNOWN);
            }
        }
    }

    /// Returns the number of one row's value. A new value gets the next number.
    pub fn number(&mut self, row: &[u8]) -> u32 {
        if self.is_narrow {
            return self.add_narrow(self.narrow_keys(row, row.len())[0]);
        }
        let mut key = vec![];
        self.wide_key(row, &mut key);
        self.add_wide(&key)
    }

    fn add_narrow(&mut self, key: u64) -> u32 {
        let next = self.narrow.len() as u32;
        *self.narrow.entry(key).or_insert(next)
    }

    fn add_wide(&mut self, key: &[u8]) -> u32 {
        let next = self.wide.len() as u32;
        *self.wide.entry(key.into()).or_insert(next)
    }

    fn narrow_keys(&self, rows: &[u8], row_size: usize) -> [u64; BATCH] {
        let (mut keys, mut lanes) = ([0; BATCH], [0; BATCH]);
        let lanes = &mut lanes[..rows.len() / row_size];
        for &word in &self.words {
            word.lanes(rows, row_size, lanes);
            keys.iter_mut().zip(&*lanes).for_each(|(key, &lane)| *key = shift_in(*key, word, lane));
        }
        keys
    }

    fn wide_key(&self, row: &[u8], key: &mut Vec<u8>) {
        key.clear();
        for word in &self.words {
            if word.size() > 8 {
                append_text(key, word.bytes(row));
            } else {
                let mut lane = [0];
                word.lanes(row, row.len(), &mut lane);
                key.extend_from_slice(&lane[0].to_le_bytes());
            }
        }
    }
}

fn shift_in(key: u64, word: Word, lane: u64) -> u64 {
    key.unbounded_shl(8 * word.size() as u32) | lane
}

/// Appends text to a key without its padding of zeros, so that a wide field makes a short key.
fn append_text(key: &mut Vec<u8>, text: &[u8]) {
    let length = text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    key.extend_from_slice(&length.to_le_bytes());
    key.extend_from_slice(&text[..length]);
}
