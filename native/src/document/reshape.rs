//! This module makes a new body from parts of another, in the same encoding and without decoding it.

use std::collections::{BTreeMap, BTreeSet};

use super::bson::{self, kind};
use super::{BSON_BODY, JSON_BODY, Node, Text, deeper, print};
use crate::error::Result;

/// The paths of a projection, with a level for each part. A path ends where there are no branches.
#[derive(Default)]
pub struct Branches(BTreeMap<Box<[u8]>, Branches>);

impl Branches {
    /// Adds a path. No path may hold another.
    pub fn add(&mut self, path: impl IntoIterator<Item = Box<[u8]>>) {
        path.into_iter().fold(self, |branches, part| branches.0.entry(part).or_default());
    }
}

/// Returns a body that has only some paths of a document or, unless `including`, all but those.
pub fn project(document: Node, paths: &Branches, including: bool) -> Result<Vec<u8>> {
    let mut out = vec![encoding_of(document)];
    project_into(&mut out, document, paths, including, 0).map(|()| out)
}

fn project_into(
    out: &mut Vec<u8>,
    parent: Node,
    paths: &Branches,
    including: bool,
    depth: usize,
) -> Result<()> {
    let (mut writer, mut unseen) = (Writer::open(out, parent), paths.0.len());
    for (name, child) in parent.members() {
        let branches = if parent.is_array() { Some(paths) } else { paths.0.get(&*name.bytes()) };
        let is_end = branches.is_some_and(|branches| branches.0.is_empty() && !parent.is_array());
        match branches.filter(|_| !is_end && (child.is_object() || child.is_array())) {
            Some(branches) => {
                writer.name(out, name, child.untyped().kind);
                project_into(out, child, branches, including, deeper(depth)?)?;
            }
            None if is_end == including => writer.copy(out, name, child),
            None => {}
        }
        unseen = unseen.saturating_sub((branches.is_some() && !parent.is_array()).into());
        if including && unseen == 0 && !parent.is_array() {
            break;
        }
    }
    writer.close(out);
    Ok(())
}

/// Returns a body in which each top-level field is that of the first document which has it.
///
/// The documents must have one encoding. Each comes with the names of its fields that do not count.
pub fn merge(documents: &[(Node, [&[u8]; 2])]) -> Vec<u8> {
    const FEW: usize = 32;
    let like = documents.first().map_or(Node { kind: kind::JSON, bytes: b"{}" }, |it| it.0);
    let mut out =
        Vec::with_capacity(documents.iter().map(|it| it.0.bytes.len()).sum::<usize>() + 8);
    out.push(encoding_of(like));
    let (mut writer, mut few, mut others) =
        (Writer::open(&mut out, like), Vec::with_capacity(FEW), BTreeSet::new());
    for (document, left_out) in documents {
        for (name, child) in
            document.members().filter(|(name, _)| !left_out.iter().any(|it| name.is(it)))
        {
            if few.contains(&name.raw) || (few.len() == FEW && !others.insert(name.raw)) {
                continue;
            }
            few.extend((few.len() < FEW).then_some(name.raw));
            writer.copy(&mut out, name, child);
        }
    }
    writer.close(&mut out);
    out
}

/// Returns the body of a document in which some top-level fields are as `changed` has them.
///
/// A named field that `changed` lacks is removed. The fields of `changed` that are new come last.
pub fn splice(document: Node, names: &[&[u8]], changed: Node) -> Result<Vec<u8>> {
    if document.kind == kind::JSON && changed.kind == kind::JSON {
        return Ok(splice_alike(document, names, changed));
    }
    let (mut old, mut new) = (vec![], vec![]);
    let old = Node { kind: bson::write(&mut old, document, 0)?, bytes: &old };
    let new = Node { kind: bson::write(&mut new, changed, 0)?, bytes: &new };
    as_stored(splice_alike(old, names, new))
}

