//! The class `Layers` looks addresses up in several collections.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::records::PyRecords;
use crate::document::{JSON_BODY, reshape};
use crate::error::Result;
use crate::json;
use crate::layers::{self, NetworkPath};
use crate::network::Network;
use crate::python::documents::{shaped, split_path};
use crate::python::networks::PyNetwork;
use crate::python::{Bytes, metered};
use crate::store::{Recent, Store};

type Shape<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

const LOOKUP_UNITS: usize = 2000;

pub struct Layer {
    /// This is the collection's name as JSON, and a colon.
    label: Vec<u8>,
    pub records: Py<PyRecords>,
    pub index: Option<u8>,
    path: NetworkPath,
}

impl Layer {
    /// Returns a record's fields, as BSON.
    pub fn fields_of(&self, body: &[u8]) -> Result<Vec<u8>> {
        Ok(reshape::merge(&[self.path.fields(&self.path.pruned(layers::as_bson(body)?)?)?]))
    }
}

#[pyclass(frozen, module = "native.kernels")]
pub struct Layers(pub Vec<Layer>);

#[pymethods]
impl Layers {
    #[new]
    fn new(layers: Vec<(String, Py<PyRecords>, Option<u8>, String)>) -> PyResult<Self> {
        let layer = |(name, records, index, path): (String, _, _, String)| {
            let mut label = vec![];
            json::write_string(&mut label, &name);
            label.push(b':');
            Ok(Layer { label, records, index, path: NetworkPath::new(split_path(&path)?) })
        };
        Ok(Self(layers.into_iter().map(layer).collect::<Result<_>>()?))
    }

    fn answer<'py>(
        &self,
        py: Python<'py>,
        ip: &str,
        merges: bool,
        shape: Shape<'_, 'py>,
    ) -> PyResult<Option<Bytes<'py>>> {
        let Some(address) = address_in(ip) else { return Ok(None) };
        let mut search = Search::new(self, py, merges, shape);
        search.find_in_all(address)?;
        Ok(Some(search.answer(ip)?))
    }

    fn answers<'py>(
        &self,
        ips: Vec<Bound<'py, PyString>>,
        merges: bool,
        shape: Shape<'_, 'py>,
        max_bytes: usize,
        check: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Vec<Option<Bytes<'py>>>>> {
        let py = check.py();
        let owners = self.0.iter().map(|layer| Ok(layer.records.try_borrow(py)?));
        let owners = owners.collect::<PyResult<Vec<_>>>()?;
        let stores: Vec<_> = owners.iter().map(|owner| owner.store(py)).collect();
        let recents: Vec<_> = stores.iter().map(Recent::new).collect();
        // In order, each address is likely to need the blocks that the one before it did.
        let texts = ips.iter().enumerate().filter_map(|(at, ip)| Some((at, ip.to_str().ok()?)));
        let mut sorted: Vec<_> =
            texts.filter_map(|(at, ip)| Some((address_in(ip)?, at, ip))).collect();
        sorted.sort_unstable_by_key(|it| it.0);
        let (mut search, mut answers, mut size) =
            (Search::new(self, py, merges, shape), vec![None; ips.len()], 0);
        Ok(metered(check, |meter| {
            for (address, at, ip) in sorted {
                for (place, (owner, store)) in owners.iter().zip(&recents).enumerate() {
                    let read = search.find(place, owner, store, address)?;
                    meter.spend(LOOKUP_UNITS + read)?;
                }
                size += answers[at].insert(search.answer(ip)?).as_bytes().len();
                if size > max_bytes {
                    return Ok(None);
                }
            }
            Ok(Some(answers))
        })?)
    }

    fn body<'py>(&self, py: Python<'py>, address: PyNetwork) -> PyResult<Option<Bytes<'py>>> {
        let mut search = Search::new(self, py, true, None);
        search.keeps_types = true;
        search.find_in_all(address.0)?;
        Ok(search.merged()?.map(|body| PyBytes::new(py, &body)))
    }
}

fn address_in(ip: &str) -> Option<Network> {
    Network::parse(ip).ok().filter(|_| !ip.contains('/'))
}

