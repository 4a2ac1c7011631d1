//! This module prints JSON scalars exactly as orjson does, and finds text that orjson may misread.

/// An integer with this many digits may not fit in 64 bits.
const LONG_NUMBER_DIGITS: usize = 19;

/// Describes what in some JSON text may need special handling. The search does not skip the
/// contents of strings, so each finding may be a false alarm.
#[derive(Debug, PartialEq, Eq)]
pub struct Hazards {
    /// This counts the opening brackets. The depth of nesting cannot exceed it.
    pub brackets: usize,
    pub long_number: bool,
    /// The text has a dollar sign, which may start the name of an Extended JSON type.
    pub dollar: bool,
}

pub fn hazards(text: &[u8]) -> Hazards {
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
    dollar = dollar || escape && text.windows(6).any(|window| window == br"\u0024");
    // Any long number must cover one of the sampled offsets, so only those need a look.
    let long_number = (0..text.len()).step_by(LONG_NUMBER_DIGITS).any(|at| {
        let (before, after) = text.split_at(at);
        let is_digit = |byte: &&u8| byte.is_ascii_digit();
        let onward = after.iter().take(LONG_NUMBER_DIGITS).take_while(is_digit).count();
        onward > 0
            && onward + before.iter().rev().take_while(is_digit).count() >= LONG_NUMBER_DIGITS
    });
    Hazards { brackets, long_number, dollar }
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
        fn hazards_are_what_a_plain_search_finds(text in r"([0-9]{0,21}|[\[{$a\\]|\\u0024){0,9}") {
            let expected = Hazards {
                brackets: text.matches(['[', '{']).count(),
                long_number: text.split(|c: char| !c.is_ascii_digit()).any(|run| run.len() >= 19),
                dollar: text.contains('$') || text.contains(r"\u0024"),
            };
            prop_assert_eq!(hazards(text.as_bytes()), expected);
        }
    }
}
