//! This module prints a row as the JSON that a client is sent.

use super::document::SymbolText;
use super::{Field, Format, Value};
use crate::document::{Node, print};
use crate::error::{Damage, Result};
use crate::json;
use crate::network::{Network, UNUSED_IPV4, UNUSED_IPV6};
use crate::version;

/// Writes a row's body as a document. If no field provides the `_id`, `id` must be a body that has it.
pub fn print(
    out: &mut Vec<u8>,
    format: &Format,
    body: &[u8],
    id: &[u8],
    symbol: SymbolText,
) -> Result<()> {
    if let Some(key) = format.key() {
        out.extend_from_slice(br#"{"_id":"#);
        match key.read(body)?.ok_or(Damage::Bytes)? {
            Value::Network(network) => {
                out.push(b'"');
                network.write_text(out);
                out.push(b'"');
            }
            Value::Version(parts) => json::write_string(out, &version::text(parts)),
            other => write_value(out, other, body, symbol)?,
        }
    } else {
        print::print(out, Node::of_body(id)?, 0)?;
        out.pop_if(|last| *last == b'}').ok_or(Damage::Bytes)?;
    }
    write_members(out, format.fields(), body, symbol, false)?;
    out.push(b'}');
    Ok(())
}

fn write_members(
    out: &mut Vec<u8>,
    fields: &[Field],
    body: &[u8],
    symbol: SymbolText,
    mut first: bool,
) -> Result<()> {
    for field in fields {
        if let Some(value) = field.read(body)? {
            out.extend_from_slice(&field.label[usize::from(first)..]);
            write_value(out, value, body, symbol)?;
            first = false;
        }
    }
    Ok(())
}

fn write_value(out: &mut Vec<u8>, value: Value, body: &[u8], symbol: SymbolText) -> Result<()> {
    match value {
        Value::Bool(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
        Value::Integer(number) => json::write_integer(out, number),
        Value::Float(number) => json::write_float(out, number),
        Value::Text(text) => json::write_string(out, text),
        Value::Symbol(number) => json::write_string(out, &symbol(number)?),
        Value::Date(milliseconds) => json::write_date(out, milliseconds),
        Value::Point { lat, lon } => {
            out.extend_from_slice(br#"{"lat":"#);
            json::write_float(out, lat);
            out.extend_from_slice(br#","lon":"#);
            json::write_float(out, lon);
            out.push(b'}');
        }
        Value::Network(network) => write_network(out, network),
        Value::Version(parts) => {
            for (label, part) in [r#"{"major":"#, r#","minor":"#, r#","patch":"#].iter().zip(parts)
            {
                out.extend_from_slice(label.as_bytes());
                json::write_integer(out, part);
            }
            out.push(b'}');
        }
        Value::Object(fields) => {
            out.push(b'{');
            write_members(out, fields, body, symbol, true)?;
            out.push(b'}');
        }
        Value::Array(items) => {
            out.push(b'[');
            for (place, item) in items.values().enumerate() {
                out.extend((place > 0).then_some(b','));
                write_value(out, item?, body, symbol)?;
            }
            out.push(b']');
        }
    }
    Ok(())
}

fn write_network(out: &mut Vec<u8>, network: Network) {
    let address = |out: &mut Vec<u8>, version, unused: &str| {
        if network.version() == version {
            network.write_address(out);
        } else {
            out.extend_from_slice(unused.as_bytes());
        }
    };
    out.extend_from_slice(br#"{"bitmask":"#);
    json::write_integer(out, network.prefix());
    out.extend_from_slice(br#","net_addr":{"ipv4":""#);
    address(out, 4, UNUSED_IPV4);
    out.extend_from_slice(br#"","ipv6":""#);
    address(out, 6, UNUSED_IPV6);
    out.extend_from_slice(br#"","version":"#);
    json::write_integer(out, network.version());
    out.extend_from_slice(b"}}");
}
