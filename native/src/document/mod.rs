//! Kernels read a document in place, from its JSON or its BSON, without building its values.
//!
//! A *body* is a stored document. Its first byte names the encoding: `J` for the compact JSON that
//! orjson prints, `B` for BSON, or `Z` for one of those as a 4-byte length and an LZ4 block.
//!
//! Bodies have been verified by the time they are read. So the readers here only promise to be safe
//! on other bytes: an object or an array ends at the first member that is malformed.

pub mod bson;
mod collation;
mod decimal;
pub mod intake;
mod json;
pub mod key;
pub mod paths;
pub mod print;
pub mod reshape;

use std::borrow::Cow;

use self::bson::kind;
pub use collation::Collator;
pub use decimal::Decimal;
pub use json::string_end;

use crate::error::{Damage, Refusal, Result};
use crate::lz4;
use crate::network::Network;

pub const JSON_BODY: u8 = b'J';
pub const BSON_BODY: u8 = b'B';
pub const LZ4_BODY: u8 = b'Z';

/// This bounds the kernels' recursion. It is above the limit for a document, because a pipeline can
/// nest deeper than that before its result is checked.
pub const MAX_DEPTH: usize = 400;

/// A node is one encoded value.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    /// This is a BSON type, or else [`kind::JSON`].
    pub kind: u8,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i32),
    Long(i64),
    Double(f64),
    Decimal(Decimal),
    Text(Text<'a>),
    Object,
    Array,
    Binary { subtype: u8, bytes: &'a [u8] },
    ObjectId(&'a [u8]),
    Date(i64),
    Timestamp { time: u32, step: u32 },
    Regex { pattern: &'a [u8], options: &'a [u8] },
    Code(&'a [u8]),
    MinKey,
    MaxKey,
}

/// A string or a field's name, which may still have JSON's escapes.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    raw: &'a [u8],
    is_escaped: bool,
}

impl<'a> Text<'a> {
    pub fn plain(raw: &'a [u8]) -> Self {
        Self { raw, is_escaped: false }
    }

    #[inline]
    pub fn bytes(self) -> Cow<'a, [u8]> {
        if self.is_escaped { json::unescape(self.raw).into() } else { self.raw.into() }
    }

    #[inline]
    pub fn is(self, other: &[u8]) -> bool {
        if self.is_escaped { json::unescape(self.raw) == other } else { self.raw == other }
    }
}

/// Returns a body without its compression.
pub fn expand(body: &[u8]) -> Result<Cow<'_, [u8]>> {
    let [LZ4_BODY, rest @ ..] = body else { return Ok(body.into()) };
    let (length, block) = rest.split_first_chunk().ok_or(Damage::Bytes)?;
    Ok(lz4::expand(block, u32::from_le_bytes(*length) as usize).ok_or(Damage::Bytes)?.into())
}

pub fn compress(body: &[u8]) -> Option<Vec<u8>> {
    Some([&[LZ4_BODY][..], &(body.len() as u32).to_le_bytes()[..], &lz4::compress(body)?].concat())
}

/// Returns the depth of a container's members, or refuses to go that deep.
pub fn deeper(depth: usize) -> Result<usize> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(Refusal::TooDeep.into()) }
}

impl<'a> Node<'a> {
    /// Returns the document in a body that is not compressed.
    pub fn of_body(body: &'a [u8]) -> Result<Self> {
        match body {
            [JSON_BODY, bytes @ ..] => Ok(Self { kind: kind::JSON, bytes }),
            [BSON_BODY, bytes @ ..] => Ok(Self { kind: kind::OBJECT, bytes }),
            _ => Err(Damage::Bytes.into()),
        }
    }

