//! This module prints JSON scalars exactly as orjson does, and finds text that orjson may misread.

use crate::document::string_end;

/// An integer with this many digits may not fit in 64 bits.
const LONG_NUMBER_DIGITS: usize = 19;

/// Describes what needs special handling in some valid JSON text.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Hazards {
    pub is_deep: bool,
    /// An integer does not fit in a signed 64 bits.
    pub long_number: bool,
    /// A string starts with a dollar sign, as the name of an Extended JSON type does.
    pub dollar: bool,
}

pub fn hazards(text: &[u8], max_depth: usize) -> Hazards {
    let (mut found, mut depth, mut rest) = (Hazards::default(), 0usize, text);
    if is_harmless(text, max_depth) {
        return found;
    }
    while let [first, after @ ..] = rest {
        let mut length = 1;
        match first {
            b'"' => {
                found.dollar |= after.starts_with(b"$") || after.starts_with(br"\u0024");
                length = string_end(rest, 1).map_or(rest.len(), |(end, _)| end + 1);
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'-' | b'0'..=b'9' => {
                let is_part =
                    |it: &&u8| matches!(it, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
                length += after.iter().take_while(is_part).count();
                found.long_number |= length >= LONG_NUMBER_DIGITS
                    && after[..length - 1].iter().all(u8::is_ascii_digit)
                    && str::from_utf8(&rest[..length]).is_ok_and(|it| it.parse::<i64>().is_err());
            }
            _ => {}
        }
        found.is_deep |= depth > max_depth;
        rest = &rest[length..];
    }
    found
}

/// Rules out all hazards in most texts, several times as fast as reading their tokens does.
fn is_harmless(text: &[u8], max_depth: usize) -> bool {
    let (mut brackets, mut dollar, mut escape) = (0, false, false);
    for part in text.chunks(u8::MAX.into()) {
        let mut count = 0;
        for &byte in part {
            count += u8::from(byte | 0x20 == b'{');
            dollar |= byte == b'$';
            escape |= byte == b'\\';
        }
        brackets += usize::from(count);
    }
    // Any long number must cover one of the sampled offsets, so only those need a look.
    let is_long_number = |at: usize| {
        let (before, after) = text.split_at(at);
        let is_digit = |byte: &&u8| byte.is_ascii_digit();
        let onward = after.iter().take(LONG_NUMBER_DIGITS).take_while(is_digit).count();
        onward > 0
            && onward + before.iter().rev().take_while(is_digit).count() >= LONG_NUMBER_DIGITS
    };
    !(brackets > max_depth
        || dollar
        || escape && text.windows(6).any(|window| window == br"\u0024")
        || (0..text.len()).step_by(LONG_NUMBER_DIGITS).any(is_long_number))
}

pub fn write_integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Writes a float, which must be finite.
pub fn write_float(out: &mut Vec<u8>, number: f64) {
    out.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes());
}

pub fn write_string(out: &mut Vec<u8>, text: &str) {
    write_text(out, text.as_bytes());
}

/// Writes a string that is given as UTF-8.
pub fn write_text(out: &mut Vec<u8>, mut rest: &[u8]) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    out.push(b'"');
    while let Some(at) = rest.iter().position(|byte| matches!(byte, ..0x20 | b'"' | b'\\')) {
        out.extend_from_slice(&rest[..at]);
        out.push(b'\\');
        match rest[at] {
            byte @ (b'"' | b'\\') => out.push(byte),
            0x08 => out.push(b'b'),
            b'\t' => out.push(b't'),
            b'\n' => out.push(b'n'),
            0x0C => out.push(b'f'),
            b'\r' => out.push(b'r'),
            byte => {
                let [high, low] = [byte >> 4, byte & 15].map(|digit| HEX[usize::from(digit)]);
                out.extend_from_slice(&[b'u', b'0', b'0', high, low]);
            }
        }
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
    out.push(b'"');
}

/// Writes a date in Extended JSON's relaxed form.
pub fn write_date(out: &mut Vec<u8>, milliseconds: i64) {
    out.extend_from_slice(br#"{"$date":"#);
    if let Some(text) = crate::date::text(milliseconds) {
        write_string(out, &text);
    } else {
        out.extend_from_slice(br#"{"$numberLong":""#);
        write_integer(out, milliseconds);
        out.extend_from_slice(br#""}"#);
    }
    out.push(b'}');
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn hazards_count_only_outside_strings(
            text in r#"([0-9]{0,21}|[\[{$a]|\\[\\"]|\\u0024){0,5}"#,
            number in "-?[1-9][0-9]{16,20}",
            fraction in "(\\.5|e1)?",
            depth in 1usize..5,
        ) {
            let (open, close) = ("[".repeat(depth), "]".repeat(depth));
            let json = format!(r#"{open}"{text}",{number}{fraction}{close}"#);
            let expected = Hazards {
                is_deep: depth > 2,
                long_number: fraction.is_empty() && number.parse::<i64>().is_err(),
                dollar: text.starts_with('$') || text.starts_with(r"\u0024"),
            };
            prop_assert_eq!(hazards(json.as_bytes(), 2), expected);
        }
    }
}
