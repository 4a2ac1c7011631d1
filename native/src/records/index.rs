//! This module computes a document's entries in one index.
//!
//! An entry's key is its *values*, which are the order keys of the indexed fields, each inverted if it
//! descends. Then comes the key of the `_id`, in the direction of the last field. So an index that is
//! read either way gives ties in the order that a sort without it would. An entry's value is:
//!
//! ```text
//! varint    the length of the key of the `_id`
//! varint    the record's number
//! ...       the hints
//! ...       in a clustering index, the record's stored bytes
//! ```
//!
//! Order keys lose facts that a projection must return: whether 1 was a double, whether null stood for
//! a missing field, and which field came first. The *hints* keep those facts, in one byte for each
//! field and one for `_id`. The top three bits give the value's type, and the other five give the
//! field's rank in the document's order of fields.
//!
//! The tree's flags have bit i set if the i-th field has ever crossed an array.

use std::sync::Arc;

use super::{PAGE_BLOCK_BYTES, Slot};
use crate::document::key::{self, tag};
use crate::document::paths::{self, KeyPattern, Parts, Path};
use crate::document::{BSON_BODY, Node, Value, bson};
use crate::error::{Damage, Refusal, Result};
use crate::filter::Filter;
use crate::meter::Meter;
use crate::store::Table;
use crate::tree::{Layering, Style};
use crate::varint;

const AS_KEYED: u8 = 0;
const INT: u8 = 1 << 5;
const LONG: u8 = 2 << 5;
const DOUBLE: u8 = 3 << 5;
const ABSENT: u8 = 4 << 5;
const UNKNOWN: u8 = 5 << 5;
const RANK: u8 = 0x1F;

/// This gives the keys of a field that is not indexed by its value, such as the cells of its places.
pub type Computed = Box<dyn Fn(Node, &mut Meter) -> Result<Vec<Vec<u8>>> + Send + Sync>;

pub struct Index {
    pub number: u8,
    /// This leaves out the computed field.
    pub pattern: KeyPattern,
    /// This is the computed field's place among all the fields, and its function.
    pub computed: Option<(usize, Computed)>,
    pub is_unique: bool,
    pub is_sparse: bool,
    pub is_clustering: bool,
    pub partial: Option<Arc<Filter>>,
}

#[derive(Default)]
pub struct Entries {
    /// These are sorted and distinct.
    pub values: Vec<Vec<u8>>,
    pub hints: Vec<u8>,
    pub arrays: u32,
}

/// The parts of an entry's value.
pub struct Payload<'a> {
    pub id_length: usize,
    pub number: u64,
    pub hints: &'a [u8],
    pub copy: &'a [u8],
}

impl Index {
    pub(super) fn slot(&self) -> Slot {
        let layering = if self.is_unique { Layering::Leveled } else { Layering::Tiered };
        Slot::new(
            Style {
                table: Table::Indexes,
                block_bytes: PAGE_BLOCK_BYTES,
                layering,
                summarize: None,
            },
            self.number,
        )
    }

    /// Returns a document's entries, or refuses it if they would take more than `room` bytes.
    pub fn entries(&self, document: Node, room: usize, meter: &mut Meter) -> Result<Entries> {
        if let Some(filter) = &self.partial
            && !filter.matches(Some(document), meter)?
        {
            return Ok(Entries::default());
        }
        let fields = &self.pattern.fields;
        let found: Vec<_> =
            fields.iter().map(|(path, _)| paths::descend(Some(document), path).0).collect();
        meter.spend(200 + fields.len() * document.bytes.len() / 2)?;
        if self.computed.is_some() || found.iter().flatten().any(|node| node.is_array()) {
            return self.many_entries(document, &found, room, meter);
        }
        if self.is_sparse && found.iter().all(Option::is_none) {
            return Ok(Entries::default());
        }
        let (mut joined, mut hints) =
            (Vec::with_capacity(96), Vec::with_capacity(fields.len() + 1));
        for ((path, descends), node) in fields.iter().zip(&found) {
            let start = joined.len();
            match *node {
                Some(node) => {
                    key::write(&mut joined, node, self.pattern.collator.as_deref())?;
                    let earlier =
                        found.iter().flatten().filter(|it| it.bytes.as_ptr() < node.bytes.as_ptr());
                    hints.push(hint_of(node) | earlier.count() as u8 & RANK);
                }
                None => {
                    joined.push(tag::NULL);
                    hints.push(if path.len() > 1 && document.field(&path[0]).is_some() {
                        UNKNOWN
                    } else {
                        ABSENT
                    });
                }
            }
            if *descends {
                key::invert(&mut joined[start..]);
            }
        }
        hints.push(document.field(b"_id").map_or(UNKNOWN, hint_of));
        Ok(Entries { values: vec![joined], hints, arrays: 0 })
    }

