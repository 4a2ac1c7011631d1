//! The class `RowFormat` packs validated values into a row, and turns a row into values or JSON.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use crate::document::Node;
use crate::error::{Damage, Result};
use crate::python::decoder::decode;
use crate::python::networks::PyNetwork;
use crate::rows::{self, Field, Format, Items, Kind, REVISION_BYTES, Value};

#[derive(FromPyObject)]
struct FieldPlan<'py> {
    name: Bound<'py, PyString>,
    r#type: String,
    offset: usize,
    bit: Option<usize>,
    room: Option<(usize, usize, usize)>,
    fields: Vec<Bound<'py, PyAny>>,
}

#[pyclass(frozen, module = "native.kernels")]
pub struct RowFormat {
    pub format: Arc<Format>,
    /// This holds each field's name, indexed by the field's number.
    names: Vec<Py<PyString>>,
    record: Py<PyAny>,
}

#[pymethods]
impl RowFormat {
    #[new]
    fn new(
        fields: Vec<Bound<'_, PyAny>>,
        key: Option<usize>,
        size: usize,
        record: Py<PyAny>,
    ) -> PyResult<Self> {
        let mut names = vec![];
        let format = Format::new(compile(&fields, &mut names)?, key, size).ok_or_else(unfit)?;
        Ok(Self { format: Arc::new(format), names, record })
    }

    fn pack<'py>(&self, values: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
        let (py, symbols) = (values.py(), PyList::empty(values.py()));
        let pack = |body: &mut [u8]| self.pack_fields(self.format.fields(), values, body, &symbols);
        let body = PyBytes::new_with(py, self.format.body_size(), pack)?;
        let key = match self.format.key().map(|key| key.read(body.as_bytes())).transpose()? {
            Some(Some(Value::Network(network))) => network.id_key(),
            _ => vec![],
        };
        self.record.bind(py).call1((key, body, symbols))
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
        self.record.bind(body.py()).call1((network.0.id_key(), body, symbols))
    }

    fn decode<'py>(
        &self,
        body: &[u8],
        symbols: &Bound<'py, PyList>,
        id: &[u8],
    ) -> PyResult<Bound<'py, PyAny>> {
        let body = rows::as_document(&self.format, body, id, &|place| listed(symbols, place))?;
        Ok(decode(symbols.py(), Node::of_body(&body)?, None)?)
    }

    fn json<'py>(
        &self,
        body: &[u8],
        symbols: &Bound<'py, PyList>,
        id: &[u8],
    ) -> PyResult<Bound<'py, PyBytes>> {
        let mut out = Vec::with_capacity(768);
        rows::print(&mut out, &self.format, body, id, &|place| listed(symbols, place))?;
        Ok(PyBytes::new(symbols.py(), &out))
    }
}

impl RowFormat {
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
            self.pack_value(field, &given, body, symbols)?;
        }
        Ok(())
    }

    #[inline]
    fn pack_value(
        &self,
        field: &Field,
        given: &Bound<'_, PyAny>,
        body: &mut [u8],
        symbols: &Bound<'_, PyList>,
    ) -> PyResult<()> {
        let mut slots;
        let value = match &field.kind {
            Kind::Bool => Value::Bool(given.extract()?),
            Kind::Integer { .. } => Value::Integer(given.extract()?),
            Kind::Float => Value::Float(given.extract()?),
            Kind::Text { .. } => Value::Text(given.extract()?),
            Kind::Symbol => {
                symbols.append(given)?;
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
            &Kind::Array { ref item, stride, .. } => {
                let list = given.cast::<PyList>()?;
                slots = vec![0; list.len() * stride];
                for (element, slot) in list.iter().zip(slots.chunks_mut(stride)) {
                    self.pack_value(item, &element, slot, symbols)?;
                }
                Value::Array(Items { item, stride, bytes: &slots })
            }
        };
        field.write(body, value).then_some(()).ok_or_else(unfit)
    }
}

fn unfit() -> PyErr {
    PyValueError::new_err("This does not fit the row's format.")
}

/// Returns the symbol at index `place` of a record's own list of symbols, counted from 1.
fn listed(symbols: &Bound<'_, PyList>, place: u32) -> Result<rows::Text> {
    let symbol = symbols.get_item(place.checked_sub(1).ok_or(Damage::Bytes)? as usize);
    Ok(symbol.map_err(|_| Damage::Bytes)?.extract::<&str>()?.into())
}

fn compile(plans: &[Bound<'_, PyAny>], names: &mut Vec<Py<PyString>>) -> PyResult<Vec<Field>> {
    let mut fields = vec![];
    for plan in plans {
        let (plan, number) = (plan.extract::<FieldPlan>()?, names.len());
        names.push(plan.name.clone().unbind());
        let kind = match (plan.r#type.as_str(), plan.room) {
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
            ("array", Some((room, length_at, stride))) => {
                let mut item = compile(&plan.fields, names)?.pop().ok_or_else(unfit)?;
                item.offset = 0;
                Kind::Array { item: item.into(), room, stride, length_at }
            }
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
