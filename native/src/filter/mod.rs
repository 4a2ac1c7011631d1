//! This module tests documents against a filter. `storage/query/filter/nodes.py` defines each test.
//!
//! A leaf has two parts: a path, which gives some values of the document, and a test of one value.

mod pattern;
mod test;

use std::sync::Arc;

pub use pattern::Pattern;
pub use test::{Comparison, Test};

use crate::document::paths::{self, Path};
use crate::document::{self, Node, Value, key};
use crate::error::Result;
use crate::meter::Meter;
use crate::tree::{Block, Summary};

const LEAF_UNITS: usize = 30;
/// A search of a block's summary looks for at most this many strings of one `$in`.
const MAX_TERMS: usize = 8;

pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    /// Some value at the path passes. If the path is empty, the test is of the subject as a whole.
    Leaf(Path, Test),
}

/// This is the top-level field that was looked up last. It is kept since a range tests it twice.
struct Field<'f, 'a> {
    name: &'f [u8],
    node: Option<Node<'a>>,
    value: Option<Value<'a>>,
}

impl Filter {
    /// Tests a subject, which is `None` for a missing value.
    #[inline]
    pub fn matches(&self, subject: Option<Node>, meter: &mut Meter) -> Result<bool> {
        self.evaluate(subject, &mut None, meter)
    }

    fn evaluate<'f, 'a>(
        &'f self,
        subject: Option<Node<'a>>,
        memo: &mut Option<Field<'f, 'a>>,
        meter: &mut Meter,
    ) -> Result<bool> {
        let (children, decisive) = match self {
            Self::All(children) => (children, false),
            Self::Any(children) => (children, true),
            Self::Not(child) => return Ok(!child.evaluate(subject, memo, meter)?),
            Self::Leaf(path, test) => {
                meter.spend(LEAF_UNITS + subject.map_or(0, |it| it.bytes.len() / 2))?;
                let Some((name, rest)) = path.split_first() else {
                    return test.passes(subject, meter);
                };
                let field = match memo {
                    Some(field) if field.name == &**name => field,
                    _ => {
                        let node = subject.and_then(|it| top_field(it, name));
                        memo.insert(Field { name, node, value: None })
                    }
                };
                if let (Test::Compare(comparison), [], Some(node)) = (test, rest, field.node)
                    && !node.is_array()
                {
                    let value = *field.value.get_or_insert_with(|| node.value());
                    return comparison.passes(Some(node), value);
                }
                let opened = !matches!(test, Test::Size(_) | Test::Element { .. });
                return paths::any(field.node, rest, opened, meter, &mut |it, meter| {
                    test.passes(it, meter)
                });
            }
        };
        for child in children {
            if child.evaluate(subject, memo, meter)? == decisive {
                return Ok(decisive);
            }
        }
        Ok(!decisive)
    }

    /// Returns whether testing a document may call back into Python.
    pub fn calls_back(&self) -> bool {
        match self {
            Self::All(children) | Self::Any(children) => children.iter().any(Self::calls_back),
            Self::Not(child) => child.calls_back(),
            Self::Leaf(_, Test::Element { filter, .. }) => filter.calls_back(),
            Self::Leaf(_, test) => matches!(test, Test::Callback(_)),
        }
    }

    /// Returns lists of the hashes of strings, such that every match holds a string of each list.
    fn terms(&self) -> Vec<Vec<u32>> {
        let hashes = |keys: &mut dyn ExactSizeIterator<Item = &Vec<u8>>| -> Option<Vec<u32>> {
            let hash = |key: &Vec<u8>| Some(Summary::hash(&key::text(key)?));
            (keys.len() <= MAX_TERMS).then(|| keys.map(hash).collect())?
        };
        let either = match self {
            Self::All(children) => {
                return children.iter().flat_map(Self::terms).take(MAX_TERMS).collect();
            }
            Self::Leaf(_, Test::Element { filter, .. }) => return filter.terms(),
            Self::Any(children) if children.len() <= MAX_TERMS => {
                let lists =
                    children.iter().map(|child| child.terms().into_iter().min_by_key(Vec::len));
                lists.collect::<Option<Vec<_>>>().map(|lists| lists.concat())
            }
            Self::Leaf(_, Test::Compare(it)) => {
                it.equal_to().and_then(|key| hashes(&mut [key].into_iter()))
            }
            Self::Leaf(_, Test::Among(keys, _)) => hashes(&mut keys.iter()),
            _ => None,
        };
        either.into_iter().collect()
    }
}

/// `$elemMatch` treats an array inside an array as an object whose names are its positions.
#[inline]
fn top_field<'a>(subject: Node<'a>, name: &[u8]) -> Option<Node<'a>> {
    if subject.is_array() { paths::element_at(subject, name) } else { subject.field(name) }
}

/// A filter, with what lets a scan pass over whole blocks of documents.
#[derive(Clone)]
pub struct Search {
    pub filter: Arc<Filter>,
    terms: Vec<Vec<u32>>,
}

impl Search {
    pub fn new(filter: Arc<Filter>) -> Self {
        Self { terms: filter.terms(), filter }
    }

    /// Tests the document in a body that is not compressed.
    #[inline]
    pub fn passes(&self, body: &[u8], meter: &mut Meter) -> Result<bool> {
        self.filter.matches(Some(Node::of_body(body)?), meter)
    }

    pub fn may_match_in(&self, block: &Block) -> bool {
        self.terms.iter().all(|either| either.iter().any(|&hash| block.may_hold(hash)))
    }
}

/// Adds every string value of a body to a summary.
pub fn summarize(body: &[u8], summary: &mut Summary) {
    fn add(node: Node, summary: &mut Summary, depth: usize) {
        for child in node.elements() {
            if child.is_object() || child.is_array() {
                match document::deeper(depth) {
                    Ok(depth) => add(child, summary, depth),
                    Err(_) => summary.add_everything(),
                }
            } else if child.is_text()
                && let Value::Text(text) = child.value()
            {
                summary.add(&text.bytes());
            }
        }
    }
    match Node::of_body(body) {
        Ok(document) => add(document, summary, 0),
        Err(_) => summary.add_everything(),
    }
}