    #[inline]
    pub fn value(self) -> Value<'a> {
        let node = self.untyped();
        let value = match node.kind {
            kind::JSON => json::value(node.bytes),
            _ => bson::value(node),
        };
        value.unwrap_or(Value::Null)
    }

    #[inline]
    pub fn is_array(self) -> bool {
        self.kind == kind::ARRAY || (self.kind == kind::JSON && self.bytes.first() == Some(&b'['))
    }

    #[inline]
    pub fn is_text(self) -> bool {
        self.untyped().kind == kind::TEXT
            || (self.kind == kind::JSON && self.bytes.first() == Some(&b'"'))
    }

    #[inline]
    pub fn is_object(self) -> bool {
        match self.untyped().kind {
            kind::JSON => self.bytes.first() == Some(&b'{'),
            other => other == kind::OBJECT,
        }
    }

    /// Returns the fields of an object, or the elements of an array. Any other value has none.
    #[inline]
    pub fn members(self) -> Members<'a> {
        let (node, is_array) = (self.untyped(), self.is_array());
        let start = if node.kind == kind::JSON { 1 } else { 4 };
        let inside = node.bytes.get(start..node.bytes.len().saturating_sub(1));
        let rest = inside.filter(|_| is_array || node.is_object()).unwrap_or_default();
        Members { rest, is_json: node.kind == kind::JSON, is_array }
    }

    pub fn elements(self) -> impl Iterator<Item = Node<'a>> {
        self.members().map(|(_, element)| element)
    }

    /// Returns an object's field.
    #[inline(never)]
    pub fn field(self, name: &[u8]) -> Option<Self> {
        self.members().find(|(own, _)| own.is(name)).map(|(_, node)| node)
    }

    /// Returns the order key of a typed collection's value. It is empty for a point, which is
    /// ordered as its object is.
    #[inline]
    pub fn typed_key(self) -> Option<&'a [u8]> {
        (self.kind == kind::TYPED).then(|| Some(bson::split_typed(self.bytes)?.0))?
    }

    /// Returns the network that a typed value is, or that a string spells.
    pub fn network(self) -> Option<Network> {
        match (self.typed_key(), self.value()) {
            (Some([_, key::tag::NETWORK, key @ ..]), _) => Network::from_key(key),
            (_, Value::Text(text)) => Network::parse(str::from_utf8(&text.bytes()).ok()?).ok(),
            _ => None,
        }
    }

    #[inline]
    pub fn untyped(self) -> Self {
        match self.kind {
            kind::TYPED => bson::split_typed(self.bytes).map_or(bson::NULL, |(_, node)| node),
            _ => self,
        }
    }
}

impl Value<'_> {
    /// Returns the number of the value's type in BSON.
    pub fn kind(self) -> u8 {
        match self {
            Self::Null => kind::NULL,
            Self::Bool(_) => kind::BOOL,
            Self::Int(_) => kind::INT,
            Self::Long(_) => kind::LONG,
            Self::Double(_) => kind::DOUBLE,
            Self::Decimal(_) => kind::DECIMAL,
            Self::Text(_) => kind::TEXT,
            Self::Object => kind::OBJECT,
            Self::Array => kind::ARRAY,
            Self::Binary { .. } => kind::BINARY,
            Self::ObjectId(_) => kind::OBJECT_ID,
            Self::Date(_) => kind::DATE,
            Self::Timestamp { .. } => kind::TIMESTAMP,
            Self::Regex { .. } => kind::REGEX,
            Self::Code(_) => kind::CODE,
            Self::MinKey => kind::MIN_KEY,
            Self::MaxKey => kind::MAX_KEY,
        }
    }

    /// Returns an integer as the narrowest type that holds it.
    pub fn integer(number: i64) -> Self {
        number.try_into().map_or(Self::Long(number), Self::Int)
    }

    /// Returns a number without its fraction, and whether it had none. The result is `None` for any
    /// other value, and beyond 64 bits.
    pub fn truncated(self) -> Option<(i64, bool)> {
        const LIMIT: f64 = 9_223_372_036_854_775_808.0;
        match self {
            Self::Int(number) => Some((number.into(), true)),
            Self::Long(number) => Some((number, true)),
            Self::Double(it) => {
                (-LIMIT..LIMIT).contains(&it).then_some((it as i64, it.fract() == 0.0))
            }
            Self::Decimal(number) => number.truncated(),
            _ => None,
        }
    }
}

pub struct Members<'a> {
    /// These are the bytes of the members that have not been taken.
    pub rest: &'a [u8],
    is_json: bool,
    is_array: bool,
}

impl<'a> Iterator for Members<'a> {
    type Item = (Text<'a>, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        match self.is_json {
            true => json::take_member(&mut self.rest, self.is_array),
            false => bson::take_member(&mut self.rest),
        }
    }
}

#[cfg(test)]
mod tests;
