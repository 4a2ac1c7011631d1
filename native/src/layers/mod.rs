//! *Layers* are collections of networks that are read as one, with the first on top.
//!
//! A record's *fields* are its body without its id and its network. At each address, every layer gives
//! the fields of its longest network that holds the address. [`merge`] joins those into one body, and
//! a [`Sweep`] does so for all addresses in turn.

mod sweep;

pub use sweep::{Fields, Span, Sweep};

use crate::document::paths::{self, Path};
use crate::document::reshape::{self, Branches};
use crate::document::{BSON_BODY, JSON_BODY, Node, bson};
use crate::error::Result;

/// Says where a layer's records have their networks.
pub struct NetworkPath(Path);

impl NetworkPath {
    pub fn new(path: Path) -> Self {
        Self(path)
    }

    /// Takes the networks out of a body if they lie below its top level, with any parent that held
    /// nothing else.
    pub fn pruned(&self, body: Vec<u8>) -> Result<Vec<u8>> {
        if self.0.len() == 1 {
            return Ok(body);
        }
        let (document, mut path) = (Node::of_body(&body)?, &self.0[..]);
        while let [parent @ .., _] = path
            && let (Some(node), []) = paths::descend(Some(document), parent)
            && !parent.is_empty()
            && node.is_object()
            && node.members().nth(1).is_none()
        {
            path = parent;
        }
        let mut left_out = Branches::default();
        left_out.add(path.to_vec());
        reshape::project(document, &left_out, false)
    }

    /// Returns a pruned body as [`reshape::merge`] takes it.
    pub fn fields<'a>(&'a self, body: &'a [u8]) -> Result<(Node<'a>, [&'a [u8]; 2])> {
        let own: &[u8] = if self.0.len() > 1 { b"_id" } else { &self.0[0] };
        Ok((Node::of_body(body)?, [b"_id", own]))
    }
}

/// Returns a body as BSON, which keeps every type.
pub fn as_bson(body: &[u8]) -> Result<Vec<u8>> {
    if body.first() != Some(&JSON_BODY) {
        return Ok(body.to_vec());
    }
    let mut out = vec![BSON_BODY];
    bson::write(&mut out, Node::of_body(body)?, 0).map(|_| out)
}

/// Merges the fields of some layers, from the top.
pub fn merge<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<u8>> {
    let each = fields.into_iter().map(|body| Ok((Node::of_body(body)?, [&b"_id"[..]; 2])));
    Ok(reshape::merge(&each.collect::<Result<Vec<_>>>()?))
}

/// Returns whether two merged bodies have the same fields, in any order.
pub fn are_equal(one: &[u8], other: &[u8]) -> bool {
    let sorted = |body| {
        let members = Node::of_body(body).into_iter().flat_map(Node::members);
        let mut members: Vec<_> =
            members.map(|(name, it)| (name.bytes(), it.kind, it.bytes)).collect();
        members.sort_unstable();
        members
    };
    one.len() == other.len() && (one == other || sorted(one) == sorted(other))
}
