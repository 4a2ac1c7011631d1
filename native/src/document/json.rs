//! This module reads compact JSON, which has no space between its tokens.

use super::bson::kind;
use super::{Node, Text, Value};

/// Takes one member, and the comma before it, off the inside of an object or an array.
#[inline]
pub fn take_member<'a>(rest: &mut &'a [u8], is_array: bool) -> Option<(Text<'a>, Node<'a>)> {
    let mut text = rest.strip_prefix(b",").unwrap_or(rest);
    let mut name = Text::plain(&[]);
    if !is_array {
        let (end, is_escaped) = string_end(text, 1)?;
        name = Text { raw: text.get(1..end)?, is_escaped };
        text = text.get(end + 2..)?;
    }
    let (bytes, after) = text.split_at_checked(value_length(text)?)?;
    *rest = after;
    Some((name, Node { kind: kind::JSON, bytes }))
}

#[inline]
pub fn value(bytes: &[u8]) -> Option<Value<'_>> {
    Some(match bytes {
        [b'"', raw @ .., b'"'] => Value::Text(Text { raw, is_escaped: raw.contains(&b'\\') }),
        [b'{', ..] => Value::Object,
        [b'[', ..] => Value::Array,
        b"true" => Value::Bool(true),
        b"false" => Value::Bool(false),
        b"null" => Value::Null,
        _ => return number(bytes),
    })
}

#[inline]
fn number(bytes: &[u8]) -> Option<Value<'_>> {
    let digits = bytes.strip_prefix(b"-").unwrap_or(bytes);
    if digits.len() < 20 && digits.iter().all(u8::is_ascii_digit) {
        let size = digits.iter().fold(0, |sum, digit| 10 * sum + u64::from(digit - b'0')) as i64;
        return Some(Value::integer(if digits.len() < bytes.len() {
            size.wrapping_neg()
        } else {
            size
        }));
    }
    str::from_utf8(bytes).ok()?.parse().ok().map(Value::Double)
}

#[inline]
fn value_length(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b'"' => Some(string_end(text, 1)?.0 + 1),
        b'{' | b'[' => container_length(text),
        _ => Some(find(text, 1, *b",,").unwrap_or(text.len())),
    }
}

fn container_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (1, 1usize);
    while depth > 0 {
        match text.get(at)? {
            b'"' => at = string_end(text, at + 1)?.0,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    Some(at)
}

/// Returns the place of the quote that ends a string, and whether the string has an escape.
#[inline]
pub fn string_end(text: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut is_escaped = false;
    loop {
        at = find(text, at, *b"\"\\")?;
        if text[at] == b'"' {
            return Some((at, is_escaped));
        }
        (at, is_escaped) = (at + 2, true);
    }
}

/// Returns the first place from `at` on that holds one of two bytes. It tests eight bytes at a time,
/// which is faster than a call of `memchr` for the short strings that most documents have.
#[inline]
fn find(text: &[u8], mut at: usize, sought: [u8; 2]) -> Option<usize> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    while let Some(word) = text.get(at..)?.first_chunk() {
        let [one, other] = sought.map(|byte| u64::from_le_bytes(*word) ^ (ONES * u64::from(byte)));
        let zeros = (one.wrapping_sub(ONES) & !one | other.wrapping_sub(ONES) & !other) & ONES << 7;
        if zeros != 0 {
            return Some(at + zeros.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + text[at..].iter().position(|byte| sought.contains(byte))?)
}

/// Undoes the escapes that orjson writes, which use `\u` only for control characters.
pub fn unescape(mut raw: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(raw.len());
    while let Some(at) = find(raw, 0, *b"\\\\") {
        out.extend_from_slice(&raw[..at]);
        let hex = |digit: &u8| char::from(*digit).to_digit(16).unwrap_or(0) as u8;
        let (byte, rest) = match &raw[at + 1..] {
            [b'u', _, _, high, low, rest @ ..] => ((hex(high) << 4 | hex(low)) & 0x7F, rest),
            [b'b', rest @ ..] => (0x08, rest),
            [b'f', rest @ ..] => (0x0C, rest),
            [b'n', rest @ ..] => (b'\n', rest),
            [b'r', rest @ ..] => (b'\r', rest),
            [b't', rest @ ..] => (b'\t', rest),
            [other, rest @ ..] => (*other, rest),
            [] => return out,
        };
        out.push(byte);
        raw = rest;
    }
    out.extend_from_slice(raw);
    out
}
