//! This module knows Python's classes for values, and encodes those values as nodes.

use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{create_exception, intern};

use super::networks::read_network;
use crate::document::bson::{self, kind, write_container, write_member, write_scalar};
use crate::document::{self, BSON_BODY, Decimal, Node, Text, Value};
use crate::error::Result;
use crate::version;

create_exception!(native.kernels, Unsupported, PyValueError);
create_exception!(native.kernels, NotUtf8, PyValueError);
create_exception!(native.kernels, NulInName, PyValueError);

/// These are the letters of a regular expression's options, with Python's flags for them.
pub const OPTIONS: [(u8, u32); 6] =
    [(b'i', 2), (b'l', 4), (b'm', 8), (b's', 16), (b'u', 32), (b'x', 64)];
/// No stored name holds NUL, but an operand may. It is spelled as in modified UTF-8.
const SPELLED_NUL: &[u8] = &[0xC0, 0x80];

#[derive(FromPyObject)]
pub struct Vocabulary {
    pub object_id: Py<PyAny>,
    pub date: Py<PyAny>,
    pub long: Py<PyAny>,
    pub decimal: Py<PyAny>,
    pub binary: Py<PyAny>,
    pub regex: Py<PyAny>,
    pub timestamp: Py<PyAny>,
    pub code: Py<PyAny>,
    pub min_key: Py<PyAny>,
    pub max_key: Py<PyAny>,
    pub cidr: Py<PyAny>,
    pub cidr_text: Py<PyAny>,
    pub version_text: Py<PyAny>,
    pub point: Py<PyAny>,
    pub too_deep: Py<PyAny>,
    pub pattern_limit: Py<PyAny>,
}

static VOCABULARY: PyOnceLock<Vocabulary> = PyOnceLock::new();

#[pyfunction]
pub fn use_vocabulary(py: Python<'_>, words: Vocabulary) {
    VOCABULARY.get_or_init(py, || words);
}

pub fn vocabulary(py: Python<'_>) -> PyResult<&Vocabulary> {
    VOCABULARY.get(py).ok_or_else(|| PyRuntimeError::new_err("use_vocabulary was not called."))
}

#[pyclass(frozen, module = "native.kernels")]
pub struct Encoded(Py<PyBytes>);

#[pymethods]
impl Encoded {
    #[new]
    fn new(bson: Py<PyBytes>) -> Self {
        Self(bson)
    }
}

/// Writes Python's values as BSON.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoder {
    Standard,
    /// This keeps typed values, and takes any name. Only kernels read the result.
    ForKernels,
}

/// Encodes a value for the kernels, and lends it to `work`. Of a dict, only `names` are encoded.
pub fn with_node<T>(
    value: &Bound<'_, PyAny>,
    names: Option<&[Py<PyString>]>,
    work: impl FnOnce(Node) -> Result<T>,
) -> Result<T> {
    let (mut bytes, encoder) = (Vec::with_capacity(128), Encoder::ForKernels);
    let kind = match names.zip(value.cast_exact::<PyDict>().ok()) {
        Some((names, dict)) => write_container(&mut bytes, |out| {
            names.iter().try_for_each(|name| match dict.get_item(name)? {
                Some(child) => encoder.field(out, name.bind(value.py()), &child, 0),
                None => Ok(()),
            })
        })
        .map(|()| kind::OBJECT)?,
        None => encoder.write(&mut bytes, value, 0)?,
    };
    work(Node { kind, bytes: &bytes })
}

pub fn body_of(document: Node) -> Vec<u8> {
    [&[BSON_BODY], document.untyped().bytes].concat()
}

impl Encoder {
    /// Writes a document, with its `_id` first.
    pub fn document(self, out: &mut Vec<u8>, document: &Bound<'_, PyDict>) -> Result<()> {
        let id = intern!(document.py(), "_id");
        write_container(out, |out| {
            document.get_item(id)?.map_or(Ok(()), |value| self.field(out, id, &value, 0))?;
            document.iter().try_for_each(|(name, value)| {
                match name.cast::<PyString>().map_err(PyErr::from)? {
                    name if name == "_id" => Ok(()),
                    name => self.field(out, name, &value, 0),
                }
            })
        })
    }

    fn field(
        self,
        out: &mut Vec<u8>,
        name: &Bound<'_, PyString>,
        value: &Bound<'_, PyAny>,
        depth: usize,
    ) -> Result<()> {
        let (spelled, mut name) = (&mut vec![], name.to_str()?.as_bytes());
        if name.contains(&0) {
            if self == Self::Standard {
                return Err(NulInName::new_err(()).into());
            }
            *spelled = name.split(|&byte| byte == 0).collect::<Vec<_>>().join(SPELLED_NUL);
            name = spelled;
        }
        write_member(out, name, |out| self.write(out, value, depth))
    }

