//! This module turns a row into BSON, so that the kernels for documents can read it.

use super::{Field, Format, Value};
use crate::document::bson::{
    self, kind, write_container, write_member, write_object, write_scalar,
};
use crate::document::{BSON_BODY, Node, Text, Value as Plain};
use crate::error::{Damage, Result};
use crate::version::PARTS;

/// Gives the text of a symbol from its number.
pub(super) type SymbolText<'a> = &'a dyn Fn(u32) -> Result<super::Text>;

/// Returns a body with typed values. If no field provides the `_id`, `id` must be a body that has it.
pub fn as_document(format: &Format, body: &[u8], id: &[u8], symbol: SymbolText) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(512);
    out.push(BSON_BODY);
    write_container(&mut out, |out| {
        write_member(out, b"_id", |out| {
            match format.key().map(|key| key.read(body)).transpose()? {
                Some(Some(Value::Network(network))) => Ok(bson::write_network_text(out, network)),
                Some(Some(Value::Version(parts))) => Ok(bson::write_version_text(out, parts)),
                Some(value) => write_value(out, value.ok_or(Damage::Bytes)?, body, symbol),
                None => bson::write(out, Node::of_body(id)?.field(b"_id").ok_or(Damage::Bytes)?, 0),
            }
        })?;
        write_fields(out, format.fields(), body, symbol)
    })?;
    Ok(out)
}

fn write_fields(
    out: &mut Vec<u8>,
    fields: &[Field],
    body: &[u8],
    symbol: SymbolText,
) -> Result<()> {
    for field in fields {
        if let Some(value) = field.read(body)? {
            write_member(out, field.name.as_bytes(), |out| write_value(out, value, body, symbol))?;
        }
    }
    Ok(())
}

fn write_value(out: &mut Vec<u8>, value: Value, body: &[u8], symbol: SymbolText) -> Result<u8> {
    Ok(match value {
        Value::Bool(truth) => write_scalar(out, Plain::Bool(truth)),
        Value::Integer(number) => write_scalar(out, Plain::integer(number)),
        Value::Float(number) => write_scalar(out, Plain::Double(number)),
        Value::Text(text) => write_scalar(out, Plain::Text(Text::plain(text.as_bytes()))),
        Value::Symbol(number) => {
            write_scalar(out, Plain::Text(Text::plain(symbol(number)?.as_bytes())))
        }
        Value::Date(time) => write_scalar(out, Plain::Date(time)),
        Value::Network(network) => bson::write_network_object(out, network)?,
        Value::Version(parts) => {
            write_object(out, &[0, 1, 2].map(|at| (PARTS[at], Plain::Int(parts[at].into()))))?
        }
        Value::Point { lat, lon } => {
            bson::start_typed(out, &[], kind::OBJECT);
            write_object(out, &[("lat", Plain::Double(lat)), ("lon", Plain::Double(lon))])?;
            kind::TYPED
        }
        Value::Object(fields) => {
            write_container(out, |out| write_fields(out, fields, body, symbol))?;
            kind::OBJECT
        }
        Value::Array(items) => {
            let mut digits = itoa::Buffer::new();
            write_container(out, |out| {
                items.values().enumerate().try_for_each(|(place, item)| {
                    let name = digits.format(place).as_bytes();
                    write_member(out, name, |out| write_value(out, item?, body, symbol))
                })
            })?;
            kind::ARRAY
        }
    })
}
