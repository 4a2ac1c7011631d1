//! The class `RowFormat` packs validated values into a row, and turns a row into values or JSON.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use super::networks::{PyNetwork, fill_returned_form};
use crate::error::{Damage, Result};
use crate::rows::{self, Field, Format, Kind, REVISION_BYTES, Value};
use crate::{json, version};

/// An encoded document starts with this byte if it is stored as JSON.
const JSON_TAG: u8 = b'J';

/// Gives the text of a symbol from its number.
pub type SymbolText<'a> = &'a dyn Fn(u32) -> Result<Arc<str>>;

#[derive(FromPyObject)]
struct FieldPlan<'py> {
    name: Bound<'py, PyString>,
    r#type: String,
    offset: usize,
    bit: Option<usize>,
    text: Option<(usize, usize, usize)>,
    fields: Vec<Bound<'py, PyAny>>,
}

#[derive(FromPyObject)]
struct Vocabulary {
    record: Py<PyAny>,
    cidr: Py<PyAny>,
    cidr_text: Py<PyAny>,
    version_text: Py<PyAny>,
    point: Py<PyAny>,
    date: Py<PyAny>,
    unpack: Py<PyAny>,
    to_json: Py<PyAny>,
}

#[pyclass(frozen, module = "native.kernels")]
pub struct RowFormat {
    pub format: Arc<Format>,
    /// This holds each field's name, indexed by the field's number.
    names: Vec<Py<PyString>>,
    vocabulary: Vocabulary,
}

#[pymethods]
impl RowFormat {
    #[new]
    fn new(
        fields: Vec<Bound<'_, PyAny>>,
        key: Option<usize>,
        size: usize,
        vocabulary: Vocabulary,
    ) -> PyResult<Self> {
        let mut names = vec![];
        let format = Format::new(compile(&fields, &mut names)?, key, size).ok_or_else(unfit)?;
        Ok(Self { format: Arc::new(format), names, vocabulary })
    }

    fn pack<'py>(&self, values: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
        let (py, symbols) = (values.py(), PyList::empty(values.py()));
        let pack = |body: &mut [u8]| self.pack_fields(self.format.fields(), values, body, &symbols);
        let body = PyBytes::new_with(py, self.format.body_size(), pack)?;
        let key = match self.format.key().map(|key| key.read(body.as_bytes())).transpose()? {
            Some(Some(Value::Network(network))) => network.id_key(),
            _ => vec![],
        };
        self.vocabulary.record.bind(py).call1((key, body, symbols))
    }

    fn rekey<'py>(
        &self,
        body: &[u8],
        symbols: Bound<'py, PyList>,
        network: PyNetwork,
    ) -> PyResult<Bound<'py, PyAny>> {
        let field = self.format.key().filter(|_| body.len() == self.format.body_size());
        let body = PyBytes::new_with(symbols.py(), body.len(), |copy| {
            copy.copy_from_slice(body);
            let written = field.is_some_and(|field| field.write(copy, Value::Network(network.0)));
            written.then_some(()).ok_or_else(unfit)
        })?;
        self.vocabulary.record.bind(body.py()).call1((network.0.id_key(), body, symbols))
    }

    fn decode<'py>(
        &self,
        body: &[u8],
        symbols: &Bound<'py, PyList>,
        id: &[u8],
    ) -> PyResult<Bound<'py, PyDict>> {
        Ok(self.document(symbols.py(), body, id, &|place| listed(symbols, place))?)
    }

    fn json<'py>(
        &self,
        body: &[u8],
        symbols: &Bound<'py, PyList>,
        id: &[u8],
    ) -> PyResult<Bound<'py, PyBytes>> {
        Ok(self.printed(symbols.py(), body, id, &|place| listed(symbols, place))?)
    }
}