    fn write(self, out: &mut Vec<u8>, value: &Bound<'_, PyAny>, depth: usize) -> Result<u8> {
        let scalar = if let Ok(text) = value.cast_exact::<PyString>() {
            Value::Text(Text::plain(text.to_str()?.as_bytes()))
        } else if value.is_exact_instance_of::<PyInt>() {
            Value::integer(value.extract()?)
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            Value::Double(number.value())
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            return self.object(out, dict, depth);
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            return self.array(out, list.iter(), depth);
        } else if let Ok(truth) = value.cast_exact::<PyBool>() {
            Value::Bool(truth.is_true())
        } else if value.is_none() {
            Value::Null
        } else {
            return self.write_other(out, value, depth);
        };
        Ok(write_scalar(out, scalar))
    }

    fn object(self, out: &mut Vec<u8>, dict: &Bound<'_, PyDict>, depth: usize) -> Result<u8> {
        let depth = document::deeper(depth)?;
        let field = |out: &mut Vec<u8>, (name, child): (Bound<'_, PyAny>, _)| {
            self.field(out, name.cast::<PyString>().map_err(PyErr::from)?, &child, depth)
        };
        write_container(out, |out| dict.iter().try_for_each(|it| field(out, it)))
            .map(|()| kind::OBJECT)
    }

    fn array<'py>(
        self,
        out: &mut Vec<u8>,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        depth: usize,
    ) -> Result<u8> {
        let (depth, mut digits) = (document::deeper(depth)?, itoa::Buffer::new());
        write_container(out, |out| {
            items.enumerate().try_for_each(|(place, item)| {
                write_member(out, digits.format(place).as_bytes(), |out| {
                    self.write(out, &item, depth)
                })
            })
        })
        .map(|()| kind::ARRAY)
    }

    fn write_other(self, out: &mut Vec<u8>, value: &Bound<'_, PyAny>, depth: usize) -> Result<u8> {
        let (py, class) = (value.py(), value.get_type());
        let (words, keeps_types) = (vocabulary(py)?, self == Self::ForKernels);
        let is = |other: &Py<PyAny>| class.is(other);
        let mut scalar = |value: Value| Ok(write_scalar(out, value));
        if let Ok(encoded) = value.cast_exact::<Encoded>() {
            out.extend_from_slice(encoded.get().0.as_bytes(py));
            Ok(kind::OBJECT)
        } else if is(&words.long) {
            scalar(Value::Long(value.extract()?))
        } else if is(&words.object_id) {
            scalar(Value::ObjectId(&value.getattr(intern!(py, "binary"))?.extract::<[u8; 12]>()?))
        } else if is(&words.date) {
            scalar(Value::Date(value.call_method0(intern!(py, "__int__"))?.extract()?))
        } else if is(&words.timestamp) {
            let [time, step] =
                [intern!(py, "time"), intern!(py, "inc")].map(|it| value.getattr(it)?.extract());
            scalar(Value::Timestamp { time: time?, step: step? })
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            let subtype = if is(&words.binary) {
                value.getattr(intern!(py, "subtype"))?.extract()?
            } else {
                0
            };
            scalar(Value::Binary { subtype, bytes: bytes.as_bytes() })
        } else if let Ok(text) = value.cast::<PyString>() {
            match version::parse(text.to_str()?).filter(|_| keeps_types && is(&words.version_text))
            {
                Some(parts) => Ok(bson::write_version_text(out, parts)),
                None if keeps_types && is(&words.cidr_text) => {
                    Ok(bson::write_network_text(out, read_network(value)?.0))
                }
                None => scalar(Value::Text(Text::plain(text.to_str()?.as_bytes()))),
            }
        } else if let Ok(dict) = value.cast::<PyDict>() {
            if keeps_types && is(&words.cidr) {
                return bson::write_network_object(out, read_network(value)?.0);
            }
            if !(keeps_types && is(&words.point)) {
                return self.object(out, dict, depth);
            }
            bson::start_typed(out, &[], kind::OBJECT);
            self.object(out, dict, depth).map(|_| kind::TYPED)
        } else if is(&words.decimal) {
            scalar(Value::Decimal(Decimal(u128::from_le_bytes(
                value.getattr(intern!(py, "bid"))?.extract()?,
            ))))
        } else if is(&words.regex) {
            let pattern: String = value.getattr(intern!(py, "pattern"))?.extract()?;
            let flags: u32 = value.getattr(intern!(py, "flags"))?.extract()?;
            let options: Vec<_> =
                OPTIONS.iter().filter(|it| flags & it.1 != 0).map(|it| it.0).collect();
            if pattern.contains('\0') {
                return Err(NulInName::new_err(()).into());
            }
            scalar(Value::Regex { pattern: pattern.as_bytes(), options: &options })
        } else if is(&words.code) {
            scalar(Value::Code(
                value.getattr(intern!(py, "source"))?.extract::<String>()?.as_bytes(),
            ))
        } else if is(&words.min_key) || is(&words.max_key) {
            scalar(if is(&words.min_key) { Value::MinKey } else { Value::MaxKey })
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            self.array(out, tuple.iter(), depth)
        } else if value.is_instance_of::<PyInt>() {
            scalar(Value::integer(value.extract()?))
        } else {
            Err(PyTypeError::new_err(format!("A document cannot hold a {}.", class.name()?)).into())
        }
    }
}
