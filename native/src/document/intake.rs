//! This module takes in a client's BSON without decoding it.
//!
//! It accepts only a *regular* document, which is one that decoding and encoding again would leave
//! as it is, and that no rule for documents could refuse. Nearly all documents are regular.

use foldhash::{HashSet, HashSetExt};

use super::bson::{self, kind};
use super::{BSON_BODY, Node, Value, key, reshape};

const MAX_BYTES: usize = 16 << 20;
const MAX_ID_BYTES: usize = 400;
const MAX_DEPTH: usize = 100;
/// Up to this many names are compared with each other. More are put in a set.
const FEW_NAMES: usize = 16;

/// Returns the key of a regular document's `_id`, and its body.
pub fn take_in(bytes: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let document = Node { kind: kind::OBJECT, bytes };
    let (name, id) = document.members().next()?;
    let is_plain = matches!(id.kind, kind::TEXT | kind::INT | kind::LONG | kind::OBJECT_ID);
    let is_regular = name.is(b"_id")
        && is_plain
        && bytes.len() <= MAX_BYTES
        && bson::stated_length(bytes) == Some(bytes.len())
        && is_regular(document, 0);
    let key = is_regular.then(|| key::of(id).ok())?.filter(|key| key.len() <= MAX_ID_BYTES)?;
    Some((key, reshape::as_stored([&[BSON_BODY], bytes].concat()).ok()?))
}

/// Returns the object in a document's field, and the document without that field.
pub fn split_off<'a>(bytes: &'a [u8], name: &[u8]) -> Option<(&'a [u8], Vec<u8>)> {
    let mut members = Node { kind: kind::OBJECT, bytes }.members();
    let (_, field) = members.find(|(own, _)| own.is(name))?;
    let end = bytes.len() - 1 - members.rest.len();
    let start = end - field.bytes.len() - name.len() - 2;
    let length = (bytes.len() - (end - start)) as u32;
    let rest = [&length.to_le_bytes(), &bytes[4..start], &bytes[end..]].concat();
    (field.kind == kind::OBJECT && !members.any(|(own, _)| own.is(name)))
        .then_some((field.bytes, rest))
}

fn is_regular(container: Node, depth: usize) -> bool {
    let (mut members, mut names, mut digits) = (container.members(), vec![], itoa::Buffer::new());
    for (place, (name, child)) in members.by_ref().enumerate() {
        let is_well_named = match container.is_array() {
            true => name.is(digits.format(place).as_bytes()),
            false => is_utf8(name.raw) && (depth > 0 || !name.raw.starts_with(b"$")),
        };
        let is_sound = match bson::value(child) {
            _ if matches!(child.kind, kind::SYMBOL | kind::UNDEFINED) => false,
            Some(Value::Object | Value::Array) => depth < MAX_DEPTH && is_regular(child, depth + 1),
            Some(Value::Text(text)) => is_utf8(text.raw),
            Some(Value::Binary { subtype: 3 | 4, bytes }) => bytes.len() == 16,
            Some(Value::Regex { .. } | Value::Code(_)) | None => false,
            Some(_) => true,
        };
        if !(is_well_named && is_sound) {
            return false;
        }
        names.extend((!container.is_array()).then_some(name.raw));
    }
    let is_closed = container.bytes.len() > 4 && container.bytes.ends_with(&[0]);
    members.rest.is_empty() && is_closed && are_distinct(&names)
}

fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || str::from_utf8(bytes).is_ok()
}

fn are_distinct(names: &[&[u8]]) -> bool {
    if names.len() <= FEW_NAMES {
        return (1..names.len()).all(|at| !names[..at].contains(&names[at]));
    }
    let mut seen = HashSet::with_capacity(names.len());
    names.iter().all(|name| seen.insert(name))
}
