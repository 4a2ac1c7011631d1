//! The class `Mmdb` iterates over the networks of a MaxMind DB file, in address order.
//!
//! Millions of networks share far fewer records. So each network comes with only its record's
//! offset, and the caller asks for the record if it has not seen that offset before.

use std::fmt;
use std::net::IpAddr;

use maxminddb::{LookupResult, Reader, Within};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::value_error;
use crate::network::Network;
use crate::python::buffer::View;
use crate::python::networks::PyNetwork;

type Source = View<Py<PyAny>>;

struct Position<'a> {
    networks: Within<'a, Source>,
    current: Option<LookupResult<'a, Source>>,
}

self_cell::self_cell!(
    struct Walk {
        owner: Reader<Source>,
        #[not_covariant]
        dependent: Position,
    }
);

#[pyclass(module = "native.kernels")]
pub struct Mmdb(Walk);

#[pymethods]
impl Mmdb {
    #[new]
    fn new(content: Bound<'_, PyAny>) -> PyResult<Self> {
        let reader = Reader::from_source(View::of(content)?.unbind()).map_err(value_error)?;
        let walk = Walk::try_new(reader, |reader| {
            reader.networks(Default::default()).map(|networks| Position { networks, current: None })
        });
        walk.map(Self).map_err(value_error)
    }

    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self) -> PyResult<Option<(PyNetwork, usize)>> {
        self.0.with_dependent_mut(|_, position| {
            position.current = position.networks.next().transpose().map_err(value_error)?;
            let Some(found) = &position.current else { return Ok(None) };
            let range = found.network().map_err(value_error)?;
            let network = match range.ip() {
                IpAddr::V4(first) => Network::new(4, first.to_bits().into(), range.prefix()),
                // The format keeps IPv4 in ::/96. The reader converts the networks inside that
                // range to IPv4, but not the whole range itself.
                IpAddr::V6(first) if first.is_unspecified() && range.prefix() == 96 => {
                    Network::new(4, 0, 0)
                }
                IpAddr::V6(first) => Network::new(6, first.to_bits(), range.prefix()),
            };
            let entry = network.map(PyNetwork).zip(found.offset());
            entry.map(Some).ok_or_else(|| value_error("The search tree is malformed."))
        })
    }

    fn record(&self) -> PyResult<Option<Py<PyAny>>> {
        self.0.with_dependent(|_, position| {
            let decoded = position.current.as_ref().map(LookupResult::decode::<Object>).transpose();
            Ok(decoded.map_err(value_error)?.flatten().map(|object| object.0))
        })
    }
}

/// Holds any value of a MaxMind DB file, converted to a Python object.
struct Object(Py<PyAny>);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Python::attach(|py| deserializer.deserialize_any(Builder(py)))
    }
}

struct Builder<'py>(Python<'py>);

impl<'py> Builder<'py> {
    fn object<E: de::Error>(&self, value: impl IntoPyObject<'py>) -> Result<Object, E> {
        value.into_py_any(self.0).map(Object).map_err(E::custom)
    }
}

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {
        $(fn $method<E: de::Error>(self, value: $kind) -> Result<Object, E> {
            self.object(value)
        })*
    };
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Object;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value of a MaxMind DB")
    }

    scalars!(visit_bool: bool, visit_i64: i64);
    scalars!(visit_f64: f64, visit_str: &str, visit_bytes: &[u8]);

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Object, E> {
        self.visit_u128(value.into())
    }

    /// A document's integers have 64 bits and a sign, so a larger one becomes text.
    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Object, E> {
        i64::try_from(value).map_or_else(|_| self.object(value.to_string()), |it| self.object(it))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Object, A::Error> {
        let list = PyList::empty(self.0);
        while let Some(Object(item)) = items.next_element()? {
            list.append(item).map_err(de::Error::custom)?;
        }
        self.object(list)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Object, A::Error> {
        let map = PyDict::new(self.0);
        while let Some((name, Object(value))) = members.next_entry::<&str, _>()? {
            map.set_item(name, value).map_err(de::Error::custom)?;
        }
        self.object(map)
    }
}
