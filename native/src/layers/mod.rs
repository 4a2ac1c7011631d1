//! *Layers* are collections of networks that are read as one, with the first on top.
//!
//! A record's *fields* are its body without its id and its network. At each address, every layer gives
//! the fields of its longest network that holds the address. [`merge`] joins those into one body, and
//! a [`Sweep`] does so for all addresses in turn.

mod sweep;

use foldhash::HashSet;
pub use sweep::{Fields, Span, Sweep};

use crate::document::bson::{self, kind};
use crate::document::{BSON_BODY, Node};
use crate::error::Result;

/// Returns a body in which each top-level field is that of the first body which has it.
pub fn merge<'a>(bodies: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<u8>> {
    let (mut out, mut seen) = (Vec::with_capacity(512), HashSet::default());
    seen.reserve(14);
    out.push(BSON_BODY);
    bson::write_container(&mut out, |out| {
        bodies.into_iter().try_for_each(|body| {
            let members = Node::of_body(body)?.members().map(|(name, node)| (name.bytes(), node));
            members.filter(|(name, _)| seen.insert(name.clone())).try_for_each(|(name, node)| {
                bson::write_member(out, &name, |out| {
                    if node.kind == kind::JSON {
                        return bson::write(out, node, 1);
                    }
                    out.extend_from_slice(node.bytes); // This keeps the marks of typed values.
                    Ok(node.kind)
                })
            })
        })
    })?;
    Ok(out)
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
