//! Printing JSON's scalars, byte for byte as orjson prints them.

pub fn write_integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// The number must be finite.
pub fn write_float(out: &mut Vec<u8>, number: f64) {
    out.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes());
}

pub fn write_string(out: &mut Vec<u8>, text: &str) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    out.push(b'"');
    let mut rest = text.as_bytes();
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
