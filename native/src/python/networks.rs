//! This module holds the class `Network`, and reads a network from a value that a client sent.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyInt, PyString};
use pyo3::{create_exception, intern};

use crate::network::{self, Network, UNUSED_IPV4, UNUSED_IPV6, Unreadable};

create_exception!(native.kernels, NetworkError, PyValueError);
create_exception!(native.kernels, NearMiss, NetworkError);

/// An error message quotes at most this many characters of a client's text.
const QUOTED: usize = 60;

#[pyclass(frozen, eq, ord, hash, from_py_object, name = "Network", module = "native.kernels")]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PyNetwork(pub Network);

#[pymethods]
impl PyNetwork {
    #[new]
    fn new(version: u8, address: u128, prefix: u8) -> PyResult<Self> {
        let network = Network::new(version, address, prefix);
        network.map(Self).ok_or_else(|| NetworkError::new_err("These parts make no network."))
    }

    #[getter]
    fn version(&self) -> u8 {
        self.0.version()
    }

    #[getter]
    fn address(&self) -> u128 {
        self.0.address()
    }

    #[getter]
    fn prefix(&self) -> u8 {
        self.0.prefix()
    }

    #[getter]
    fn last(&self) -> Self {
        Self(self.0.last())
    }

    #[getter]
    fn key<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.0.id_key()[network::ID_TAG.len()..])
    }

    fn widen(&self, prefix: u8) -> Self {
        Self(self.0.widen(prefix))
    }

    fn contains(&self, other: Self) -> bool {
        self.0.contains(other.0)
    }

    fn returned_form<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (network, mut used) = (self.0, vec![]);
        network.write_address(&mut used);
        let used = PyString::from_bytes(py, &used)?;
        let (ipv4, ipv6) = match network.version() {
            4 => (&used, intern!(py, UNUSED_IPV6)),
            _ => (intern!(py, UNUSED_IPV4), &used),
        };
        let (form, address) = (PyDict::new(py), PyDict::new(py));
        address.set_item(intern!(py, "ipv4"), ipv4)?;
        address.set_item(intern!(py, "ipv6"), ipv6)?;
        address.set_item(intern!(py, "version"), network.version())?;
        form.set_item(intern!(py, "bitmask"), network.prefix())?;
        form.set_item(intern!(py, "net_addr"), address)?;
        Ok(form)
    }

    /// pydantic copies a default that is an array or an object, with all that is in it.
    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        *self
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Network {}>", self.0)
    }
}

#[pyfunction]
pub fn read_network(value: &Bound<'_, PyAny>) -> PyResult<PyNetwork> {
    if let Ok(text) = value.cast::<PyString>() {
        return parse(value.py(), &text.to_string_lossy());
    }
    let text = text_of_returned_form(value).ok_or_else(|| {
        NetworkError::new_err(
            r#"Expected a network such as "192.0.2.0/24", an address, or a network's returned form."#,
        )
    })?;
    parse(value.py(), &text)
}

fn parse(py: Python<'_>, text: &str) -> PyResult<PyNetwork> {
    Network::parse(text).map(PyNetwork).or_else(|reason| {
        let text = PyString::new(py, &text.chars().take(QUOTED).collect::<String>()).repr()?;
        Err(match reason {
            Unreadable::NoAddress => {
                NetworkError::new_err(format!("{text} is not an IP address or network."))
            }
            Unreadable::LeadingZero => {
                NearMiss::new_err(format!("{text} has an octet with a leading zero."))
            }
            Unreadable::Prefix(bits) => {
                NearMiss::new_err(format!("{text} needs a prefix length of 0 to {bits}."))
            }
            Unreadable::HostBits(meant) => {
                NearMiss::new_err(format!("{text} has host bits set; did you mean {meant}?"))
            }
        })
    })
}

fn text_of_returned_form(value: &Bound<'_, PyAny>) -> Option<String> {
    let form = value.cast::<PyDict>().ok().filter(|form| form.len() == 2)?;
    let prefix = form.get_item("bitmask").ok()??.cast_into::<PyInt>().ok()?;
    let address = form.get_item("net_addr").ok()??.cast_into::<PyDict>().ok()?;
    let version = address.get_item("version").ok()??;
    let (used, other, unused) = match (version.eq(4).ok()?, version.eq(6).ok()?) {
        (true, _) => ("ipv4", "ipv6", UNUSED_IPV6),
        (_, true) => ("ipv6", "ipv4", UNUSED_IPV4),
        _ => return None,
    };
    let text: String = address.get_item(used).ok()??.extract().ok()?;
    let is_whole = match address.get_item(other).ok()? {
        Some(given) => address.len() == 3 && given.eq(unused).ok()?,
        None => address.len() == 2,
    };
    (is_whole && text.contains(':') == (used == "ipv6")).then(|| format!("{text}/{prefix}"))
}

#[pyfunction]
pub fn network_id_key<'py>(py: Python<'py>, text: &[u8]) -> Option<Bound<'py, PyBytes>> {
    let network = Network::parse(str::from_utf8(text).ok()?).ok()?;
    Some(PyBytes::new(py, &network.id_key()))
}
