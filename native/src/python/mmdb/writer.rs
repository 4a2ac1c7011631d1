//! These functions write a MaxMind DB file of both families. It keeps IPv4 in `::/96`.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter};

use foldhash::HashMap;
use maxminddb::Reader;
use maxminddb_writer::Database;
use maxminddb_writer::metadata::IpVersion;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::{Serialize, Serializer, ser};

use super::value_error;
use crate::document::{Node, Value, print};
use crate::python::buffer::View;
use crate::python::networks::PyNetwork;

const MAPPED: u128 = 0xFFFF << 32;
const IPV4_DEPTH: u8 = 96;
const PART_BYTES: usize = 256 << 10;

#[pyfunction]
pub fn write_mmdb(
    batches: &Bound<'_, PyAny>,
    kind: String,
    built: u64,
    write: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let mut database = Database::default();
    // Equal records are stored once. They are told apart by two keyed hashes, to save memory.
    let (hashers, mut stored) = ([RandomState::new(), RandomState::new()], HashMap::default());
    let mut any_ipv4 = None;
    for batch in batches.try_iter()? {
        for (PyNetwork(network), body) in batch?.extract::<Vec<(_, Bound<'_, PyBytes>)>>()? {
            let body = body.as_bytes();
            let record = match stored.entry(hashers.each_ref().map(|it| it.hash_one(body))) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(room) => {
                    let inserted = database.insert_value(Datum(Node::of_body(body)?));
                    *room.insert(inserted.map_err(|it| value_error(format!("{network}: {it}")))?)
                }
            };
            let depth = network.prefix() + (128 - network.bits());
            database.insert_node(bits(network.address(), depth), record);
            any_ipv4 = any_ipv4.or((network.version() == 4).then_some(record));
        }
    }
    if stored.is_empty() {
        database.insert_value(true).map_err(value_error)?; // Only this makes the library count the root.
    }
    // This only makes the place that `mmdb_alias` fills.
    any_ipv4.into_iter().for_each(|record| database.insert_node(bits(MAPPED, IPV4_DEPTH), record));
    let metadata = &mut database.metadata;
    metadata.description.insert("en".into(), kind.clone());
    (metadata.database_type, metadata.build_epoch) = (kind, built);
    (metadata.ip_version, metadata.binary_format_major_version) = (IpVersion::V6, 2);
    match database.write_to(BufWriter::with_capacity(PART_BYTES, Output(write))) {
        Ok(mut rest) => Ok(io::Write::flush(&mut rest)?),
        Err(maxminddb_writer::Error::IO(error)) => Err(error.into()),
        Err(other) => Err(value_error(other)),
    }
}

/// The library cannot point two places of the tree at one node, which vendors' files do for IPv4.
#[pyfunction]
pub fn mmdb_alias(content: Bound<'_, PyAny>) -> PyResult<Option<(usize, Vec<u8>)>> {
    let view = View::of(content)?;
    let reader = Reader::from_source(&*view).map_err(value_error)?;
    let (size, nodes) =
        (usize::from(reader.metadata().record_size) / 4, reader.metadata().node_count);
    let node_at =
        |number: u32| view.get(number as usize * size..)?.get(..size).filter(|_| number < nodes);
    let parent_of = |address| {
        let down = |number, bit| Some(pointers(node_at(number)?)[usize::from(bit)]);
        let number = bits(address, IPV4_DEPTH - 1).try_fold(0, down)?;
        Some((number, node_at(number)?))
    };
    Ok(parent_of(0).zip(parent_of(MAPPED)).map(|((_, ipv4), (number, mapped))| {
        let (pointer, mut node) = (pointers(ipv4)[0].to_be_bytes(), mapped.to_vec());
        node[size - size / 2..].copy_from_slice(&pointer[4 - size / 2..]);
        if size == 7 {
            node[3] = node[3] & 0xF0 | pointer[0];
        }
        (number as usize * size, node)
    }))
}

/// Reads a node's two pointers. With 28 bits each, the middle byte has the top four bits of both.
fn pointers(node: &[u8]) -> [u32; 2] {
    let half = node.len() / 2;
    let middle = if node.len() == 7 { node[3].into() } else { 0 };
    let read = |top, bytes: &[u8]| bytes.iter().fold(top, |sum, &byte| sum << 8 | u32::from(byte));
    [read(middle >> 4, &node[..half]), read(middle & 0xF, &node[node.len() - half..])]
}

fn bits(address: u128, depth: u8) -> impl Iterator<Item = bool> {
    (0..depth).map(move |place| address << place >> 127 == 1)
}

struct Output<'a, 'py>(&'a Bound<'py, PyAny>);

impl io::Write for Output<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(PART_BYTES)];
        self.0.call1((PyBytes::new(self.0.py(), part),)).map_err(io::Error::other)?;
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A value as the format has it. Null is left out, and any other type that it lacks becomes text.
struct Datum<'a>(Node<'a>);

impl Serialize for Datum<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let node = self.0;
        if let Some(network) = node.typed_key().and_then(|_| node.network()) {
            return out.serialize_str(&network.to_string());
        }
        let members = || node.members().filter(|(_, it)| !matches!(it.value(), Value::Null));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match node.value() {
            Value::Bool(truth) => out.serialize_bool(truth),
            Value::Int(number) => write_integer(out, number.into()),
            Value::Long(number) => write_integer(out, number),
            Value::Double(number) => out.serialize_f64(number),
            Value::Text(own) => out.serialize_str(&text(&own.bytes())),
            Value::Binary { bytes, .. } => out.serialize_bytes(bytes),
            Value::Array => out.collect_seq(members().map(|(_, it)| Datum(it)).collect::<Vec<_>>()),
            Value::Object => {
                let named = members().map(|(name, it)| (text(&name.bytes()), Datum(it)));
                out.collect_map(named.collect::<Vec<_>>())
            }
            _ => {
                let mut json = vec![];
                print::print(&mut json, node, 0).map_err(|_| ser::Error::custom("too deep"))?;
                // A date, a decimal or an ObjectId is printed as an object around its text.
                let printed = Node { kind: crate::document::bson::kind::JSON, bytes: &json };
                match printed.elements().next().map(Node::value) {
                    Some(Value::Text(own)) => out.serialize_str(&text(&own.bytes())),
                    _ => out.serialize_str(&text(&json)),
                }
            }
        }
    }
}

fn write_integer<S: Serializer>(out: S, number: i64) -> Result<S::Ok, S::Error> {
    match (u32::try_from(number), u64::try_from(number), i32::try_from(number)) {
        (Ok(number), ..) => out.serialize_u32(number),
        (_, Ok(number), _) => out.serialize_u64(number),
        (.., Ok(number)) => out.serialize_i32(number),
        _ => out.serialize_str(&number.to_string()),
    }
}
