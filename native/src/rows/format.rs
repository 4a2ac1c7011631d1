//! This module reads and writes the fields of a row. `storage/codec/layout.py` defines the layout.
//!
//! A row is a revision, a *body* and a checksum. Offsets here count from the start of the body.

use crate::checksum;
use crate::error::{Damage, Result};
use crate::json;
use crate::network::{self, Network};
use crate::version::Version;

pub const REVISION_BYTES: usize = 8;

#[derive(Debug)]
pub enum Kind {
    Bool,
    Integer {
        bytes: usize,
        signed: bool,
    },
    Float,
    /// The text may take up to `room` bytes. Its length is stored in `length_bytes` bytes, at the
    /// offset `length_at` from the start of the text.
    Text {
        room: usize,
        length_at: usize,
        length_bytes: usize,
    },
    Symbol,
    Date,
    Point,
    Network,
    Version,
    Object(Vec<Field>),
    /// There is room for `room` items of `stride` bytes each, and `item` reads one from its own
    /// bytes. Their number is stored in two bytes, at the offset `length_at` from the first.
    Array {
        item: Box<Field>,
        room: usize,
        stride: usize,
        length_at: usize,
    },
}

impl Kind {
    fn size(&self) -> usize {
        match *self {
            Self::Bool => 1,
            Self::Integer { bytes, .. } => bytes,
            Self::Float | Self::Date => 8,
            Self::Text { length_at, length_bytes, .. } => length_at.saturating_add(length_bytes),
            Self::Symbol => 4,
            Self::Point => 16,
            Self::Network => network::MEMBER_BYTES,
            Self::Version => 6,
            Self::Object(_) => 0,
            Self::Array { length_at, .. } => length_at.saturating_add(2),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(&'a str),
    Symbol(u32),
    Date(i64),
    Point { lat: f64, lon: f64 },
    Network(Network),
    Version(Version),
    Object(&'a [Field]),
    Array(Items<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Items<'a> {
    pub item: &'a Field,
    pub stride: usize,
    pub bytes: &'a [u8],
}

impl<'a> Items<'a> {
    pub fn values(self) -> impl Iterator<Item = Result<Value<'a>>> {
        let read = move |slot| Ok(self.item.read(slot)?.ok_or(Damage::Bytes)?);
        self.bytes.chunks(self.stride).map(read)
    }
}

#[derive(Debug)]
pub struct Field {
    /// This is the field's index among all of the schema's fields, nested ones included.
    pub number: usize,
    pub name: String,
    pub offset: usize,
    /// For an optional field, this is the index in the body of the bit that says it is present.
    pub bit: Option<usize>,
    pub kind: Kind,
    /// The label is the field's name as JSON, with a comma before it and a colon after it.
    pub(super) label: Vec<u8>,
}

impl Field {
    pub fn new(number: usize, name: &str, offset: usize, bit: Option<usize>, kind: Kind) -> Self {
        let mut label = vec![b','];
        json::write_string(&mut label, name);
        label.push(b':');
        Self { number, name: name.into(), offset, bit, kind, label }
    }

    /// Returns the field's value in a body, or `None` if it is absent.
    pub fn read<'a>(&'a self, body: &'a [u8]) -> Result<Option<Value<'a>>> {
        if self.bit.is_some_and(|bit| body.get(bit / 8).is_some_and(|b| b >> (bit % 8) & 1 == 0)) {
            return Ok(None);
        }
        let member = body.get(self.offset..self.offset + self.kind.size());
        Ok(Some(member.and_then(|member| self.value_of(member)).ok_or(Damage::Bytes)?))
    }

    /// Stores a value in a zeroed body. Returns false if the field cannot hold the value.
    #[must_use]
    pub fn write(&self, body: &mut [u8], value: Value) -> bool {
        if let Some(bit) = self.bit {
            body[bit / 8] |= 1 << (bit % 8);
        }
        let member = &mut body[self.offset..self.offset + self.kind.size()];
        match (&self.kind, value) {
            (Kind::Bool, Value::Bool(truth)) => member[0] = truth.into(),
            (&Kind::Integer { bytes, signed }, Value::Integer(number)) => {
                member.copy_from_slice(&number.to_le_bytes()[..bytes]);
                return integer(member, signed) == number;
            }
            (Kind::Float, Value::Float(number)) => member.copy_from_slice(&number.to_le_bytes()),
            (&Kind::Text { room, length_at, length_bytes }, Value::Text(text))
                if text.len() <= room =>
            {
                member[..text.len()].copy_from_slice(text.as_bytes());
                member[length_at..].copy_from_slice(&text.len().to_le_bytes()[..length_bytes]);
            }
            (Kind::Symbol, Value::Symbol(number)) => member.copy_from_slice(&number.to_le_bytes()),
            (Kind::Date, Value::Date(time)) => member.copy_from_slice(&time.to_le_bytes()),
            (Kind::Point, Value::Point { lat, lon }) => {
                member.copy_from_slice([lat, lon].map(f64::to_le_bytes).as_flattened());
            }
            (Kind::Network, Value::Network(network)) => {
                member.copy_from_slice(&network.to_member())
            }
            (Kind::Version, Value::Version(parts)) => {
                member.copy_from_slice(parts.map(u16::to_le_bytes).as_flattened());
            }
            (Kind::Object(_), Value::Object(_)) => {}
            (&Kind::Array { room, stride, length_at, .. }, Value::Array(Items { bytes, .. }))
                if bytes.len() <= room * stride =>
            {
                member[..bytes.len()].copy_from_slice(bytes);
                member[length_at..].copy_from_slice(&((bytes.len() / stride) as u16).to_le_bytes());
            }
            _ => return false,
        }
        true
    }

    fn value_of<'a>(&'a self, member: &'a [u8]) -> Option<Value<'a>> {
        Some(match self.kind {
            Kind::Bool => Value::Bool(*[false, true].get(usize::from(member[0]))?),
            Kind::Integer { signed, .. } => Value::Integer(integer(member, signed)),
            Kind::Float => Value::Float(finite(member)?),
            Kind::Text { room, length_at, .. } => {
                let length = integer(&member[length_at..], false) as usize;
                Value::Text(str::from_utf8(member[..room].get(..length)?).ok()?)
            }
            Kind::Symbol => Value::Symbol(integer(member, false) as u32),
            Kind::Date => Value::Date(integer(member, true)),
            Kind::Point => Value::Point { lat: finite(&member[..8])?, lon: finite(&member[8..])? },
            Kind::Network => Value::Network(Network::from_member(member.try_into().ok()?)?),
            Kind::Version => {
                Value::Version([0, 2, 4].map(|at| integer(&member[at..at + 2], false) as u16))
            }
            Kind::Object(ref fields) => Value::Object(fields),
            Kind::Array { ref item, room, stride, length_at } => {
                let length = integer(&member[length_at..], false) as usize;
                let bytes = member[..room * stride].get(..length * stride)?;
                Value::Array(Items { item, stride, bytes })
            }
        })
    }

    fn fits(&self, body_size: usize) -> bool {
        let well_formed = match &self.kind {
            Kind::Integer { bytes, .. } => (1..=8).contains(bytes),
            Kind::Text { room, length_at, length_bytes } => {
                room <= length_at && (1..=2).contains(length_bytes)
            }
            Kind::Object(fields) => fields.iter().all(|field| field.fits(body_size)),
            &Kind::Array { ref item, room, stride, length_at } => {
                stride > 0 && room.saturating_mul(stride) <= length_at && item.fits(stride)
            }
            _ => true,
        };
        well_formed
            && self.offset.saturating_add(self.kind.size()) <= body_size
            && self.bit.is_none_or(|bit| bit / 8 < body_size)
    }
}

#[derive(Debug)]
pub struct Format {
    fields: Vec<Field>,
    key: Option<usize>,
    size: usize,
    symbol_offsets: Vec<usize>,
}

impl Format {
    /// Makes a format, or returns `None` if any field lies outside the row. `key` is the index in
    /// `fields` of the field that provides the `_id`, and `size` is the size of a whole row.
    pub fn new(fields: Vec<Field>, key: Option<usize>, size: usize) -> Option<Self> {
        let body_size = size.checked_sub(REVISION_BYTES + checksum::BYTES)?;
        let fits = fields.iter().all(|field| field.fits(body_size));
        (fits && key.is_none_or(|key| key < fields.len())).then(|| Self {
            symbol_offsets: symbol_offsets(&fields),
            fields,
            key,
            size,
        })
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn key(&self) -> Option<&Field> {
        self.key.map(|key| &self.fields[key])
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn body_size(&self) -> usize {
        self.size - REVISION_BYTES - checksum::BYTES
    }

    /// Splits a record's stored bytes into its row's body and the encoded `_id` that may follow.
    pub fn split<'a>(&self, stored: &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
        let (row, id) = stored.split_at_checked(self.size).ok_or(Damage::Bytes)?;
        Ok((&row[REVISION_BYTES..][..self.body_size()], id))
    }

    pub(super) fn symbol_offsets(&self) -> &[usize] {
        &self.symbol_offsets
    }
}

fn symbol_offsets(fields: &[Field]) -> Vec<usize> {
    let of_field = |field: &Field| match &field.kind {
        Kind::Symbol => vec![field.offset],
        Kind::Object(fields) => symbol_offsets(fields),
        &Kind::Array { ref item, room, stride, .. } if matches!(item.kind, Kind::Symbol) => {
            (0..room).map(|place| field.offset + place * stride).collect()
        }
        _ => vec![],
    };
    fields.iter().flat_map(of_field).collect()
}

/// Reads a little-endian integer of one to eight bytes.
fn integer(member: &[u8], signed: bool) -> i64 {
    let spare = 64 - 8 * member.len();
    let bits = member.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    if signed { (bits << spare) as i64 >> spare } else { bits as i64 }
}

fn finite(member: &[u8]) -> Option<f64> {
    Some(f64::from_le_bytes(member.try_into().ok()?)).filter(|number| number.is_finite())
}
