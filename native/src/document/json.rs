//! This module reads compact JSON, which has no space between its tokens.

use wide::u8x32;

use super::bson::kind;
use super::{Node, Text, Value};

const CHUNK_BYTES: usize = 32;

/// Takes one member, and the comma before it, off the inside of an object or an array.
#[inline(always)]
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
    fast_float2::parse(bytes).ok().map(Value::Double)
}

#[inline(always)]
fn value_length(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b'"' => Some(string_end(text, 1)?.0 + 1),
        b'{' | b'[' => container_length(text),
        _ => Some(find(text, 1, *b",,").unwrap_or(text.len())),
    }
}

/// Finds the bracket that closes the first one. Each chunk of the text becomes masks with a bit for
/// each byte, so that only the brackets outside strings are visited.
fn container_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut was_in_string, mut is_escaped) = (0usize, 0u32, false);
    for (number, chunk) in text.chunks(CHUNK_BYTES).enumerate() {
        let bytes = u8x32::new(chunk.try_into().unwrap_or_else(|_| padded(chunk)));
        let mask = |bytes: u8x32, byte| bytes.simd_eq(u8x32::splat(byte)).to_bitmask();
        let mut in_string = mask(bytes, b'"') & !escaped(mask(bytes, b'\\'), &mut is_escaped);
        // Each bit becomes the parity of the quotes up to it.
        for shift in [1, 2, 4, 8, 16] {
            in_string ^= in_string << shift;
        }
        in_string ^= was_in_string;
        was_in_string = (in_string as i32 >> 31) as u32;
        let braces = bytes | u8x32::splat(b'{' - b'[');
        let opening = mask(braces, b'{');
        let mut brackets = (opening | mask(braces, b'}')) & !in_string;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            depth = if opening >> at & 1 == 1 { depth + 1 } else { depth.checked_sub(1)? };
            if depth == 0 {
                return Some(number * CHUNK_BYTES + at as usize + 1);
            }
            brackets &= brackets - 1;
        }
    }
    None
}

fn padded(chunk: &[u8]) -> [u8; CHUNK_BYTES] {
    let mut whole = [0; CHUNK_BYTES];
    whole[..chunk.len()].copy_from_slice(chunk);
    whole
}

/// Returns the bits of the bytes that a backslash escapes. `is_escaped` says whether the first byte
/// is one, and is left saying so of the next chunk's.
#[inline]
fn escaped(backslashes: u32, is_escaped: &mut bool) -> u32 {
    let mut escaped = u64::from(*is_escaped);
    let mut left = u64::from(backslashes) & !escaped;
    while left != 0 {
        let backslash = 1 << left.trailing_zeros();
        escaped |= backslash << 1;
        left &= !(backslash | escaped);
    }
    *is_escaped = escaped >> CHUNK_BYTES != 0;
    escaped as u32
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