    fn many_entries(
        &self,
        document: Node,
        found: &[Option<Node>],
        room: usize,
        meter: &mut Meter,
    ) -> Result<Entries> {
        let mut crosses: Vec<_> =
            found.iter().map(|node| node.is_some_and(Node::is_array)).collect();
        let (mut place, mut computed) = (0, vec![vec![]]);
        if let Some((at, compute)) = &self.computed {
            (place, computed) = (*at, compute(document, meter)?);
            crosses.insert(place, computed.len() > 1);
        }
        let (mut values, mut bytes) = (vec![], 0);
        self.pattern.keys(document, meter, &mut |joined, ends| {
            let (before, after) = joined.split_at(place.checked_sub(1).map_or(0, |at| ends[at]));
            for key in &computed {
                bytes += joined.len() + key.len();
                values.push([before, key, after].concat());
                if bytes > room {
                    return Err(Refusal::TooMuch.into());
                }
            }
            Ok(())
        })?;
        let mut has_field = !self.is_sparse || self.computed.is_some();
        for (path, _) in &self.pattern.fields {
            has_field = has_field
                || paths::any(Some(document), path, true, meter, &mut |it, _| Ok(it.is_some()))?;
        }
        if !has_field {
            return Ok(Entries::default());
        }
        values.sort_unstable();
        values.dedup();
        let arrays = crosses.iter().rev().fold(0, |mask, &bit| mask << 1 | u32::from(bit));
        Ok(Entries { values, hints: vec![UNKNOWN; self.fields() + 1], arrays })
    }

    /// Turns the key of an `_id` into an entry's last part, or back.
    pub fn oriented(&self, id: &[u8]) -> Vec<u8> {
        let mut id = id.to_vec();
        if self.ends_descending() {
            key::invert(&mut id);
        }
        id
    }

    pub(super) fn encode(&self, Payload { id_length, number, hints, copy }: Payload) -> Vec<u8> {
        let copy = if self.is_clustering { copy } else { &[] };
        let mut out = Vec::with_capacity(8 + hints.len() + copy.len());
        varint::write(&mut out, id_length as u64);
        varint::write(&mut out, number);
        out.extend_from_slice(hints);
        out.extend_from_slice(copy);
        out
    }

    #[inline]
    pub(super) fn decode<'a>(&self, entry: &[u8], mut value: &'a [u8]) -> Result<Payload<'a>> {
        let mut parts = || {
            let id_length =
                Some(varint::read(&mut value)? as usize).filter(|&it| it <= entry.len())?;
            let number = varint::read(&mut value)?;
            let (hints, copy) = value.split_at_checked(self.fields() + 1)?;
            Some(Payload { id_length, number, hints, copy })
        };
        Ok(parts().ok_or(Damage::Tree(Table::Indexes, self.number))?)
    }

    /// Returns a body that has the indexed fields and the `_id` of an entry's document, if the hints
    /// are enough to rebuild them.
    pub fn covered(&self, mut entry: &[u8], hints: &[u8]) -> Option<Vec<u8>> {
        let id: (Path, bool) = (paths::split("_id"), self.ends_descending());
        let mut fields = vec![];
        for ((path, descends), &hint) in self.pattern.fields.iter().chain([&id]).zip(hints) {
            let mut key = entry.split_off(..key::length(entry, *descends)?)?.to_vec();
            if *descends {
                key::invert(&mut key);
            }
            let (mut bytes, number) = (vec![], key::double(&key));
            let kind = match hint & !RANK {
                ABSENT => continue,
                AS_KEYED => key::write_value(&mut bytes, &key)?,
                INT => bson::write_scalar(&mut bytes, Value::Int(number? as i32)),
                LONG => bson::write_scalar(&mut bytes, Value::Long(number? as i64)),
                // A zero's sign is not kept.
                DOUBLE => {
                    bson::write_scalar(&mut bytes, Value::Double(number.filter(|&it| it != 0.0)?))
                }
                _ => return None,
            };
            fields.push(((*path != id.0, hint & RANK), &path[..], kind, bytes));
        }
        fields.sort_by_key(|field| field.0);
        let fields: Vec<_> = fields
            .iter()
            .map(|(_, path, kind, bytes)| (*path, Node { kind: *kind, bytes }))
            .collect();
        let mut body = vec![BSON_BODY];
        write_nested(&mut body, &fields, 0).ok().map(|_| body)
    }

    fn fields(&self) -> usize {
        self.pattern.fields.len() + usize::from(self.computed.is_some())
    }

    pub(super) fn starts_descending(&self) -> bool {
        let starts_computed = self.computed.as_ref().is_some_and(|(at, _)| *at == 0);
        !starts_computed && self.pattern.fields.first().is_some_and(|(_, descends)| *descends)
    }

    fn ends_descending(&self) -> bool {
        let ends_computed = self.computed.as_ref().is_some_and(|(at, _)| at + 1 == self.fields());
        !ends_computed && self.pattern.fields.last().is_some_and(|(_, descends)| *descends)
    }
}

fn hint_of(node: Node) -> u8 {
    match node.value() {
        Value::Int(_) => INT,
        Value::Long(_) => LONG,
        Value::Double(_) => DOUBLE,
        Value::Text(_) | Value::Bool(_) | Value::Null | Value::ObjectId(_) | Value::Date(_) => {
            AS_KEYED
        }
        _ if node.typed_key().is_some_and(|key| !key.is_empty()) => AS_KEYED,
        _ => UNKNOWN,
    }
}

/// Writes values under their paths. Paths that share a parent must be adjacent.
fn write_nested(out: &mut Vec<u8>, fields: &[(&Parts, Node)], depth: usize) -> Result<u8> {
    let written = bson::write_container(out, |out| {
        fields.chunk_by(|one, other| one.0[depth] == other.0[depth]).try_for_each(|group| {
            bson::write_member(out, &group[0].0[depth], |out| {
                let Some((_, node)) = group.iter().find(|(path, _)| path.len() == depth + 1) else {
                    return write_nested(out, group, depth + 1);
                };
                out.extend_from_slice(node.bytes);
                Ok(node.kind)
            })
        })
    });
    written.map(|()| bson::kind::OBJECT)
}