impl RowFormat {
    pub fn printed<'py>(
        &self,
        py: Python<'py>,
        body: &[u8],
        id: &[u8],
        symbol: SymbolText,
    ) -> Result<Bound<'py, PyBytes>> {
        let converted: Vec<u8>;
        let id = match id {
            [] => id,
            [JSON_TAG, text @ ..] => text,
            _ => {
                converted = self.vocabulary.to_json.bind(py).call1((id,))?.extract()?;
                &converted
            }
        };
        let mut out = Vec::with_capacity(768);
        rows::print(&mut out, &self.format, body, id, &mut |out, number| {
            json::write_string(out, &symbol(number)?);
            Ok(())
        })?;
        Ok(PyBytes::new(py, &out))
    }

    pub fn document<'py>(
        &self,
        py: Python<'py>,
        body: &[u8],
        id: &[u8],
        symbol: SymbolText,
    ) -> Result<Bound<'py, PyDict>> {
        let (words, name) = (&self.vocabulary, intern!(py, "_id"));
        let id = match self.format.key().map(|key| key.read(body)).transpose()?.flatten() {
            Some(Value::Network(network)) => {
                words.cidr_text.bind(py).call1((network.to_string(),))?
            }
            Some(Value::Version(parts)) => {
                words.version_text.bind(py).call1((version::text(parts),))?
            }
            Some(other) => self.object(py, other, body, symbol)?,
            None => words.unpack.bind(py).call1((id,))?.get_item(name)?,
        };
        let document = PyDict::new(py);
        document.set_item(name, id)?;
        self.fill(&document, self.format.fields(), body, symbol)?;
        Ok(document)
    }

    fn fill(
        &self,
        document: &Bound<'_, PyDict>,
        fields: &[Field],
        body: &[u8],
        symbol: SymbolText,
    ) -> Result<()> {
        for field in fields {
            if let Some(value) = field.read(body)? {
                let value = self.object(document.py(), value, body, symbol)?;
                document.set_item(&self.names[field.number], value)?;
            }
        }
        Ok(())
    }

    fn object<'py>(
        &self,
        py: Python<'py>,
        value: Value,
        body: &[u8],
        symbol: SymbolText,
    ) -> Result<Bound<'py, PyAny>> {
        Ok(match value {
            Value::Bool(truth) => truth.into_bound_py_any(py)?,
            Value::Integer(number) => number.into_bound_py_any(py)?,
            Value::Float(number) => number.into_bound_py_any(py)?,
            Value::Text(text) => text.into_bound_py_any(py)?,
            Value::Symbol(number) => symbol(number)?.as_ref().into_bound_py_any(py)?,
            Value::Date(milliseconds) => self.vocabulary.date.bind(py).call1((milliseconds,))?,
            Value::Point { lat, lon } => {
                let point = self.vocabulary.point.bind(py).call0()?;
                point.set_item(intern!(py, "lat"), lat)?;
                point.set_item(intern!(py, "lon"), lon)?;
                point
            }
            Value::Network(network) => {
                let form = self.vocabulary.cidr.bind(py).call0()?;
                fill_returned_form(&form, network)?;
                form
            }
            Value::Version([major, minor, patch]) => {
                let form = PyDict::new(py);
                form.set_item(intern!(py, "major"), major)?;
                form.set_item(intern!(py, "minor"), minor)?;
                form.set_item(intern!(py, "patch"), patch)?;
                form.into_any()
            }
            Value::Object(fields) => {
                let object = PyDict::new(py);
                self.fill(&object, fields, body, symbol)?;
                object.into_any()
            }
        })
    }

    fn pack_fields(
        &self,
        fields: &[Field],
        values: &Bound<'_, PyDict>,
        body: &mut [u8],
        symbols: &Bound<'_, PyList>,
    ) -> PyResult<()> {
        for field in fields {
            let given = values.get_item(&self.names[field.number])?;
            let Some(given) = given.filter(|given| !given.is_none()) else {
                field.bit.ok_or_else(unfit)?;
                continue;
            };
            let value = match &field.kind {
                Kind::Bool => Value::Bool(given.extract()?),
                Kind::Integer { .. } => Value::Integer(given.extract()?),
                Kind::Float => Value::Float(given.extract()?),
                Kind::Text { .. } => Value::Text(given.extract()?),
                Kind::Symbol => {
                    symbols.append(&given)?;
                    Value::Symbol(symbols.len() as u32)
                }
                Kind::Date => Value::Date(given.extract()?),
                Kind::Point => given.extract().map(|(lat, lon)| Value::Point { lat, lon })?,
                Kind::Network => Value::Network(given.extract::<PyNetwork>()?.0),
                Kind::Version => Value::Version(given.extract::<(u16, u16, u16)>()?.into()),
                Kind::Object(inner) => {
                    self.pack_fields(inner, given.cast()?, body, symbols)?;
                    Value::Object(inner)
                }
            };
            field.write(body, value).then_some(()).ok_or_else(unfit)?;
        }
        Ok(())
    }
}

fn unfit() -> PyErr {
    PyValueError::new_err("This does not fit the row's format.")
}

/// Returns the symbol at index `place` of a record's own list of symbols, counted from 1.
fn listed(symbols: &Bound<'_, PyList>, place: u32) -> Result<Arc<str>> {
    let symbol = symbols.get_item(place.checked_sub(1).ok_or(Damage::Bytes)? as usize);
    Ok(symbol.map_err(|_| Damage::Bytes)?.extract::<&str>()?.into())
}

fn compile(plans: &[Bound<'_, PyAny>], names: &mut Vec<Py<PyString>>) -> PyResult<Vec<Field>> {
    let mut fields = vec![];
    for plan in plans {
        let (plan, number) = (plan.extract::<FieldPlan>()?, names.len());
        names.push(plan.name.clone().unbind());
        let kind = match (plan.r#type.as_str(), plan.text) {
            ("bool", _) => Kind::Bool,
            ("float64", _) => Kind::Float,
            ("string", Some((room, length_at, length_bytes))) => {
                Kind::Text { room, length_at, length_bytes }
            }
            ("symbol", _) => Kind::Symbol,
            ("date", _) => Kind::Date,
            ("point", _) => Kind::Point,
            ("cidr", _) => Kind::Network,
            ("version", _) => Kind::Version,
            ("object", _) => Kind::Object(compile(&plan.fields, names)?),
            (integer, _) => {
                let (sign, bits) = integer.split_once("int").ok_or_else(unfit)?;
                Kind::Integer { bytes: bits.parse::<usize>()? / 8, signed: sign.is_empty() }
            }
        };
        // A plan's offsets count from the start of the row, and a field's from the start of the
        // body.
        let offset = plan.offset.checked_sub(REVISION_BYTES).ok_or_else(unfit)?;
        let bit = plan.bit.map(|bit| bit.wrapping_sub(8 * REVISION_BYTES));
        fields.push(Field::new(number, plan.name.to_str()?, offset, bit, kind));
    }
    Ok(fields)
}
