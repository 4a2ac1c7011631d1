//! A predicate is a filter that has been compiled to test many rows at once.
//!
//! It reads an absent field as zeros, and it does not skip free rows.
//! `storage/query/columnar/vector.py` builds a tree of predicates that allows for both.

use std::cmp::Ordering;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use multiversion::multiversion;

use super::dictionary::{Dictionary, UNKNOWN};
use super::word::{BATCH, Operand, Word};
use crate::error::Result;
use crate::meter::Meter;
use crate::network::Network;

/// Says whether the symbol with a given number passes.
pub type SymbolTest = Box<dyn Fn(u32) -> Result<bool> + Send + Sync>;

pub enum Predicate {
    Constant(bool),
    Not(Arc<Self>),
    All(Vec<Arc<Self>>),
    Any(Vec<Arc<Self>>),
    /// The word's lane (see [`Word`]) is between `low` and `high`, inclusive.
    Between {
        word: Word,
        low: u64,
        high: u64,
    },
    /// The word is too long for a lane, and its ordering against `operand` is in `accepted`.
    Text {
        word: Word,
        operand: Vec<u8>,
        accepted: Vec<Ordering>,
    },
    Among(Dictionary),
    Remainder {
        word: Word,
        divisor: i64,
        remainder: i64,
    },
    /// One of the bits in `mask` is set, or is clear if `clear` is true.
    AnyBit {
        word: Word,
        mask: u64,
        clear: bool,
    },
    /// The network that is stored in the word contains `network`.
    Contains {
        word: Word,
        network: Network,
    },
    /// The word's symbol passes `test`, which is called once for each distinct symbol.
    Symbol {
        word: Word,
        test: SymbolTest,
        answers: Mutex<HashMap<u32, bool>>,
    },
}

impl Predicate {
    /// Makes a predicate that compares a word with an operand, or returns `None` if their types
    /// differ. `accepted` must not be just `Less` and `Greater`, since that is not one range.
    pub fn compare(word: Word, accepted: &[Ordering], operand: Operand) -> Option<Self> {
        if let (Operand::Bytes(text), 9..) = (operand, word.size()) {
            return Some(Self::Text { word, operand: text.to_vec(), accepted: accepted.to_vec() });
        }
        let lane = word.lane_of(operand)?.clamp(-1, 1 << 64);
        let beyond = i128::from(!accepted.contains(&Ordering::Equal));
        let low = if accepted.contains(&Ordering::Less) { 0 } else { lane + beyond };
        let high = if accepted.contains(&Ordering::Greater) { 1 << 64 } else { lane - beyond };
        let (low, high) = (low.max(0), high.min(u64::MAX.into()));
        if low > high {
            return Some(Self::Constant(false));
        }
        Some(Self::Between { word, low: low as u64, high: high as u64 })
    }

    /// Returns how many bytes a row must have to hold all the words that the predicate reads.
    pub fn extent(&self) -> usize {
        match self {
            Self::Constant(_) => 0,
            Self::Not(child) => child.extent(),
            Self::All(children) | Self::Any(children) => {
                children.iter().map(|child| child.extent()).max().unwrap_or(0)
            }
            Self::Among(values) => values.words().iter().map(|word| word.end()).max().unwrap_or(0),
            Self::Between { word, .. }
            | Self::Text { word, .. }
            | Self::Remainder { word, .. }
            | Self::AnyBit { word, .. }
            | Self::Contains { word, .. }
            | Self::Symbol { word, .. } => word.end(),
        }
    }

    /// Tests up to [`BATCH`] rows, and writes one answer for each row to `out`.
    pub fn test(
        &self,
        rows: &[u8],
        size: usize,
        out: &mut [bool],
        meter: &mut Meter,
    ) -> Result<()> {
        meter.spend(out.len())?;
        match self {
            Self::Constant(answer) => out.fill(*answer),
            Self::Not(child) => {
                child.test(rows, size, out, meter)?;
                out.iter_mut().for_each(|answer| *answer = !*answer);
            }
            Self::All(children) | Self::Any(children) => {
                let (neutral, mut other) = (matches!(self, Self::All(_)), [false; BATCH]);
                let other = &mut other[..out.len()];
                out.fill(neutral);
                for child in children {
                    child.test(rows, size, other, meter)?;
                    if is_settled_after(out, other, neutral) {
                        break;
                    }
                }
            }
            leaf => leaf.test_leaf(rows, size, out)?,
        }
        Ok(())
    }

