//! Dotted paths, and MongoDB's two ways of following one through arrays.
//!
//! A filter asks whether *any* value at a path passes a test ([`any`]). A sort or an index needs
//! *keys*, in which paths that cross one array take their values from the same element ([`KeyPattern`]).
//! In both, a part such as `0` also names a position in an array. The two ways differ in edge cases,
//! as they do in MongoDB: a filter finds nothing at `a.b` in `{"a": [1]}`, not even null, yet the key is
//! null.

use std::sync::Arc;

use super::key::{self, tag};
use super::{Collator, Node};
use crate::error::{Refusal, Result};
use crate::meter::Meter;

pub type Path = Vec<Box<[u8]>>;
pub type Parts = [Box<[u8]>];
pub type EachKey<'a> = dyn FnMut(&[u8], &[usize]) -> Result<()> + 'a;

const ELEMENT_UNITS: usize = 40;

pub fn split(path: &str) -> Path {
    path.split('.').map(|part| part.as_bytes().into()).collect()
}

/// Follows a path to its end or its first array. Returns what is there, and the parts that are left.
#[inline]
pub fn descend<'a, 'p>(
    mut node: Option<Node<'a>>,
    mut parts: &'p Parts,
) -> (Option<Node<'a>>, &'p Parts) {
    while let (Some(parent), [name, rest @ ..]) = (node, parts) {
        if parent.is_array() {
            return (node, parts);
        }
        (node, parts) = (parent.field(name), rest);
    }
    (node, &[])
}

/// Returns the element at the position that a numeric part names.
pub fn element_at<'a>(array: Node<'a>, part: &[u8]) -> Option<Node<'a>> {
    let text = str::from_utf8(part).ok().filter(|text| text.len() < 10)?;
    array.elements().nth(crate::version::canonical_number(text)?)
}

/// Returns whether some value at a path passes a test, which is given `None` for a missing value.
/// If `opened`, an array at the end of the path gives each of its elements, and then itself.
#[inline]
pub fn any<'a>(
    node: Option<Node<'a>>,
    parts: &Parts,
    opened: bool,
    meter: &mut Meter,
    test: &mut impl FnMut(Option<Node<'a>>, &mut Meter) -> Result<bool>,
) -> Result<bool> {
    match descend(node, parts) {
        (Some(array), rest) if array.is_array() => any_in_array(array, rest, opened, meter, test),
        (value, _) => test(value, meter),
    }
}

fn any_in_array<'a>(
    array: Node<'a>,
    parts: &Parts,
    opened: bool,
    meter: &mut Meter,
    test: &mut dyn FnMut(Option<Node<'a>>, &mut Meter) -> Result<bool>,
) -> Result<bool> {
    let mut test = test;
    // To MongoDB, `a.` is `a` when that is an array.
    let is_end = matches!(parts, []) || matches!(parts, [only] if only.is_empty());
    if is_end && !opened {
        return test(Some(array), meter);
    }
    for element in array.elements() {
        meter.spend(ELEMENT_UNITS + element.bytes.len())?;
        let passes = match is_end {
            true => test(Some(element), meter)?,
            false => element.is_object() && any(Some(element), parts, opened, meter, &mut test)?,
        };
        if passes {
            return Ok(true);
        }
    }
    if is_end {
        return test(Some(array), meter);
    }
    match (element_at(array, &parts[0]), &parts[1..]) {
        (Some(element), []) => test(Some(element), meter),
        (Some(element), rest) if element.is_object() || element.is_array() => {
            any(Some(element), rest, opened, meter, &mut test)
        }
        _ => Ok(false),
    }
}

/// The order of a sort or an index.
#[derive(Default)]
pub struct KeyPattern {
    /// Each is a path, and whether it descends.
    pub fields: Vec<(Path, bool)>,
    pub collator: Option<Arc<Collator>>,
}

