//! This module reads one scalar from each of many rows, as a column.

use multiversion::multiversion;

use crate::rows::REVISION_BYTES;

/// At most this many rows are processed at once, so that their columns stay in the L1 cache.
pub const BATCH: usize = 256;
const SIGN: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Signed,
    Unsigned,
    Float,
    /// The word is one bit of a byte, counted from the lowest bit.
    Bit(u8),
    /// The word is bytes that compare lexicographically. Only such a word may exceed eight bytes.
    Bytes,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

/// A word is a scalar at a fixed offset in every row.
///
/// A word of up to eight bytes is read as a *lane*: an unsigned number that sorts as the value
/// does. So one vectorised comparison serves every type.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    offset: usize,
    size: usize,
    encoding: Encoding,
}

impl Word {
    /// The revision is the first word of every row. It is zero in a free row.
    pub const REVISION: Self =
        Self { offset: 0, size: REVISION_BYTES, encoding: Encoding::Unsigned };

    /// Makes a word at `offset` from the start of the row, or returns `None` if no row could have
    /// it.
    pub fn new(offset: usize, size: usize, encoding: Encoding) -> Option<Self> {
        let sizes = match encoding {
            Encoding::Signed | Encoding::Unsigned => 1..=8,
            Encoding::Float => 8..=8,
            Encoding::Bit(bit) => 1..=usize::from(bit < 8),
            Encoding::Bytes => 1..=usize::MAX,
        };
        (sizes.contains(&size) && offset.checked_add(size)? >= 8).then_some(Self {
            offset,
            size,
            encoding,
        })
    }

    pub fn size(self) -> usize {
        self.size
    }

    pub fn end(self) -> usize {
        self.offset + self.size
    }

    pub fn encoding(self) -> Encoding {
        self.encoding
    }

    pub fn bytes(self, row: &[u8]) -> &[u8] {
        &row[self.offset..self.end()]
    }

    /// Returns an operand's lane, or `None` if the operand is of another type than the word.
    /// An integer may lie outside the word's range, and then so does its lane.
    pub fn lane_of(self, operand: Operand) -> Option<i128> {
        match (self.encoding, operand) {
            (Encoding::Signed, Operand::Integer(number)) => {
                Some(number.saturating_add(1 << (8 * self.size - 1)))
            }
            (Encoding::Unsigned | Encoding::Bit(_), Operand::Integer(number)) => Some(number),
            (Encoding::Float, Operand::Float(number)) => Some(float_lane(number.to_bits()).into()),
            (Encoding::Bytes, Operand::Bytes(bytes))
                if bytes.len() == self.size && self.size <= 8 =>
            {
                Some(bytes.iter().fold(0, |sum, &byte| sum << 8 | i128::from(byte)))
            }
            _ => None,
        }
    }

    /// Reads the lane of each row. A lane is less than 2 to the power of the word's bits.
    pub fn lanes(self, rows: &[u8], row_size: usize, out: &mut [u64]) {
        self.gather(rows, row_size, out);
        to_lanes(out, self.spare_bits(), self.encoding);
    }

    /// Reads each row's value as the bits of an `i64`, or of an `f64` if the word is a float.
    pub fn values(self, rows: &[u8], row_size: usize, out: &mut [u64]) {
        self.gather(rows, row_size, out);
        to_values(out, self.spare_bits(), self.encoding == Encoding::Signed);
    }

    fn spare_bits(self) -> u32 {
        64 - 8 * self.size.min(8) as u32
    }

    /// Loads the eight bytes that end where the word ends. Every row starts with an eight-byte
    /// revision, so those bytes always lie within the row.
    fn gather(self, rows: &[u8], row_size: usize, out: &mut [u64]) {
        let end = self.end();
        for (bits, row) in out.iter_mut().zip(rows.chunks_exact(row_size)) {
            *bits = row[..end].last_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes));
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512dq", "x86_64+avx2"))]
fn to_lanes(column: &mut [u64], spare: u32, encoding: Encoding) {
    let each = column.iter_mut();
    match encoding {
        Encoding::Signed => each.for_each(|bits| *bits = (*bits ^ SIGN) >> spare),
        Encoding::Unsigned => each.for_each(|bits| *bits >>= spare),
        Encoding::Bit(bit) => each.for_each(|bits| *bits = *bits >> (56 + bit) & 1),
        Encoding::Float => each.for_each(|bits| *bits = float_lane(*bits)),
        Encoding::Bytes => each.for_each(|bits| *bits = bits.swap_bytes() << spare >> spare),
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512dq", "x86_64+avx2"))]
fn to_values(column: &mut [u64], spare: u32, signed: bool) {
    for bits in column {
        *bits = if signed { (*bits as i64 >> spare) as u64 } else { *bits >> spare };
    }
}

/// Returns the lane of a float. Positive and negative zero get the same lane.
#[inline(always)]
fn float_lane(bits: u64) -> u64 {
    if bits & SIGN == 0 { bits | SIGN } else { bits.wrapping_neg() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Returns the lane that is read from a row, having checked that the operand has the same one.
    fn lane(encoding: Encoding, member: &[u8], operand: Operand) -> u64 {
        let word = Word::new(8, member.len(), encoding).unwrap();
        let (row, mut lanes) = ([&[0xAB; 8], member].concat(), [0]);
        word.lanes(&row, row.len(), &mut lanes);
        assert_eq!(word.lane_of(operand), Some(lanes[0].into()));
        lanes[0]
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn lanes_sort_as_values_do(integers: [i16; 2], floats: [f64; 2], texts: [[u8; 3]; 2]) {
            let [a, b] = integers
                .map(|n| lane(Encoding::Signed, &n.to_le_bytes(), Operand::Integer(n.into())));
            prop_assert_eq!(a.cmp(&b), integers[0].cmp(&integers[1]));
            let [a, b] = floats.map(|n| lane(Encoding::Float, &n.to_le_bytes(), Operand::Float(n)));
            prop_assert_eq!(Some(a.cmp(&b)), floats[0].partial_cmp(&floats[1]));
            let [a, b] = texts.map(|text| lane(Encoding::Bytes, &text, Operand::Bytes(&text)));
            prop_assert_eq!(a.cmp(&b), texts[0].cmp(&texts[1]));
        }
    }
}