    /// Tests a predicate that has no children. This function is never inlined, so that its buffers
    /// are not on the stack at every level of a deep filter.
    #[inline(never)]
    fn test_leaf(&self, rows: &[u8], size: usize, out: &mut [bool]) -> Result<()> {
        let mut column = [0; BATCH];
        let column = &mut column[..out.len()];
        match self {
            &Self::Between { word, low, high } => {
                word.lanes(rows, size, column);
                between(column, low, high, out);
            }
            Self::Text { word, operand, accepted } => {
                let holds = |row| accepted.contains(&word.bytes(row).cmp(operand));
                fill(out, rows.chunks_exact(size).map(holds));
            }
            Self::Among(values) => {
                let mut numbers = [UNKNOWN; BATCH];
                values.find(rows, size, &mut numbers[..out.len()]);
                fill(out, numbers.iter().map(|&number| number != UNKNOWN));
            }
            &Self::Remainder { word, divisor, remainder } => {
                word.values(rows, size, column);
                // Only a division by 0 or -1 can fail, and the remainder of a division by -1 is 0.
                let left = |&bits: &u64| (bits as i64).checked_rem(divisor).unwrap_or(0);
                fill(out, column.iter().map(|bits| left(bits) == remainder));
            }
            &Self::AnyBit { word, mask, clear } => {
                word.values(rows, size, column);
                any_bit(column, mask, if clear { mask } else { 0 }, out);
            }
            &Self::Contains { word, network } => {
                let stored = |row| Network::from_member(word.bytes(row).try_into().ok()?);
                let holds = |row| stored(row).is_some_and(|stored| stored.contains(network));
                fill(out, rows.chunks_exact(size).map(holds));
            }
            Self::Symbol { word, test, answers } => {
                word.values(rows, size, column);
                let lock = || answers.lock().unwrap_or_else(PoisonError::into_inner);
                let mut known = lock();
                for ((answer, &bits), row) in out.iter_mut().zip(&*column).zip(rows.chunks(size)) {
                    let number = bits as u32;
                    *answer = if number == 0 || Word::REVISION.bytes(row) == [0; 8] {
                        false
                    } else if let Some(&passes) = known.get(&number) {
                        passes
                    } else {
                        drop(known); // The test may pause, and let other work run.
                        let passes = test(number)?;
                        known = lock();
                        *known.entry(number).or_insert(passes)
                    };
                }
            }
            Self::Constant(_) | Self::Not(_) | Self::All(_) | Self::Any(_) => {}
        }
        Ok(())
    }
}

fn fill(out: &mut [bool], answers: impl Iterator<Item = bool>) {
    out.iter_mut().zip(answers).for_each(|(place, answer)| *place = answer);
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512dq", "x86_64+avx2"))]
fn between(lanes: &[u64], low: u64, high: u64, out: &mut [bool]) {
    for (answer, lane) in out.iter_mut().zip(lanes) {
        *answer = lane.wrapping_sub(low) <= high.wrapping_sub(low);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512dq", "x86_64+avx2"))]
fn any_bit(values: &[u64], mask: u64, failing: u64, out: &mut [bool]) {
    for (answer, value) in out.iter_mut().zip(values) {
        *answer = value & mask != failing;
    }
}

/// Folds one child's answers into `out`, and says whether no later child could change them.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512dq", "x86_64+avx2"))]
fn is_settled_after(out: &mut [bool], child: &[bool], neutral: bool) -> bool {
    let mut open = false;
    for (answer, &other) in out.iter_mut().zip(child) {
        let still_neutral = (*answer == neutral) & (other == neutral);
        *answer = still_neutral == neutral;
        open |= still_neutral;
    }
    !open
}