/// This is the progress of one path through a document.
#[derive(Clone, Copy)]
enum Trail<'a, 'p> {
    /// The flag says that the value was picked from an array by position, and so is one key even if
    /// it is an array.
    At(Option<Node<'a>>, &'p Parts, bool),
    Ended(Node<'a>),
    EmptyArray,
}

impl KeyPattern {
    /// Calls `each` with every key of a document. There is at least one, and some may be equal.
    ///
    /// A key is the joined order keys of the fields, and comes with the place where each of them ends.
    pub fn keys(&self, document: Node, meter: &mut Meter, each: &mut EachKey) -> Result<()> {
        let starts = self.fields.iter().map(|(path, _)| descend(Some(document), path));
        let trails: Vec<_> = starts.map(|(node, rest)| Trail::At(node, rest, false)).collect();
        self.expand(&trails, meter, each)
    }

    /// Returns the least key of a document, by which it is sorted.
    pub fn least(&self, document: Node, meter: &mut Meter) -> Result<Vec<u8>> {
        let mut least: Option<Vec<u8>> = None;
        self.keys(document, meter, &mut |key, _| {
            if least.as_deref().is_none_or(|least| key < least) {
                least = Some(key.to_vec());
            }
            Ok(())
        })?;
        Ok(least.unwrap_or_default())
    }

    fn expand(&self, trails: &[Trail], meter: &mut Meter, each: &mut EachKey) -> Result<()> {
        let at_array =
            |trail: &Trail<'_, '_>| matches!(trail, Trail::At(Some(it), ..) if it.is_array());
        let Some(&Trail::At(Some(array), ..)) = trails.iter().find(|trail| at_array(trail)) else {
            return self.emit(trails, meter, each);
        };
        let (mut whole, mut picks) = (false, vec![None; trails.len()]);
        for (trail, pick) in trails.iter().zip(&mut picks).filter(|(trail, _)| at_array(trail)) {
            let Trail::At(Some(own), rest, is_whole) = *trail else { continue };
            if !std::ptr::eq(own.bytes, array.bytes) {
                return Err(Refusal::ParallelArrays.into());
            }
            whole |= is_whole;
            *pick = rest.first().and_then(|part| element_at(array, part)).map(|picked| {
                let (node, rest) = descend(Some(picked), &rest[1..]);
                Trail::At(node, rest, picked.is_array())
            });
        }
        let is_empty = array.elements().next().is_none();
        let mut stepped = trails.to_vec();
        for element in array.elements().map(Some).chain(is_empty.then_some(None)) {
            meter.spend(element.map_or(0, |element| element.bytes.len()))?;
            let object = element.filter(|element| element.is_object());
            for ((trail, next), pick) in trails.iter().zip(&mut stepped).zip(&picks) {
                let (true, &Trail::At(_, rest, _)) = (at_array(trail), trail) else { continue };
                *next = match (rest, *pick) {
                    ([], _) => element.map_or(Trail::EmptyArray, |it| {
                        Trail::Ended(if whole { array } else { it })
                    }),
                    (_, None) => {
                        let (node, rest) = descend(object, rest);
                        Trail::At(node, rest, false)
                    }
                    ([name, ..], _) if object.is_some_and(|it| it.field(name).is_some()) => {
                        return Err(Refusal::AmbiguousPart(name.to_vec()).into());
                    }
                    (_, Some(picked)) => picked,
                };
            }
            self.expand(&stepped, meter, each)?;
        }
        Ok(())
    }

    fn emit(&self, trails: &[Trail], meter: &mut Meter, each: &mut EachKey) -> Result<()> {
        let (mut joined, mut ends) = (Vec::with_capacity(64), Vec::with_capacity(trails.len()));
        for (trail, (_, descends)) in trails.iter().zip(&self.fields) {
            let start = joined.len();
            match *trail {
                Trail::At(Some(node), ..) | Trail::Ended(node) => {
                    key::write(&mut joined, node, self.collator.as_deref())?
                }
                Trail::At(None, ..) => joined.push(tag::NULL),
                Trail::EmptyArray => joined.push(tag::EMPTY_ARRAY),
            }
            if *descends {
                key::invert(&mut joined[start..]);
            }
            ends.push(joined.len());
        }
        meter.spend(4 * ELEMENT_UNITS + joined.len())?;
        each(&joined, &ends)
    }
}
