//! This module computes and verifies the checksums of stored values.
//!
//! A *sealed* value ends with the CRC-32 of the bytes before it, little-endian. The value is
//! *sound* if that checksum is right. The CRC of a sound value, checksum included, is always the
//! same number. It follows that the CRC of many sound values, concatenated, depends only on their
//! sizes. So a scan verifies a whole block of rows in one pass, and a write has no second checksum
//! to maintain.

use std::sync::LazyLock;

use crc32fast::Hasher;

pub const BYTES: usize = 4;
const RESIDUE: u32 = 0x2144_DF1C;
const POLYNOMIAL: u32 = 0xEDB8_8320;
/// Up to this length, any two sound values differ in at least four bits. So two flipped bits are
/// never taken for one, and worse damage is taken for one at most once in 45,000 times.
const MAX_MENDED_BYTES: usize = 11_450;

/// A blank hasher is cloned for each use, because making a new one probes the processor's features.
static BLANK: LazyLock<Hasher> = LazyLock::new(Hasher::new);

/// Returns the CRC-32 of the concatenated parts.
pub fn crc32(parts: &[&[u8]]) -> u32 {
    let mut hasher = BLANK.clone();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

/// Returns `content` followed by its checksum, which also covers `key`.
pub fn seal(key: &[u8], content: &[u8]) -> Vec<u8> {
    [content, &crc32(&[key, content]).to_le_bytes()].concat()
}

pub fn is_sound(key: &[u8], value: &[u8]) -> bool {
    value.len() >= BYTES && crc32(&[key, value]) == RESIDUE
}

/// Returns the content of a sealed value, if the value is sound.
pub fn unseal<'v>(key: &[u8], value: &'v [u8]) -> Option<&'v [u8]> {
    is_sound(key, value).then(|| &value[..value.len() - BYTES])
}

/// Returns the place of the one flipped bit that keeps a value from being sound, if there is one.
fn flipped_bit(key: &[u8], value: &[u8]) -> Option<usize> {
    let bits = 8 * Some(value.len()).filter(|it| key.len() + it <= MAX_MENDED_BYTES)?;
    // A flipped bit changes the CRC by a number that depends only on its distance from the end.
    let (change, mut wanted) = (crc32(&[key, value]) ^ RESIDUE, 1);
    (0..bits).rev().find(|_| {
        wanted = (wanted >> 1) ^ ((wanted & 1) * POLYNOMIAL);
        wanted == change
    })
}

/// Returns a sealed value as it was before one bit flipped, or as it is if it is sound.
pub fn mend(key: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    let mut mended = value.to_vec();
    if !is_sound(key, value) {
        let bit = flipped_bit(key, value)?;
        mended[bit / 8] ^= 1 << (bit % 8);
    }
    is_sound(key, &mended).then_some(mended)
}

/// Returns the CRC that any `count` sealed values of `size` bytes each have when concatenated.
pub fn of_joined(size: usize, count: usize) -> u32 {
    crc32(&[&seal(&[], &vec![0; size - BYTES]).repeat(count)])
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn it_is_the_crc_of_zlib() {
        assert_eq!(crc32(&[b"1234", b"56789"]), 0xCBF4_3926);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_flipped_bit_is_found(content in vec(any::<u8>(), 0..300), bit: usize) {
            let mut value = seal(&[], &content);
            prop_assert_eq!(unseal(&[], &value), Some(&content[..]));
            let bit = bit % (8 * value.len());
            value[bit / 8] ^= 1 << (bit % 8);
            prop_assert_eq!(unseal(&[], &value), None);
        }

        #[test]
        fn one_flipped_bit_is_mended_and_two_are_not(
            content in vec(any::<u8>(), 0..300),
            bits: [usize; 2],
        ) {
            let (sound, mut value) = (seal(b"key", &content), seal(b"key", &content));
            let [one, other] = bits.map(|bit| bit % (8 * sound.len()));
            value[one / 8] ^= 1 << (one % 8);
            prop_assert_eq!(mend(b"key", &value), Some(sound.clone()));
            value[other / 8] ^= 1 << (other % 8);
            prop_assert_eq!(mend(b"key", &value), (one == other).then_some(sound));
        }

        #[test]
        fn joined_values_have_a_known_crc(rows in vec(vec(any::<u8>(), 12), 0..40)) {
            let joined: Vec<u8> = rows.iter().flat_map(|row| seal(&[], row)).collect();
            prop_assert_eq!(crc32(&[&joined]), of_joined(16, rows.len()));
        }
    }
}