/// Returns a body of BSON as it should be stored, which is as JSON if that loses no type.
pub fn as_stored(body: Vec<u8>) -> Result<Vec<u8>> {
    let mut text = Vec::with_capacity(body.len() + body.len() / 4);
    text.push(JSON_BODY);
    Ok(if print::print(&mut text, Node::of_body(&body)?, 0)? { text } else { body })
}

fn splice_alike(document: Node, names: &[&[u8]], changed: Node) -> Vec<u8> {
    let mut out = Vec::with_capacity(document.bytes.len() + changed.bytes.len());
    out.push(encoding_of(document));
    let mut unseen: BTreeMap<_, _> = names.iter().map(|&name| (name, None)).collect();
    for (name, child) in changed.members() {
        unseen.get_mut(&*name.bytes()).into_iter().for_each(|slot| *slot = Some(child));
    }
    let (mut writer, mut members) = (Writer::open(&mut out, document), document.members());
    // The members between the named ones are copied a stretch at a time.
    let (mut stretch, mut before) = (members.rest, members.rest);
    while let Some((name, _)) = members.next().filter(|_| !unseen.is_empty()) {
        if let Some(new) = unseen.remove(&*name.bytes()) {
            writer.copy_members(&mut out, &stretch[..stretch.len() - before.len()]);
            new.into_iter().for_each(|new| writer.copy(&mut out, name, new));
            stretch = members.rest;
        }
        before = members.rest;
    }
    writer.copy_members(&mut out, stretch);
    for (name, child) in changed.members().filter(|(name, _)| unseen.contains_key(&*name.bytes())) {
        writer.copy(&mut out, name, child);
    }
    writer.close(&mut out);
    out
}

/// Returns the first byte of a body that holds a document.
fn encoding_of(document: Node) -> u8 {
    if document.kind == kind::JSON { JSON_BODY } else { BSON_BODY }
}

/// Writes a container of the same kind and encoding as another.
struct Writer {
    is_json: bool,
    is_array: bool,
    start: usize,
    count: usize,
}

impl Writer {
    fn open(out: &mut Vec<u8>, like: Node) -> Self {
        let (is_json, is_array, start) = (like.kind == kind::JSON, like.is_array(), out.len());
        out.extend_from_slice(if !is_json {
            &[0; 4]
        } else if is_array {
            b"["
        } else {
            b"{"
        });
        Self { is_json, is_array, start, count: 0 }
    }

    fn name(&mut self, out: &mut Vec<u8>, name: Text, kind: u8) {
        let mut digits = itoa::Buffer::new();
        let comma: &[u8] = if self.count > 0 { b"," } else { b"" };
        let parts: [&[u8]; 4] = match (self.is_json, self.is_array) {
            (true, true) => [comma, b"", b"", b""],
            (true, false) => [comma, b"\"", name.raw, b"\":"],
            (false, true) => [&[kind], digits.format(self.count).as_bytes(), &[0], b""],
            (false, false) => [&[kind], name.raw, &[0], b""],
        };
        parts.iter().for_each(|part| out.extend_from_slice(part));
        self.count += 1;
    }

    fn copy(&mut self, out: &mut Vec<u8>, name: Text, child: Node) {
        self.name(out, name, child.kind);
        out.extend_from_slice(child.bytes);
    }

    fn copy_members(&mut self, out: &mut Vec<u8>, mut members: &[u8]) {
        if self.is_json && !members.is_empty() {
            out.extend((self.count > 0).then_some(b','));
            members = members.strip_prefix(b",").unwrap_or(members);
            self.count += 1;
        }
        out.extend_from_slice(members);
    }

    fn close(self, out: &mut Vec<u8>) {
        out.push(if !self.is_json {
            0
        } else if self.is_array {
            b']'
        } else {
            b'}'
        });
        if !self.is_json {
            let length = (out.len() - self.start) as u32;
            out[self.start..self.start + 4].copy_from_slice(&length.to_le_bytes());
        }
    }
}
