//! A list of entries in memory, on their way into blocks.

use std::cmp::Ordering;
use std::ops::Range;

/// The values lie together, so any stretch of them can be compressed without a copy.
#[derive(Default)]
pub struct Entries {
    keys: Vec<u8>,
    values: Vec<u8>,
    spans: Vec<Span>,
}

struct Span {
    key: Range<usize>,
    value: Range<usize>,
    is_tombstone: bool,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.len() + self.values.len()
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        let (key_at, value_at) = (self.keys.len(), self.values.len());
        self.keys.extend_from_slice(key);
        self.values.extend_from_slice(value.unwrap_or_default());
        let (key, is_tombstone) = (key_at..self.keys.len(), value.is_none());
        self.spans.push(Span { key, value: value_at..self.values.len(), is_tombstone });
    }

    /// Removes the entries before an index. Their memory is kept for the entries to come.
    pub fn drop_before(&mut self, index: usize) {
        let first = self.spans.get(index).map(|span| (span.key.start, span.value.start));
        let (keys, values) = first.unwrap_or((self.keys.len(), self.values.len()));
        self.keys.drain(..keys);
        self.values.drain(..values);
        self.spans.drain(..index);
        for Span { key, value, .. } in &mut self.spans {
            (*key, *value) =
                (key.start - keys..key.end - keys, value.start - values..value.end - values);
        }
    }

    pub fn key(&self, index: usize) -> &[u8] {
        &self.keys[self.spans[index].key.clone()]
    }

    pub fn value(&self, index: usize) -> Option<&[u8]> {
        let span = &self.spans[index];
        (!span.is_tombstone).then(|| &self.values[span.value.clone()])
    }

    pub fn range(&self, chosen: Range<usize>) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        chosen.map(|index| (self.key(index), self.value(index)))
    }

    pub fn values(&self, chosen: Range<usize>) -> &[u8] {
        let spans = &self.spans[chosen];
        spans
            .first()
            .zip(spans.last())
            .map_or(&[], |(a, z)| &self.values[a.value.start..z.value.end])
    }

    /// Returns the index of the first entry whose key is at or above `bound`.
    pub fn index_of(&self, bound: &[u8]) -> usize {
        self.spans.partition_point(|span| self.keys[span.key.clone()] < *bound)
    }
}

impl<'a> FromIterator<(&'a [u8], Option<&'a [u8]>)> for Entries {
    fn from_iter<I: IntoIterator<Item = (&'a [u8], Option<&'a [u8]>)>>(source: I) -> Self {
        let mut entries = Self::default();
        source.into_iter().for_each(|(key, value)| entries.push(key, value));
        entries
    }
}

/// Returns the length of the prefix that two keys share.
#[inline]
pub fn shared_bytes(one: &[u8], other: &[u8]) -> usize {
    let mut start = 0;
    for (a, b) in one.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0) {
        match u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b) {
            0 => start += 8,
            difference => return start + difference.trailing_zeros() as usize / 8,
        }
    }
    start + one[start..].iter().zip(&other[start..]).take_while(|(a, b)| a == b).count()
}

/// Returns how many bytes two keys share, and their order. Most keys differ early, so this is faster
/// than a call of `memcmp`.
#[inline]
pub fn compare(one: &[u8], other: &[u8]) -> (usize, Ordering) {
    let shared = shared_bytes(one, other);
    (shared, one.get(shared).cmp(&other.get(shared)))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn keys_compare_as_slices_do(
            prefix in vec(any::<u8>(), 0..20),
            tails in [vec(any::<u8>(), 0..12), vec(any::<u8>(), 0..12)],
        ) {
            let [one, other] = tails.map(|tail| [&prefix[..], &tail].concat());
            let shared = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
            prop_assert_eq!(compare(&one, &other), (shared, one.cmp(&other)));
        }
    }
}
