//! These functions convert documents and order keys, and reshape encoded documents.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use super::Bytes;
use super::decoder::{Decoder, decode};
use super::objects::{Encoder, with_node};
use crate::document::bson::{self, kind};
use crate::document::reshape::{self, Branches};
use crate::document::{self, JSON_BODY, MAX_DEPTH, Node, intake, key, paths, print};
use crate::error::{Damage, Error, Result};
use crate::meter::Meter;

#[pyfunction]
pub fn order_key<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bytes<'py>> {
    Ok(PyBytes::new(value.py(), &with_node(value, None, key::of)?))
}

#[pyfunction]
pub fn split_keys<'py>(
    py: Python<'py>,
    mut joined: &[u8],
    descending: Vec<bool>,
) -> PyResult<Vec<Bytes<'py>>> {
    let next = |is_inverted| {
        Some(PyBytes::new(py, joined.split_off(..key::length(joined, is_inverted)?)?))
    };
    let keys: Option<_> = descending.into_iter().map(next).collect();
    keys.ok_or_else(|| PyValueError::new_err("These bytes are not order keys."))
}

#[pyfunction]
pub fn key_value<'py>(key: &[u8], opaque: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let mut bytes = vec![];
    let Some(kind) = key::write_value(&mut bytes, key) else { return Ok(opaque) };
    Ok(decode(opaque.py(), Node { kind, bytes: &bytes }, None)?)
}

#[pyfunction]
pub fn dump_bson<'py>(document: &Bound<'py, PyDict>) -> PyResult<Bytes<'py>> {
    let mut out = Vec::with_capacity(512);
    Encoder::Standard.document(&mut out, document)?;
    Ok(PyBytes::new(document.py(), &out))
}

#[pyfunction]
pub fn load_bson<'py>(py: Python<'py>, bytes: &[u8], levels: usize) -> PyResult<Bound<'py, PyAny>> {
    if bson::stated_length(bytes) != Some(bytes.len()) {
        return Err(Error::from(Damage::Bytes).into());
    }
    let node = Node { kind: kind::OBJECT, bytes };
    Ok(Decoder::foreign(py, &mut Meter::free())?.value(node, None, levels.min(MAX_DEPTH))?)
}

#[pyfunction]
#[pyo3(signature = (bytes, name = None))]
pub fn take_in_bson<'py>(
    py: Python<'py>,
    bytes: &[u8],
    name: Option<&str>,
) -> Option<(Bytes<'py>, Bytes<'py>, Bytes<'py>)> {
    let (document, rest) =
        name.map_or(Some((bytes, vec![])), |name| intake::split_off(bytes, name.as_bytes()))?;
    let (key, body) = intake::take_in(document)?;
    Some([key, body, rest].map(|part| PyBytes::new(py, &part)).into())
}

#[pyfunction]
#[pyo3(signature = (body, names = None))]
pub fn decode_body<'py>(
    py: Python<'py>,
    body: &[u8],
    names: Option<Vec<Py<PyString>>>,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(decode(py, Node::of_body(&document::expand(body)?)?, names.as_deref())?)
}

/// Returns the document in an expanded body, as JSON or as standard BSON. `may_be_typed` says that a
/// kernel made the body, so that it may hold typed values.
pub fn render<'py>(
    py: Python<'py>,
    body: &[u8],
    as_bson: bool,
    may_be_typed: bool,
) -> Result<Bytes<'py>> {
    let node = Node::of_body(body)?;
    let is_json = body[0] == JSON_BODY;
    let is_ready = if as_bson { !is_json && !may_be_typed } else { is_json };
    if is_ready {
        return Ok(PyBytes::new(py, node.bytes));
    }
    let mut out = Vec::with_capacity(body.len() + body.len() / 2);
    match as_bson {
        true => bson::write(&mut out, node, 0).map(drop)?,
        false => print::print(&mut out, node, 0).map(drop)?,
    }
    Ok(PyBytes::new(py, &out))
}

#[pyfunction]
pub fn body_json<'py>(py: Python<'py>, body: &[u8]) -> PyResult<Bytes<'py>> {
    Ok(render(py, &document::expand(body)?, false, false)?)
}

#[pyfunction]
pub fn expand_body<'py>(py: Python<'py>, body: &[u8]) -> PyResult<Bytes<'py>> {
    Ok(PyBytes::new(py, &document::expand(body)?))
}

#[pyfunction]
pub fn compress_body<'py>(py: Python<'py>, body: &[u8]) -> Bytes<'py> {
    PyBytes::new(
        py,
        document::compress(body).as_deref().filter(|it| it.len() < body.len()).unwrap_or(body),
    )
}

#[pyfunction]
pub fn splice<'py>(
    py: Python<'py>,
    body: &[u8],
    names: Vec<String>,
    changed: &[u8],
) -> PyResult<Bytes<'py>> {
    let names: Vec<_> = names.iter().map(String::as_bytes).collect();
    let spliced =
        reshape::splice(Node::of_body(&document::expand(body)?)?, &names, Node::of_body(changed)?)?;
    Ok(PyBytes::new(py, &spliced))
}

#[pyclass(frozen, module = "native.kernels")]
pub struct Projection {
    paths: Branches,
    including: bool,
}

#[pymethods]
impl Projection {
    #[new]
    fn new(paths: Vec<String>, including: bool) -> PyResult<Self> {
        let mut branches = Branches::default();
        for path in paths {
            branches.add(split_path(&path)?);
        }
        Ok(Self { paths: branches, including })
    }
}

impl Projection {
    pub fn apply(&self, body: &[u8]) -> Result<Vec<u8>> {
        reshape::project(Node::of_body(body)?, &self.paths, self.including)
    }
}

/// Returns a body as JSON. A *shape* is a `Projection`, or a function from the body to its JSON.
pub fn shaped<'py>(
    py: Python<'py>,
    body: &[u8],
    shape: Option<&Bound<'py, PyAny>>,
) -> Result<Bytes<'py>> {
    match shape.map(|shape| shape.cast::<Projection>().map_err(|_| shape)) {
        None => render(py, body, false, true),
        Some(Ok(projection)) => render(py, &projection.get().apply(body)?, false, true),
        Some(Err(encode)) => {
            Ok(encode.call1((PyBytes::new(py, body),))?.cast_into().map_err(PyErr::from)?)
        }
    }
}

/// Splits a path. Its length is bounded, because the kernels recurse along it.
pub fn split_path(path: &str) -> Result<paths::Path> {
    let parts = paths::split(path);
    document::deeper(parts.len()).map(|_| parts)
}
