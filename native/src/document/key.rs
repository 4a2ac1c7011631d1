//! An *order key* is a value as bytes that compare as MongoDB compares values.
//!
//! It is the only definition of order and equality: comparisons, sorts and stored keys all use it, so
//! it is part of the data format. A key is a tag for the type, and then:
//!
//! | Value | Bytes |
//! |---|---|
//! | number | the greatest double not above it, made unsigned; then a suffix (see below) |
//! | string | UTF-8 with every byte raised by one, then 00. UTF-8 ends at F4, so nothing is escaped |
//! | collated string | FC, the sort key of a [`Collator`], then 00 |
//! | object | for each field its value's tag, its name and its value; then 00 |
//! | array | each element; then 00 |
//! | binary | length, subtype, bytes |
//! | network | FE, family, address, prefix length, under the tag of its string or object form |
//! | version text | FD and three 16-bit parts, under the string tag |
//!
//! A number's suffix is 00 if the double is exact, and otherwise 01 and the exact decimal.
//!
//! No key is a prefix of another, so keys can be joined, and inverting one reverses its order. No key
//! starts with 00 or FF, so a key followed by FF is above everything that starts with that key. Equal
//! numbers of any type have one key, so a key cannot in general be turned back into its value.

use super::decimal::Finite;
use super::{Collator, Node, Text, Value, bson, deeper};
use crate::error::Result;
use crate::network::Network;
use crate::version::Version;

pub mod tag {
    pub const MIN_KEY: u8 = 0x08;
    /// A sort puts an empty array below null, since it has no element to sort by.
    pub const EMPTY_ARRAY: u8 = 0x0C;
    pub const NULL: u8 = 0x10;
    pub const NUMBER: u8 = 0x20;
    pub const STRING: u8 = 0x30;
    pub const OBJECT: u8 = 0x40;
    pub const ARRAY: u8 = 0x50;
    pub const BINARY: u8 = 0x60;
    pub const OBJECT_ID: u8 = 0x70;
    pub const BOOL: u8 = 0x80;
    pub const DATE: u8 = 0x90;
    pub const TIMESTAMP: u8 = 0xA0;
    pub const REGEX: u8 = 0xB0;
    pub const CODE: u8 = 0xC0;
    pub const MAX_KEY: u8 = 0xF0;
    /// These follow the tag of a string or an object.
    pub const COLLATED: u8 = 0xFC;
    pub const VERSION: u8 = 0xFD;
    pub const NETWORK: u8 = 0xFE;
}

pub const NAN: [u8; 10] = [tag::NUMBER, 0, 0, 0, 0, 0, 0, 0, 0, 0];
const SIGN: u64 = 1 << 63;
/// Every integer up to this size is exactly a double.
pub const EXACT_INTEGERS: u64 = 1 << 53;

pub fn of(node: Node) -> Result<Vec<u8>> {
    collated(node, None)
}

/// Returns a key in which every string, but no field's name, is in the order of a collator.
pub fn collated(node: Node, collator: Option<&Collator>) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(node.bytes.len() + 10);
    write(&mut out, node, collator).map(|()| out)
}

pub fn write(out: &mut Vec<u8>, node: Node, collator: Option<&Collator>) -> Result<()> {
    write_named(out, node, None, collator, 0)
}

pub fn invert(key: &mut [u8]) {
    key.iter_mut().for_each(|byte| *byte = !*byte);
}

pub fn of_version(parts: Version) -> Vec<u8> {
    [&[tag::STRING, tag::VERSION], parts.map(u16::to_be_bytes).as_flattened()].concat()
}

pub fn of_network_object(network: Network) -> Vec<u8> {
    let mut key = vec![tag::OBJECT, tag::NETWORK];
    network.write_key(&mut key);
    key
}

pub fn tag_of(value: Value) -> u8 {
    match value {
        Value::MinKey => tag::MIN_KEY,
        Value::Null => tag::NULL,
        Value::Int(_) | Value::Long(_) | Value::Double(_) | Value::Decimal(_) => tag::NUMBER,
        Value::Text(_) => tag::STRING,
        Value::Object => tag::OBJECT,
        Value::Array => tag::ARRAY,
        Value::Binary { .. } => tag::BINARY,
        Value::ObjectId(_) => tag::OBJECT_ID,
        Value::Bool(_) => tag::BOOL,
        Value::Date(_) => tag::DATE,
        Value::Timestamp { .. } => tag::TIMESTAMP,
        Value::Regex { .. } => tag::REGEX,
        Value::Code(_) => tag::CODE,
        Value::MaxKey => tag::MAX_KEY,
    }
}

