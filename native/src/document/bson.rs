//! This module reads and writes BSON.
//!
//! Kernels add one type of their own, which is never stored or sent. A *typed* value is a network, a
//! version or a point of a typed collection. It holds its order key, after one byte for that key's
//! length, and then the type and the bytes of the plain value as which it is printed.

use super::{Decimal, Node, Text, Value, deeper};
use crate::error::{Error, Result};
use crate::network::{Network, UNUSED_IPV4, UNUSED_IPV6};
use crate::version::{self, Version};

pub mod kind {
    /// No BSON type has this number, so it marks a node of JSON.
    pub const JSON: u8 = 0;
    pub const DOUBLE: u8 = 1;
    pub const TEXT: u8 = 2;
    pub const OBJECT: u8 = 3;
    pub const ARRAY: u8 = 4;
    pub const BINARY: u8 = 5;
    pub const UNDEFINED: u8 = 6;
    pub const OBJECT_ID: u8 = 7;
    pub const BOOL: u8 = 8;
    pub const DATE: u8 = 9;
    pub const NULL: u8 = 10;
    pub const REGEX: u8 = 11;
    pub const POINTER: u8 = 12;
    pub const CODE: u8 = 13;
    pub const SYMBOL: u8 = 14;
    pub const SCOPED_CODE: u8 = 15;
    pub const INT: u8 = 16;
    pub const TIMESTAMP: u8 = 17;
    pub const LONG: u8 = 18;
    pub const DECIMAL: u8 = 19;
    pub const TYPED: u8 = 0x20;
    pub const MAX_KEY: u8 = 0x7F;
    pub const MIN_KEY: u8 = 0xFF;
}

pub const NULL: Node = Node { kind: kind::NULL, bytes: &[] };
/// Binary data of this obsolete subtype repeats its length inside itself.
const OLD_BINARY: u8 = 2;

/// Takes one member off the inside of an object or an array.
#[inline]
pub fn take_member<'a>(rest: &mut &'a [u8]) -> Option<(Text<'a>, Node<'a>)> {
    let (&kind, after) = rest.split_first()?;
    let (name, after) = split_name(after)?;
    let (bytes, after) = after.split_at_checked(length(kind, after)?)?;
    *rest = after;
    Some((Text::plain(name), Node { kind, bytes }))
}

