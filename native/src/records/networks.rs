//! This module reads a collection by its networks, from its keys or from an index that starts with them.
//!
//! Where several records have the same network, the one that sorts last among them counts.

use super::{Index, Records, number_in};
use crate::document::key::{self, tag};
use crate::document::{Node, paths};
use crate::error::{Damage, Error, Result};
use crate::meter::Meter;
use crate::network::{self, Network};
use crate::store::Store;
use crate::tree::{Cursor, END, Tree};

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

/// A network, with the number of its record.
#[derive(Clone, Copy)]
pub struct Entry {
    pub network: Network,
    pub number: u64,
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

    fn tag(&self) -> [u8; 2] {
        [if self.index.is_some() { tag::OBJECT } else { tag::STRING }, tag::NETWORK]
    }

    /// Returns a cursor over the networks whose keys are below `edge`, or begin with it.
    fn cursor(&self, store: &impl Store, edge: &[u8], goes_up: bool) -> Result<Cursor> {
        if !self.descends() {
            return Cursor::new(self.tree, store, &self.tag(), &[edge, END].concat(), !goes_up);
        }
        let mut low = edge.to_vec();
        key::invert(&mut low);
        Cursor::new(self.tree, store, &low, &[&low[..2], END].concat(), goes_up)
    }

    fn next(
        &self,
        store: &impl Store,
        cursor: &mut Cursor,
        meter: &mut Meter,
    ) -> Result<Option<Entry>> {
        let found = cursor.advance(self.tree, store, meter)?;
        found.then(|| self.entry(cursor.key(), cursor.value()?)).transpose()
    }

    /// Returns the last network that is not above a bound.
    #[inline]
    fn greatest(&self, store: &impl Store, bound: Network) -> Result<Option<Entry>> {
        let mut edge = Vec::with_capacity(4 + network::MEMBER_BYTES);
        edge.extend(self.tag());
        bound.write_key(&mut edge);
        edge.extend(END);
        if !self.descends()
            && let Some(place) = self.tree.last_in_block(store, &edge)?
        {
            let is_network = place.key().starts_with(&self.tag());
            return is_network.then(|| self.entry(place.key(), place.value()?)).transpose();
        }
        edge.pop();
        self.next(store, &mut self.cursor(store, &edge, false)?, &mut Meter::free())
    }

    #[inline]
    fn entry(&self, entry: &[u8], value: &[u8]) -> Result<Entry> {
        let rest = entry.get(2..).unwrap_or_default();
        let network = match self.descends() {
            true => Network::from_key(&rest.iter().map(|byte| !byte).collect::<Vec<_>>()),
            false => Network::from_key(rest),
        };
        let number = match self.index {
            Some(index) => index.decode(entry, value)?.number,
            None => number_in(entry, value)?,
        };
        Ok(Entry { network: network.ok_or_else(|| self.tree.damage())?, number })
    }
}

/// Reads a collection's networks in order.
pub struct Networks {
    index: Option<u8>,
    cursor: Cursor,
}

impl Networks {
    pub fn new(records: &Records, store: &impl Store, index: Option<u8>) -> Result<Self> {
        let source = Source::of(records, store, index)?;
        Ok(Self { index, cursor: source.cursor(store, &source.tag(), true)? })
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
    /// Finds the longest network that contains an address.
    ///
    /// `missed` may be a lower address that no network contains. That shortens the search, since no
    /// network that starts at or before it can reach this address.
    #[inline]
    pub fn find_network(
        &self,
        store: &impl Store,
        index: Option<u8>,
        address: Network,
        missed: Option<Network>,
    ) -> Result<Option<Entry>> {
        let source = Source::of(self, store, index)?;
        network::longest_prefix(address, |bound| {
            let found =
                (Some(bound) > missed).then(|| source.greatest(store, bound)).transpose()?;
            Ok(found.flatten().filter(|it| Some(it.network) > missed).map(|it| (it.network, it)))
        })
    }

    /// Returns the stored bytes of a network's record.
    pub fn record_of(
        &self,
        store: &impl Store,
        index: Option<u8>,
        entry: Entry,
    ) -> Result<Vec<u8>> {
        self.fetch(store, &[], entry.number).or_else(|error| {
            let key = match (&error, index) {
                (Error::Damaged(_), None) => Some(entry.network.id_key()),
                (Error::Damaged(_), _) => {
                    self.keys_of(store, &[entry.number])?.pop().map(|it| it.1)
                }
                _ => None,
            };
            Err(key.map_or(error, |key| Damage::Record(key).into()))
        })
    }
}