fn write_named(
    out: &mut Vec<u8>,
    node: Node,
    name: Option<Text>,
    collator: Option<&Collator>,
    depth: usize,
) -> Result<()> {
    let value = node.value();
    out.push(tag_of(value));
    if let Some(name) = name {
        write_text(out, &name.bytes());
    }
    match (node.typed_key(), value) {
        (Some([_, rest @ ..]), _) => out.extend_from_slice(rest),
        (_, Value::Object | Value::Array) => {
            for (name, child) in node.members() {
                write_named(
                    out,
                    child,
                    node.is_object().then_some(name),
                    collator,
                    deeper(depth)?,
                )?;
            }
            out.push(0);
        }
        (_, Value::Text(text)) if collator.is_some() => {
            out.push(tag::COLLATED);
            collator.inspect(|it| it.write(out, &text.bytes()));
            out.push(0);
        }
        _ => write_untagged(out, value),
    }
    Ok(())
}

/// Writes the part after the tag, for a value that is not a container.
pub fn write_untagged(out: &mut Vec<u8>, value: Value) {
    match value {
        Value::Null | Value::MinKey | Value::MaxKey | Value::Object | Value::Array => {}
        Value::Int(number) => write_double(out, number.into(), true),
        Value::Double(number) => write_double(out, number, true),
        Value::Long(it) if it.unsigned_abs() <= EXACT_INTEGERS => {
            write_double(out, it as f64, true)
        }
        Value::Long(number) => {
            let (nearest, coefficient) = (number as f64, number.unsigned_abs().into());
            let order = (nearest as i128).cmp(&number.into());
            let floor = if order.is_gt() { nearest.next_down() } else { nearest };
            let number = Finite { is_negative: number < 0, coefficient, exponent: 0 };
            write_exact(out, number, (floor, order.is_eq()));
        }
        Value::Decimal(number) => match number.finite() {
            Ok(number) => write_exact(out, number, number.floor()),
            Err(other) => write_double(out, other, true),
        },
        Value::Text(text) => write_text(out, &text.bytes()),
        Value::Code(source) => write_text(out, source),
        Value::Regex { pattern, options } => {
            [pattern, options].into_iter().for_each(|it| write_text(out, it))
        }
        Value::Binary { subtype, bytes } => {
            out.extend((bytes.len() as u32).to_be_bytes());
            out.push(subtype);
            out.extend_from_slice(bytes);
        }
        Value::ObjectId(bytes) => out.extend_from_slice(bytes),
        Value::Bool(truth) => out.push(truth.into()),
        Value::Date(time) => out.extend((time as u64 ^ SIGN).to_be_bytes()),
        Value::Timestamp { time, step } => {
            out.extend([time, step].map(u32::to_be_bytes).as_flattened())
        }
    }
}

fn write_text(out: &mut Vec<u8>, text: &[u8]) {
    out.extend(text.iter().map(|byte| byte.wrapping_add(1)));
    out.push(0);
}

fn write_double(out: &mut Vec<u8>, number: f64, is_exact: bool) {
    let bits = match number {
        _ if number.is_nan() => 0,
        _ if number < 0.0 => !number.to_bits(),
        _ => number.to_bits() | SIGN,
    };
    out.extend(bits.to_be_bytes());
    out.push((!is_exact).into());
}

fn write_exact(out: &mut Vec<u8>, number: Finite, (floor, is_exact): (f64, bool)) {
    write_double(out, floor, is_exact);
    if !is_exact {
        let (start, (power, digits)) = (out.len(), number.normal_form());
        out.extend(((power + 0x8000) as u16).to_be_bytes());
        out.extend_from_slice(&digits.to_be_bytes()[1..]);
        // All the numbers between two neighbouring doubles have the same sign.
        if number.is_negative {
            invert(&mut out[start..]);
        }
    }
}

