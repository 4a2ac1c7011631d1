//! This module prints a node as relaxed Extended JSON, exactly as `schemas/extjson.py` prints a value.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::bson::kind;
use super::{Node, Value, deeper};
use crate::error::Result;
use crate::json::{write_date, write_float, write_integer, write_text};

/// Prints a node, and returns whether it is *plain*, so that JSON keeps the type of every value in it.
pub fn print(out: &mut Vec<u8>, node: Node, depth: usize) -> Result<bool> {
    if node.kind == kind::JSON {
        out.extend_from_slice(node.bytes);
        return Ok(true);
    }
    match node.value() {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
        Value::Int(number) => write_integer(out, number),
        Value::Double(number) if number.is_finite() => write_float(out, number),
        Value::Text(text) => write_text(out, &text.bytes()),
        Value::Object | Value::Array => {
            let (depth, is_array, mut is_plain) = (deeper(depth)?, node.is_array(), true);
            out.push(if is_array { b'[' } else { b'{' });
            for (place, (name, child)) in node.members().enumerate() {
                out.extend((place > 0).then_some(b','));
                if !is_array {
                    write_text(out, &name.bytes());
                    out.push(b':');
                }
                is_plain &= print(out, child, depth)?;
            }
            out.push(if is_array { b']' } else { b'}' });
            return Ok(is_plain);
        }
        other => {
            print_special(out, other).expect("a Vec takes any write");
            return Ok(false);
        }
    }
    Ok(true)
}

fn print_special(out: &mut Vec<u8>, value: Value) -> std::io::Result<()> {
    match value {
        Value::Long(number) => write_integer(out, number),
        Value::Date(time) => write_date(out, time),
        Value::Double(number) => {
            write!(out, r#"{{"$numberDouble":"{}"}}"#, name_of_special(number))?
        }
        Value::Decimal(number) => write!(out, r#"{{"$numberDecimal":"{number}"}}"#)?,
        Value::Binary { subtype, bytes } => {
            let data = STANDARD.encode(bytes);
            write!(out, r#"{{"$binary":{{"base64":"{data}","subType":"{subtype:02x}"}}}}"#)?;
        }
        Value::ObjectId(bytes) => {
            let number = bytes.iter().fold(0u128, |sum, &byte| sum << 8 | u128::from(byte));
            write!(out, r#"{{"$oid":"{number:024x}"}}"#)?;
        }
        Value::Timestamp { time, step } => {
            write!(out, r#"{{"$timestamp":{{"t":{time},"i":{step}}}}}"#)?
        }
        Value::Regex { pattern, options } => {
            out.extend_from_slice(br#"{"$regularExpression":{"pattern":"#);
            write_text(out, pattern);
            out.extend_from_slice(br#","options":"#);
            write_text(out, options);
            out.extend_from_slice(b"}}");
        }
        Value::Code(source) => {
            out.extend_from_slice(br#"{"$code":"#);
            write_text(out, source);
            out.push(b'}');
        }
        Value::MinKey => out.extend_from_slice(br#"{"$minKey":1}"#),
        _ => out.extend_from_slice(br#"{"$maxKey":1}"#),
    }
    Ok(())
}

pub(super) fn name_of_special(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}