/// Looks up one address after another, in rising order.
struct Search<'a, 'py> {
    layers: &'a [Layer],
    py: Python<'py>,
    merges: bool,
    shape: Shape<'a, 'py>,
    /// If false, records are printed as JSON at once, which is quicker.
    keeps_types: bool,
    /// This has the number and the body of each layer's record for the present address.
    found: Vec<Option<(u64, Vec<u8>)>>,
    /// This has the last address that each layer missed.
    missed: Vec<Option<Network>>,
}

impl<'a, 'py> Search<'a, 'py> {
    fn new(layers: &'a Layers, py: Python<'py>, merges: bool, shape: Shape<'a, 'py>) -> Self {
        let (found, missed) = (vec![None; layers.0.len()], vec![None; layers.0.len()]);
        Self { layers: &layers.0, py, merges, shape, keeps_types: shape.is_some(), found, missed }
    }

    #[inline]
    fn find_in_all(&mut self, address: Network) -> PyResult<()> {
        for (place, layer) in self.layers.iter().enumerate() {
            let owner = layer.records.try_borrow(self.py)?;
            self.find(place, &owner, &owner.store(self.py), address)?;
        }
        Ok(())
    }

    /// Finds one layer's record, and returns how many bytes it has.
    #[inline]
    fn find(
        &mut self,
        place: usize,
        owner: &PyRecords,
        store: &impl Store,
        address: Network,
    ) -> PyResult<usize> {
        let (layer, found) = (&self.layers[place], &mut self.found[place]);
        let missed = &mut self.missed[place];
        owner.read_from(self.py, store, |records, store| {
            let Some(entry) = records.find_network(store, layer.index, address, *missed)? else {
                (*found, *missed) = (None, Some(address));
                return Ok(0);
            };
            if found.as_ref().is_none_or(|(number, _)| *number != entry.number) {
                let stored = records.record_of(store, layer.index, entry)?;
                let mut body = found.take().map_or_else(|| Vec::with_capacity(512), |it| it.1);
                if self.keeps_types {
                    body = layers::as_bson(&records.body(store, &stored)?)?;
                } else {
                    body.clear();
                    body.push(JSON_BODY);
                    records.print(store, &mut body, &stored)?;
                }
                *found =
                    Some((entry.number, if self.merges { layer.path.pruned(body)? } else { body }));
            }
            Ok(found.as_ref().map_or(0, |(_, body)| body.len()))
        })
    }

    fn merged(&self) -> Result<Option<Vec<u8>>> {
        let each = self.layers.iter().zip(&self.found);
        let each = each.filter_map(|(layer, found)| Some(layer.path.fields(&found.as_ref()?.1)));
        let each = each.collect::<Result<Vec<_>>>()?;
        Ok((!each.is_empty()).then(|| reshape::merge(&each)))
    }

    fn answer(&self, ip: &str) -> Result<Bytes<'py>> {
        let mut out = Vec::with_capacity(512);
        // An address that could be read has no character that JSON would escape.
        [br#"{"ip":""#, ip.as_bytes()].iter().for_each(|part| out.extend_from_slice(part));
        if self.merges {
            out.extend_from_slice(br#"","document":"#);
            self.write(&mut out, self.merged()?.as_deref())?;
        } else {
            out.extend_from_slice(br#"","matches":{"#);
            for (place, (layer, found)) in self.layers.iter().zip(&self.found).enumerate() {
                out.extend((place > 0).then_some(b','));
                out.extend_from_slice(&layer.label);
                self.write(&mut out, found.as_ref().map(|(_, body)| &body[..]))?;
            }
            out.push(b'}');
        }
        out.push(b'}');
        Ok(PyBytes::new(self.py, &out))
    }

    fn write(&self, out: &mut Vec<u8>, body: Option<&[u8]>) -> Result<()> {
        match body {
            None => out.extend_from_slice(b"null"),
            Some([JSON_BODY, text @ ..]) => out.extend_from_slice(text),
            Some(body) => out.extend_from_slice(shaped(self.py, body, self.shape)?.as_bytes()),
        }
        Ok(())
    }
}
