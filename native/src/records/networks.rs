//! This module reads a collection by its networks, from its keys or from an index that starts with them.
//!
//! Where several records have the same network, the one that sorts last among them counts.

use super::{Index, Records, number_in};
use crate::document::key::{self, tag};
use crate::document::{Node, paths};
use crate::error::Result;
use crate::meter::Meter;
use crate::network::{self, Network};
use crate::store::Store;
use crate::tree::{Cursor, Tree};

/// Returns the keys of a `cidr` index: those of the networks that a filter would find at a path.
pub fn network_keys(
    document: Node,
    path: &paths::Parts,
    meter: &mut Meter,
) -> Result<Vec<Vec<u8>>> {
    let mut keys = vec![];
    paths::any(Some(document), path, true, meter, &mut |value, _| {
        keys.extend(value.and_then(Node::network).map(key::of_network_object));
        Ok(false)
    })?;
    Ok(keys)
}

/// A network, with the number and the key of its record.
pub struct Entry {
    pub network: Network,
    pub number: u64,
    pub key: Vec<u8>,
}

/// The tree that holds a collection's networks.
struct Source<'a> {
    tree: &'a Tree,
    index: Option<&'a Index>,
}

impl<'a> Source<'a> {
    #[inline]
    fn of(records: &'a Records, store: &impl Store, index: Option<u8>) -> Result<Self> {
        let tree = records.tree(store, index)?;
        Ok(Self { tree, index: index.map(|it| records.index(it)).transpose()?.map(|it| &*it.0) })
    }

    fn descends(&self) -> bool {
        self.index.is_some_and(Index::starts_descending)
    }

    /// Returns a cursor that goes up through all the networks, or else down from a bound.
    #[inline]
    fn cursor(&self, store: &impl Store, down_from: Option<Network>) -> Result<Cursor> {
        let mut edge = Vec::with_capacity(4 + network::MEMBER_BYTES);
        edge.extend([if self.index.is_some() { tag::OBJECT } else { tag::STRING }, tag::NETWORK]);
        down_from.into_iter().for_each(|bound| bound.write_key(&mut edge));
        if self.descends() {
            key::invert(&mut edge);
            return Cursor::new(
                self.tree,
                store,
                &edge,
                &[edge[0], edge[1], 0xFF],
                down_from.is_none(),
            );
        }
        edge.push(0xFF);
        Cursor::new(self.tree, store, &edge[..2], &edge, down_from.is_some())
    }

    #[inline]
    fn next(
        &self,
        store: &impl Store,
        cursor: &mut Cursor,
        meter: &mut Meter,
    ) -> Result<Option<Entry>> {
        if !cursor.advance(self.tree, store, meter)? {
            return Ok(None);
        }
        let (entry, value) = (cursor.key(), cursor.value()?);
        let rest = entry.get(2..).unwrap_or_default();
        let network = match self.descends() {
            true => Network::from_key(&rest.iter().map(|byte| !byte).collect::<Vec<_>>()),
            false => Network::from_key(rest),
        };
        let (number, key) = match self.index {
            Some(index) => {
                let payload = index.decode(entry, value)?;
                (payload.number, index.oriented(&entry[entry.len() - payload.id_length..]))
            }
            None => (number_in(entry, value)?, entry.to_vec()),
        };
        Ok(Some(Entry { network: network.ok_or_else(|| self.tree.damage())?, number, key }))
    }
}

/// Reads a collection's networks in order.
pub struct Networks {
    index: Option<u8>,
    cursor: Cursor,
}

impl Networks {
    pub fn new(records: &Records, store: &impl Store, index: Option<u8>) -> Result<Self> {
        Ok(Self { index, cursor: Source::of(records, store, index)?.cursor(store, None)? })
    }

    pub fn next(
        &mut self,
        records: &Records,
        store: &impl Store,
        meter: &mut Meter,
    ) -> Result<Option<Entry>> {
        Source::of(records, store, self.index)?.next(store, &mut self.cursor, meter)
    }
}

impl Records {
    /// Returns the record of the longest network that contains an address.
    pub fn look_up(
        &self,
        store: &impl Store,
        index: Option<u8>,
        address: Network,
    ) -> Result<Option<Vec<u8>>> {
        let source = Source::of(self, store, index)?;
        let found = network::longest_prefix(address, |bound| {
            let found =
                source.next(store, &mut source.cursor(store, Some(bound))?, &mut Meter::free())?;
            Ok(found.map(|entry| (entry.network, entry)))
        })?;
        found.map(|entry| self.fetch(store, &entry.key, entry.number)).transpose()
    }
}
