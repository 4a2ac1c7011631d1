//! This module builds Python's values from nodes.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};
use pyo3::{IntoPyObjectExt, intern};

use super::objects::{NotUtf8, OPTIONS, Unsupported, Vocabulary, vocabulary};
use crate::document::bson::{self, kind};
use crate::document::key::tag;
use crate::document::{MAX_DEPTH, Node, Value};
use crate::error::{Damage, Error, Refusal, Result};
use crate::meter::Meter;

const VALUE_UNITS: usize = 60;

/// Builds the value of a node that a kernel made or verified, with no pause.
pub fn decode<'py>(
    py: Python<'py>,
    node: Node,
    names: Option<&[Py<PyString>]>,
) -> Result<Bound<'py, PyAny>> {
    Decoder::stored(py, &mut Meter::free())?.value(node, names, MAX_DEPTH)
}

pub struct Decoder<'py, 'a, 'm> {
    py: Python<'py>,
    words: &'py Vocabulary,
    meter: &'a mut Meter<'m>,
    takes_typed: bool,
}

impl<'py, 'a, 'm> Decoder<'py, 'a, 'm> {
    pub fn stored(py: Python<'py>, meter: &'a mut Meter<'m>) -> Result<Self> {
        Ok(Self { py, words: vocabulary(py)?, meter, takes_typed: true })
    }

    /// Returns a decoder for a client's BSON, which may not hold the kernels' own type.
    pub fn foreign(py: Python<'py>, meter: &'a mut Meter<'m>) -> Result<Self> {
        Ok(Self { takes_typed: false, ..Self::stored(py, meter)? })
    }

    /// Builds the value of a node, which may have `levels` levels of containers. BSON is checked in
    /// full. Of an object, only the fields in `names` are built.
    pub fn value(
        &mut self,
        node: Node,
        names: Option<&[Py<PyString>]>,
        levels: usize,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, words, plain) = (self.py, self.words, node.untyped());
        self.meter.spend(VALUE_UNITS)?;
        if node.kind == kind::TYPED && !self.takes_typed {
            return Err(Damage::Bytes.into());
        }
        let value = match plain.kind {
            kind::JSON => plain.value(),
            kind::POINTER => return Err(Unsupported::new_err("DBPointer").into()),
            kind::SCOPED_CODE => return Err(Unsupported::new_err("code with scope").into()),
            _ => bson::value(plain).ok_or(Damage::Bytes)?,
        };
        let class = node.typed_key().map(|key| match key {
            [tag::STRING, tag::NETWORK, ..] => &words.cidr_text,
            [tag::STRING, ..] => &words.version_text,
            [] => &words.point,
            _ => &words.cidr,
        });
        let built = match value {
            Value::Null => py.None().into_bound(py),
            Value::Bool(truth) => truth.into_bound_py_any(py)?,
            Value::Int(number) => number.into_bound_py_any(py)?,
            Value::Long(number) if node.kind == kind::JSON => number.into_bound_py_any(py)?,
            Value::Long(number) => words.long.bind(py).call1((number,))?,
            Value::Double(number) => number.into_bound_py_any(py)?,
            Value::Text(text) => string(py, &text.bytes())?,
            Value::Object | Value::Array => {
                self.container(plain, names, levels.checked_sub(1).ok_or(Refusal::TooDeep)?)?
            }
            Value::Decimal(number) => words
                .decimal
                .bind(py)
                .call_method1(intern!(py, "from_bid"), (&number.0.to_le_bytes()[..],))?,
            Value::Binary { subtype: 0, bytes } => PyBytes::new(py, bytes).into_any(),
            Value::Binary { subtype: 3 | 4, bytes } if bytes.len() != 16 => {
                return Err(Damage::Bytes.into());
            }
            Value::Binary { subtype, bytes } => words.binary.bind(py).call1((bytes, subtype))?,
            Value::ObjectId(bytes) => words.object_id.bind(py).call1((bytes,))?,
            Value::Date(time) => words.date.bind(py).call1((time,))?,
            Value::Timestamp { time, step } => words.timestamp.bind(py).call1((time, step))?,
            Value::Regex { pattern, options } => {
                let flags: u32 =
                    OPTIONS.iter().filter(|it| options.contains(&it.0)).map(|it| it.1).sum();
                words.regex.bind(py).call1((string(py, pattern)?, flags))?
            }
            Value::Code(source) => words.code.bind(py).call1((string(py, source)?,))?,
            Value::MinKey => words.min_key.bind(py).call0()?,
            Value::MaxKey => words.max_key.bind(py).call0()?,
        };
        Ok(class.map_or(Ok(built.clone()), |class| class.bind(py).call1((built,)))?)
    }

    fn container(
        &mut self,
        node: Node,
        names: Option<&[Py<PyString>]>,
        levels: usize,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, mut members) = (self.py, node.members());
        let built = if node.is_array() {
            let list = PyList::empty(py);
            members.try_for_each(|(_, child)| {
                Ok::<_, Error>(list.append(self.value(child, None, levels)?)?)
            })?;
            list.into_any()
        } else if let Some(names) = names {
            let (dict, texts) = (PyDict::new(py), names.iter().map(|name| name.to_str(py)));
            let texts = texts.collect::<PyResult<Vec<_>>>()?;
            for (name, child) in members {
                if let Some(place) = texts.iter().position(|wanted| name.is(wanted.as_bytes())) {
                    dict.set_item(&names[place], self.value(child, None, levels)?)?;
                    if dict.len() == names.len() {
                        break;
                    }
                }
            }
            return Ok(dict.into_any());
        } else {
            let dict = PyDict::new(py);
            for (name, child) in members.by_ref() {
                dict.set_item(string(py, &name.bytes())?, self.value(child, None, levels)?)?;
            }
            dict.into_any()
        };
        let is_closed =
            node.kind == kind::JSON || (node.bytes.len() > 4 && node.bytes.ends_with(&[0]));
        if members.rest.is_empty() && is_closed { Ok(built) } else { Err(Damage::Bytes.into()) }
    }
}

fn string<'py>(py: Python<'py>, bytes: &[u8]) -> Result<Bound<'py, PyAny>> {
    Ok(PyString::from_bytes(py, bytes).map_err(|_| NotUtf8::new_err(()))?.into_any())
}
