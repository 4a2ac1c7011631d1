//! The tests share this module's fixed seed, generators and small in-memory collection.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::error::Result;
use crate::meter::Meter;
use crate::network::Network;
use crate::records::{Record, Records, Totals};
use crate::rows::{self, Collection, Field, Format, Kind, Rows, Value};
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

pub type Entries = BTreeMap<(Table, Vec<u8>), Vec<u8>>;

impl Store for Entries {
    type View<'a> = &'a [u8];

    fn get(&self, table: Table, key: &[u8]) -> Result<Option<&[u8]>> {
        Ok(BTreeMap::get(self, &(table, key.to_vec())).map(Vec::as_slice))
    }

    fn first_from(&self, table: Table, key: &[u8]) -> Result<Option<Entry<&[u8]>>> {
        let found = self.range((table, key.to_vec())..).next();
        Ok(found.filter(|(key, _)| key.0 == table).map(|(key, value)| (&key.1[..], &value[..])))
    }

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        assert!(key.len() <= 511, "LMDB would refuse the key");
        self.insert((table, key.to_vec()), value.to_vec());
        Ok(())
    }

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.remove(&(table, key.to_vec()));
        Ok(())
    }
}

/// A collection keyed by a network, with a score and a symbol. Three of its rows fill a block.
pub struct Fixture {
    pub entries: Entries,
    pub totals: Totals,
    records: Records,
}

impl Fixture {
    /// This is the offset of the score in a row.
    pub const SCORE_AT: usize = 32;

    pub fn new() -> Self {
        let mut records = Self::records();
        records.create();
        Self { entries: Entries::new(), totals: Totals::default(), records }
    }

    fn records() -> Records {
        let score = Kind::Integer { bytes: 4, signed: true };
        let fields = vec![
            Field::new(0, "net", 0, None, Kind::Network),
            Field::new(1, "score", Self::SCORE_AT - rows::REVISION_BYTES, None, score),
            Field::new(2, "sign", 28, None, Kind::Symbol),
        ];
        let collection = Collection::new(1, Arc::new(Format::new(fields, Some(0), 5000).unwrap()));
        Records::new(1, Some(Arc::new(collection)), vec![])
    }

    /// Returns the same data as a new process would find it.
    pub fn reopened(mut self) -> Self {
        self.records.flush(&mut self.entries).unwrap();
        Self { records: Self::records(), ..self }
    }

    pub fn rows(&self) -> Rows<'_, Entries> {
        self.records.rows(&self.entries).unwrap()
    }

    pub fn put(&mut self, network: Network, score: i64, created: bool) {
        let format = self.rows().collection.format.clone();
        let mut body = vec![0; format.body_size()];
        let values = [Value::Network(network), Value::Integer(score), Value::Symbol(1)];
        assert!(
            format.fields().iter().zip(values).all(|(field, value)| field.write(&mut body, value))
        );
        let record =
            Record { key: &network.id_key(), body: &body, symbols: &[sign(score)], id: &[] };
        let prepared =
            self.records.prepare(&self.entries, (&record, created), 0, &mut Meter::free());
        self.records.put(&mut self.entries, &mut self.totals, prepared.unwrap(), 1).unwrap();
    }

    pub fn delete(&mut self, network: Network) {
        self.records
            .delete(&mut self.entries, &mut self.totals, &network.id_key(), &mut Meter::free())
            .unwrap();
    }

    /// Returns a record's JSON without its `net`, which its `_id` repeats.
    pub fn read(&mut self, network: Network) -> Result<Option<String>> {
        let rows = self.rows();
        let Some(stored) = self.records.get(rows.store, &network.id_key())? else {
            return Ok(None);
        };
        let Collection { format, symbols, .. } = rows.collection;
        let mut out = vec![];
        let symbol = |number| symbols.text(rows.store, number);
        rows::print(&mut out, format, format.split(&stored)?.0, &[], &symbol)?;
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