#[inline]
fn split_name(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

#[inline]
pub fn stated_length(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

#[inline]
fn length(kind: u8, bytes: &[u8]) -> Option<usize> {
    Some(match kind {
        kind::NULL | kind::UNDEFINED | kind::MIN_KEY | kind::MAX_KEY => 0,
        kind::BOOL => 1,
        kind::INT => 4,
        kind::DOUBLE | kind::DATE | kind::TIMESTAMP | kind::LONG => 8,
        kind::OBJECT_ID => 12,
        kind::DECIMAL => 16,
        kind::TEXT | kind::CODE | kind::SYMBOL => 4 + stated_length(bytes)?,
        kind::OBJECT | kind::ARRAY | kind::SCOPED_CODE => stated_length(bytes)?,
        kind::BINARY => 5 + stated_length(bytes)?,
        kind::POINTER => 16 + stated_length(bytes)?,
        kind::REGEX => bytes.len() - split_name(split_name(bytes)?.1)?.1.len(),
        kind::TYPED => {
            let (key, plain) = split_typed(bytes)?;
            2 + key.len() + stated_length(plain.bytes)? + 4 * usize::from(plain.kind == kind::TEXT)
        }
        _ => return None,
    })
}

pub fn split_typed(bytes: &[u8]) -> Option<(&[u8], Node<'_>)> {
    let (&length, rest) = bytes.split_first()?;
    let (key, rest) = rest.split_at_checked(length.into())?;
    let (&kind, bytes) = rest.split_first()?;
    matches!(kind, kind::TEXT | kind::OBJECT).then_some((key, Node { kind, bytes }))
}

/// Returns `None` for a malformed value, and for a type that no document can hold.
#[inline]
pub fn value(Node { kind, bytes }: Node<'_>) -> Option<Value<'_>> {
    let text = || bytes.get(4..)?.strip_suffix(&[0]);
    let long = || bytes.try_into().ok().map(i64::from_le_bytes);
    Some(match kind {
        kind::DOUBLE => Value::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
        kind::TEXT | kind::SYMBOL => Value::Text(Text::plain(text()?)),
        kind::OBJECT => Value::Object,
        kind::ARRAY => Value::Array,
        kind::BINARY => {
            let (&subtype, mut bytes) = bytes.get(4..)?.split_first()?;
            if subtype == OLD_BINARY {
                bytes = bytes.get(4..).filter(|rest| stated_length(bytes) == Some(rest.len()))?;
            }
            Value::Binary { subtype, bytes }
        }
        kind::NULL | kind::UNDEFINED => Value::Null,
        kind::OBJECT_ID => Value::ObjectId(bytes),
        kind::BOOL => Value::Bool(*[false, true].get(usize::from(*bytes.first()?))?),
        kind::DATE => Value::Date(long()?),
        kind::REGEX => {
            let (pattern, rest) = split_name(bytes)?;
            Value::Regex { pattern, options: split_name(rest)?.0 }
        }
        kind::CODE => Value::Code(text()?),
        kind::INT => Value::Int(i32::from_le_bytes(bytes.try_into().ok()?)),
        kind::TIMESTAMP => Value::Timestamp { time: (long()? >> 32) as u32, step: long()? as u32 },
        kind::LONG => Value::Long(long()?),
        kind::DECIMAL => Value::Decimal(Decimal(u128::from_le_bytes(bytes.try_into().ok()?))),
        kind::MIN_KEY => Value::MinKey,
        kind::MAX_KEY => Value::MaxKey,
        _ => return None,
    })
}

/// Writes an object or an array, whose members `fill` writes.
#[inline]
pub fn write_container<E>(
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut Vec<u8>) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    fill(out)?;
    out.push(0);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// Writes a member. `write` writes its value, and returns the value's type.
#[inline]
pub fn write_member<E>(
    out: &mut Vec<u8>,
    name: &[u8],
    write: impl FnOnce(&mut Vec<u8>) -> std::result::Result<u8, E>,
) -> std::result::Result<(), E> {
    let start = out.len();
    out.push(0);
    out.extend_from_slice(name);
    out.push(0);
    out[start] = write(out)?;
    Ok(())
}

/// Writes a value that is not a container, and returns its type.
#[inline]
pub fn write_scalar(out: &mut Vec<u8>, value: Value) -> u8 {
    let mut write_text = |text: &[u8]| {
        out.extend((text.len() as u32 + 1).to_le_bytes());
        out.extend_from_slice(text);
        out.push(0);
    };
    match value {
        Value::Null | Value::MinKey | Value::MaxKey | Value::Object | Value::Array => {}
        Value::Text(text) => write_text(&text.bytes()),
        Value::Code(source) => write_text(source),
        Value::Bool(truth) => out.push(truth.into()),
        Value::Int(number) => out.extend(number.to_le_bytes()),
        Value::Long(number) | Value::Date(number) => out.extend(number.to_le_bytes()),
        Value::Double(number) => out.extend(number.to_le_bytes()),
        Value::Decimal(number) => out.extend(number.0.to_le_bytes()),
        Value::ObjectId(bytes) => out.extend_from_slice(bytes),
        Value::Timestamp { time, step } => out.extend([step, time].map(u32::to_le_bytes).concat()),
        Value::Regex { pattern, options } => out.extend([pattern, &[0], options, &[0]].concat()),
        Value::Binary { subtype, bytes } => {
            let (length, is_old) = (bytes.len() as u32, subtype == OLD_BINARY);
            out.extend((length + 4 * u32::from(is_old)).to_le_bytes());
            out.push(subtype);
            out.extend(is_old.then(|| length.to_le_bytes()).into_iter().flatten());
            out.extend_from_slice(bytes);
        }
    }
    value.kind()
}

/// Writes any node as standard BSON, and returns its type.
pub fn write(out: &mut Vec<u8>, node: Node, depth: usize) -> Result<u8> {
    let value = node.value();
    if let Value::Object | Value::Array = value {
        let (depth, mut digits) = (deeper(depth)?, itoa::Buffer::new());
        write_container(out, |out| {
            node.members().enumerate().try_for_each(|(place, (name, child))| {
                let name =
                    if node.is_array() { digits.format(place).as_bytes() } else { &name.bytes() };
                write_member(out, name, |out| write(out, child, depth))
            })
        })?;
    }
    Ok(write_scalar(out, value))
}

/// Writes the start of a typed value. The plain value, of the type `kind`, must follow.
pub fn start_typed(out: &mut Vec<u8>, key: &[u8], kind: u8) {
    out.push(key.len() as u8);
    out.extend_from_slice(key);
    out.push(kind);
}

pub fn write_network_text(out: &mut Vec<u8>, network: Network) -> u8 {
    start_typed(out, &network.id_key(), kind::TEXT);
    write_scalar(out, Value::Text(Text::plain(network.to_string().as_bytes())));
    kind::TYPED
}

pub fn write_version_text(out: &mut Vec<u8>, parts: Version) -> u8 {
    start_typed(out, &super::key::of_version(parts), kind::TEXT);
    write_scalar(out, Value::Text(Text::plain(version::text(parts).as_bytes())));
    kind::TYPED
}

pub fn write_network_object(out: &mut Vec<u8>, network: Network) -> Result<u8> {
    start_typed(out, &super::key::of_network_object(network), kind::OBJECT);
    let mut address = vec![];
    network.write_address(&mut address);
    let address = |version, unused: &'static str| {
        Value::Text(Text::plain(if network.version() == version {
            &address
        } else {
            unused.as_bytes()
        }))
    };
    write_container(out, |out| {
        let prefix = Value::Int(network.prefix().into());
        write_member(out, b"bitmask", |out| Ok::<_, Error>(write_scalar(out, prefix)))?;
        write_member(out, b"net_addr", |out| {
            let version = Value::Int(network.version().into());
            let (ipv4, ipv6) = (address(4, UNUSED_IPV4), address(6, UNUSED_IPV6));
            write_object(out, &[("ipv4", ipv4), ("ipv6", ipv6), ("version", version)])
        })
    })?;
    Ok(kind::TYPED)
}

pub fn write_object(out: &mut Vec<u8>, fields: &[(&str, Value)]) -> Result<u8> {
    write_container(out, |out| {
        fields.iter().try_for_each(|&(name, value)| {
            write_member(out, name.as_bytes(), |out| Ok(write_scalar(out, value)))
        })
    })
    .map(|()| kind::OBJECT)
}
