//! The tests share this module's fixed seed, generators and small in-memory collection.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::error::Result;
use crate::network::Network;
use crate::rows::{self, Collection, Field, Format, Kind, Pending, Record, Rows, Totals, Value};
use crate::store::{Entry, Store, Table};

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() }
}

/// Generates networks that share their leading bits often enough to nest and to repeat.
pub fn networks() -> impl Strategy<Value = Network> {
    (any::<bool>(), 0..16u128, 0..6u8, any::<bool>()).prop_map(|(is_v4, top, prefix, long)| {
        let (version, bits) = if is_v4 { (4, 32) } else { (6, 128) };
        let address = Network::new(version, top << (bits - 4) | top, bits).unwrap();
        address.widen(if long { bits - prefix } else { prefix })
    })
}

type Entries = BTreeMap<(Table, Vec<u8>), Vec<u8>>;

impl Store for &mut Entries {
    type View<'a>
        = &'a [u8]
    where
        Self: 'a;

    fn get(&self, table: Table, key: &[u8]) -> Result<Option<&[u8]>> {
        Ok(BTreeMap::get(self, &(table, key.to_vec())).map(Vec::as_slice))
    }

    fn first_from(&self, table: Table, key: &[u8]) -> Result<Option<Entry<&[u8]>>> {
        Ok(in_table(table, self.range((table, key.to_vec())..).next()))
    }

    fn last_before(&self, table: Table, key: &[u8]) -> Result<Option<Entry<&[u8]>>> {
        Ok(in_table(table, self.range(..(table, key.to_vec())).next_back()))
    }

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.insert((table, key.to_vec()), value.to_vec());
        Ok(())
    }

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.remove(&(table, key.to_vec()));
        Ok(())
    }
}

type Found<'a> = (&'a (Table, Vec<u8>), &'a Vec<u8>);

fn in_table(table: Table, found: Option<Found<'_>>) -> Option<Entry<&[u8]>> {
    found.filter(|(key, _)| key.0 == table).map(|(key, value)| (&key.1[..], &value[..]))
}

/// A collection keyed by a network, with a score and a symbol. Three of its rows fill a block.
pub struct Fixture {
    pub entries: Entries,
    pub totals: Totals,
    collection: Collection,
    pending: Pending,
}

impl Fixture {
    /// This is the offset of the score in a row.
    pub const SCORE_AT: usize = 32;

    pub fn new() -> Self {
        let score = Kind::Integer { bytes: 4, signed: true };
        let fields = vec![
            Field::new(0, "net", 0, None, Kind::Network),
            Field::new(1, "score", Self::SCORE_AT - rows::REVISION_BYTES, None, score),
            Field::new(2, "sign", 28, None, Kind::Symbol),
        ];
        let collection = Collection::new(1, Arc::new(Format::new(fields, Some(0), 5000).unwrap()));
        Self {
            entries: Entries::new(),
            totals: Totals::default(),
            collection,
            pending: Pending::new(),
        }
    }

    /// Returns the same data as a new process would find it.
    pub fn reopened(mut self) -> Self {
        self.rows().flush().unwrap();
        Self { entries: self.entries, totals: self.totals, ..Self::new() }
    }

    pub fn rows(&mut self) -> Rows<'_, &mut Entries, &mut Pending> {
        Rows { collection: &self.collection, store: &mut self.entries, pending: &mut self.pending }
    }

    pub fn put(&mut self, network: Network, score: i64, created: bool) {
        let format = self.collection.format.clone();
        let mut body = vec![0; format.body_size()];
        let values = [Value::Network(network), Value::Integer(score), Value::Symbol(1)];
        assert!(
            format.fields().iter().zip(values).all(|(field, value)| field.write(&mut body, value))
        );
        let record =
            Record { key: &network.id_key(), body: &body, symbols: &[sign(score)], id: &[] };
        let mut totals = self.totals;
        self.rows().put(&mut totals, &record, 1, created).unwrap();
        self.totals = totals;
    }

    pub fn delete(&mut self, network: Network) {
        let mut totals = self.totals;
        self.rows().delete(&mut totals, &network.id_key()).unwrap();
        self.totals = totals;
    }

    /// Returns a record's JSON without its `net`, which its `_id` repeats.
    pub fn read(&mut self, network: Network) -> Result<Option<String>> {
        let rows = self.rows();
        let Some(stored) = rows.get(&network.id_key())? else { return Ok(None) };
        let Collection { format, symbols, .. } = rows.collection;
        let mut out = vec![];
        rows::print(&mut out, format, format.split(&stored)?.0, &[], &mut |out, number| {
            crate::json::write_string(out, &symbols.text(&rows.store, number)?);
            Ok(())
        })?;
        let text = String::from_utf8(out).unwrap();
        let (start, end) = (text.find(r#","net""#).unwrap(), text.find(r#","score""#).unwrap());
        Ok(Some([&text[..start], &text[end..]].concat()))
    }

    pub fn json(network: Network, score: i64) -> String {
        format!(r#"{{"_id":"{network}","score":{score},"sign":"{}"}}"#, sign(score))
    }
}

fn sign(score: i64) -> &'static str {
    if score < 0 { "minus" } else { "plus" }
}