/// Returns the length of the first of some joined keys, which may be inverted.
pub fn length(joined: &[u8], is_inverted: bool) -> Option<usize> {
    let mask = if is_inverted { 0xFF } else { 0 };
    let byte = |at: usize| joined.get(at).map(|byte| byte ^ mask);
    let past_zero = |at: usize| Some(at + joined.get(at..)?.iter().position(|&it| it == mask)? + 1);
    // For each container that is open, this holds whether its members have names.
    let (mut open, mut at) = (vec![], 0);
    loop {
        let tag = byte(at)?;
        at = if tag != 0 && open.last() == Some(&true) { past_zero(at + 1)? } else { at + 1 };
        at = match (tag, byte(at)) {
            (0, _) => open.pop().map(|_| at)?,
            (tag::MIN_KEY | tag::EMPTY_ARRAY | tag::NULL | tag::MAX_KEY, _) => at,
            (tag::BOOL, _) => at + 1,
            (tag::DATE | tag::TIMESTAMP, _) => at + 8,
            (tag::OBJECT_ID, _) => at + 12,
            (tag::NUMBER, _) => at + if byte(at + 8)? == 0 { 9 } else { 26 },
            (tag::BINARY, _) => {
                at + 5 + (0..4).try_fold(0, |sum, n| Some(sum << 8 | usize::from(byte(at + n)?)))?
            }
            (tag::STRING | tag::OBJECT, Some(tag::NETWORK)) => {
                at + if byte(at + 1)? == 4 { 7 } else { 19 }
            }
            (tag::STRING, Some(tag::VERSION)) => at + 7,
            (tag::OBJECT | tag::ARRAY, _) => {
                open.push(tag == tag::OBJECT);
                at
            }
            (tag::STRING | tag::CODE, _) => past_zero(at)?,
            (tag::REGEX, _) => past_zero(past_zero(at)?)?,
            _ => return None,
        };
        if open.is_empty() {
            return (at <= joined.len()).then_some(at);
        }
    }
}

/// Returns the number of a key that is exactly a double, unless it is NaN.
pub fn double(key: &[u8]) -> Option<f64> {
    let [tag::NUMBER, bits @ .., 0] = key else { return None };
    let bits = u64::from_be_bytes(bits.try_into().ok()?);
    Some(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN }))
        .filter(|it| !it.is_nan())
}

/// Returns the string of a key, unless it is collated, a network or a version.
pub fn text(key: &[u8]) -> Option<Vec<u8>> {
    let [tag::STRING, raised @ .., 0] = key else { return None };
    (key[1] < tag::COLLATED).then(|| raised.iter().map(|byte| byte.wrapping_sub(1)).collect())
}

/// Writes the value of a key as BSON, and returns its type. Every number becomes a double. The
/// result is `None` for a key whose value cannot be recovered.
pub fn write_value(out: &mut Vec<u8>, key: &[u8]) -> Option<u8> {
    let value = match key {
        [tag::STRING, tag::NETWORK, rest @ ..] => {
            return Some(bson::write_network_text(out, Network::from_key(rest)?));
        }
        [tag::OBJECT, tag::NETWORK, rest @ ..] => {
            return bson::write_network_object(out, Network::from_key(rest)?).ok();
        }
        &[tag::STRING, tag::VERSION, a, b, c, d, e, f] => {
            return Some(bson::write_version_text(
                out,
                [[a, b], [c, d], [e, f]].map(u16::from_be_bytes),
            ));
        }
        [tag::STRING, ..] => {
            let text = text(key)?;
            let text = String::from_utf8_lossy(&text);
            return Some(bson::write_scalar(out, Value::Text(Text::plain(text.as_bytes()))));
        }
        [tag::NUMBER, ..] => Value::Double(double(key)?),
        [tag::DATE, time @ ..] => {
            Value::Date((u64::from_be_bytes(time.try_into().ok()?) ^ SIGN) as i64)
        }
        [tag::OBJECT_ID, bytes @ ..] if bytes.len() == 12 => Value::ObjectId(bytes),
        [tag::BOOL, truth] => Value::Bool(*truth != 0),
        [tag::NULL] => Value::Null,
        _ => return None,
    };
    Some(bson::write_scalar(out, value))
}
