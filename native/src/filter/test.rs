//! The tests of one value. They compare order keys, unless a cheaper way gives the same answer.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashSet;

use super::{Filter, Pattern};
use crate::document::key::{self, tag};
use crate::document::{Collator, Node, Value};
use crate::error::Result;
use crate::meter::Meter;
use crate::network::Network;

pub type Callback = Box<dyn Fn(Node, &mut Meter) -> Result<bool> + Send + Sync>;

const CALLBACK_UNITS: usize = 5000;

pub enum Test {
    Compare(Comparison),
    /// The value's order key is one of these.
    Among(HashSet<Vec<u8>>, Option<Arc<Collator>>),
    Exists,
    /// The value has one of these BSON types.
    Type(Vec<u8>),
    Pattern(Arc<Pattern>),
    Remainder {
        divisor: i64,
        remainder: i64,
    },
    /// The bits are given as bytes of a little-endian number, each with its index.
    Bits {
        wants_set: bool,
        wants_all: bool,
        masks: Vec<(usize, u8)>,
    },
    Network {
        network: Network,
        contains: bool,
        within: bool,
    },
    Size(usize),
    /// An element matches. Unless `on_values`, it must be a container, whose fields are tested.
    Element {
        filter: Box<Filter>,
        on_values: bool,
    },
    Callback(Callback),
}

pub struct Comparison {
    /// These say whether a value passes if it is below, equal to or above the operand.
    accepts: [bool; 3],
    key: Vec<u8>,
    collator: Option<Arc<Collator>>,
    /// These hold the operand if it is exactly a double, or a plain string.
    number: Option<f64>,
    text: Option<Vec<u8>>,
}

impl Comparison {
    pub fn new(accepts: [bool; 3], key: Vec<u8>, collator: Option<Arc<Collator>>) -> Self {
        Self { accepts, number: key::double(&key), text: key::text(&key), key, collator }
    }

    pub(super) fn equal_to(&self) -> Option<&Vec<u8>> {
        (self.accepts == [false, true, false]).then_some(&self.key)
    }

    #[inline]
    pub(super) fn passes(&self, node: Option<Node>, value: Value) -> Result<bool> {
        let order = match (value, self.number, &self.text) {
            (Value::Int(own), Some(operand), _) => f64::from(own).partial_cmp(&operand),
            (Value::Double(own), Some(operand), _) => own.partial_cmp(&operand),
            (Value::Text(own), _, Some(operand)) if node.and_then(Node::typed_key).is_none() => {
                Some(own.bytes()[..].cmp(operand))
            }
            _ => self.order_by_key(node, key::tag_of(value))?,
        };
        Ok(order.is_some_and(|order| self.accepts[(order as i8 + 1) as usize]))
    }

    /// Returns `None` if the value and the operand have no order.
    fn order_by_key(&self, node: Option<Node>, tag: u8) -> Result<Option<Ordering>> {
        match self.key[..] {
            // MinKey and MaxKey compare with every type.
            [extreme @ (tag::MIN_KEY | tag::MAX_KEY)] => return Ok(Some(tag.cmp(&extreme))),
            [own, ..] if own == tag => {}
            _ => return Ok(None),
        }
        let key = key_of(node, self.collator.as_deref())?;
        // NaN is neither above nor below any number.
        let is_ordered = key == self.key || (key != key::NAN && self.key != key::NAN);
        Ok(is_ordered.then(|| key.cmp(&self.key)))
    }
}

fn key_of(node: Option<Node>, collator: Option<&Collator>) -> Result<Vec<u8>> {
    node.map_or_else(|| Ok(vec![tag::NULL]), |it| key::collated(it, collator))
}

impl Test {
    /// Tests one value, which is `None` if it is missing. An array is taken as a whole.
    #[inline]
    pub(super) fn passes(&self, node: Option<Node>, meter: &mut Meter) -> Result<bool> {
        match (self, node) {
            (Self::Compare(comparison), _) => {
                comparison.passes(node, node.map_or(Value::Null, Node::value))
            }
            (Self::Among(keys, collator), _) => {
                Ok(keys.contains(&key_of(node, collator.as_deref())?))
            }
            (_, Some(node)) => self.passes_present(node, meter),
            (_, None) => Ok(false),
        }
    }

    fn passes_present(&self, node: Node, meter: &mut Meter) -> Result<bool> {
        Ok(match self {
            Self::Compare(_) | Self::Among(..) => self.passes(Some(node), meter)?,
            Self::Exists => true,
            Self::Type(kinds) => kinds.contains(&node.value().kind()),
            Self::Pattern(pattern) => match node.value() {
                Value::Text(text) => pattern.finds(&text.bytes(), meter)?,
                Value::Regex { pattern: source, options } => pattern.is(source, options),
                _ => false,
            },
            Self::Remainder { divisor, remainder } => {
                node.value().truncated().is_some_and(|(number, _)| {
                    i128::from(number).checked_rem((*divisor).into()) == Some((*remainder).into())
                })
            }
            Self::Bits { wants_set, wants_all, masks } => {
                meter.spend(masks.len())?;
                // "All bits are set" means "no bit is clear", so every operator searches for one bit.
                let flip = if wants_set == wants_all { 0xFF } else { 0 };
                let holds = |bytes: &[u8], beyond: u8| {
                    let finds = |&(at, mask): &(usize, u8)| {
                        (bytes.get(at).unwrap_or(&beyond) ^ flip) & mask != 0
                    };
                    masks.iter().any(finds) != *wants_all
                };
                match (node.value(), node.value().truncated()) {
                    (Value::Binary { bytes, .. }, _) => holds(bytes, 0),
                    (_, Some((number, true))) => holds(&number.to_le_bytes(), (number >> 63) as u8),
                    _ => false,
                }
            }
            Self::Network { network, contains, within } => node.network().is_some_and(|own| {
                (*contains && own.contains(*network)) || (*within && network.contains(own))
            }),
            Self::Size(size) => node.is_array() && node.elements().take(size + 1).count() == *size,
            Self::Element { filter, on_values } => {
                for element in node.elements().take_while(|_| node.is_array()) {
                    meter.spend(element.bytes.len())?;
                    let is_testable = *on_values || element.is_object() || element.is_array();
                    if is_testable && filter.matches(Some(element), meter)? {
                        return Ok(true);
                    }
                }
                false
            }
            Self::Callback(callback) => {
                meter.spend(CALLBACK_UNITS)?;
                callback(node, meter)?
            }
        })
    }
}
