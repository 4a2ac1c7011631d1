//! The class `Flattened` lists the networks of some layers, as one.

use foldhash::HashMap;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::layers::{Layer, Layers};
use crate::error::Result;
use crate::layers::{self, Fields, Span, Sweep};
use crate::meter::Meter;
use crate::network::Network;
use crate::python::documents::Projection;
use crate::python::networks::PyNetwork;
use crate::python::queries::Matcher;
use crate::python::{Bytes, metered};
use crate::records::Networks;

const SPAN_UNITS: usize = 2000;
/// A record's fields are kept for its other networks, if the record is large and they are small.
const KEPT_BYTES: usize = 2048;

/// Reads one layer's networks in order.
struct Stream {
    cursor: Networks,
    /// These are the fields of large records with many networks, by their numbers.
    kept: HashMap<u64, Fields>,
    last: Option<(u64, Fields)>,
}

/// Reads each layer's networks, with their fields. A record that fails the filter has no bytes there.
struct Streams {
    layers: Py<Layers>,
    each: Vec<Stream>,
    filter: Option<Py<Matcher>>,
    projection: Option<Py<Projection>>,
}

impl Streams {
    fn pull(&mut self, py: Python<'_>, place: usize) -> Result<Option<(Network, Fields)>> {
        let (layer, stream) = (&self.layers.get().0[place], &mut self.each[place]);
        let owner = layer.records.try_borrow(py).map_err(PyErr::from)?;
        Ok(owner.read_metered(py, |records, store, meter| {
            let Some(entry) = stream.cursor.next(records, store, meter)? else { return Ok(None) };
            let last = stream.last.as_ref().filter(|it| it.0 == entry.number).map(|it| &it.1);
            if let Some(fields) = last.or_else(|| stream.kept.get(&entry.number)) {
                return Ok(Some((entry.network, fields.clone())));
            }
            let stored = records.record_of(store, layer.index, entry)?;
            let body = records.body(store, &stored)?;
            meter.spend(SPAN_UNITS + body.len())?;
            let fields = Fields::from(match passes(&self.filter, &body, meter)? {
                true => projected(&self.projection, layer.fields_of(&body)?)?,
                false => vec![],
            });
            if body.len() > KEPT_BYTES + 8 * fields.len() && layer.index.is_some() {
                stream.kept.insert(entry.number, fields.clone());
            }
            stream.last = Some((entry.number, fields.clone()));
            Ok(Some((entry.network, fields)))
        })?)
    }
}

fn projected(projection: &Option<Py<Projection>>, body: Vec<u8>) -> Result<Vec<u8>> {
    match projection {
        Some(projection) => projection.get().apply(&body),
        None => Ok(body),
    }
}

fn passes(filter: &Option<Py<Matcher>>, body: &[u8], meter: &mut Meter) -> Result<bool> {
    filter.as_ref().map_or(Ok(true), |filter| filter.get().search.passes(body, meter))
}

/// `native/kernels.pyi` explains these options.
#[derive(FromPyObject)]
struct Flattening {
    record_filter: Option<Py<Matcher>>,
    filter: Option<Py<Matcher>>,
    projection: Option<Py<Projection>>,
    nests: bool,
    collapses: bool,
    holes: Vec<(u128, u128)>,
}

#[pyclass(module = "native.kernels")]
pub struct Flattened {
    streams: Streams,
    /// There is no sweep if the networks are given as they are stored.
    sweep: Option<Sweep>,
    options: Flattening,
    /// This span is given once the next shows that it goes no further.
    growing: Option<(Span, Vec<u8>)>,
    check: Py<PyAny>,
}

#[pymethods]
impl Flattened {
    #[new]
    fn new(layers: Bound<'_, Layers>, mut options: Flattening, check: Py<PyAny>) -> PyResult<Self> {
        let (py, count) = (layers.py(), layers.get().0.len());
        if options.nests && count != 1 {
            return Err(PyValueError::new_err("Only the networks of one layer can nest."));
        }
        let start = |layer: &Layer| {
            let owner = layer.records.try_borrow(py)?;
            let cursor =
                owner.read(py, |records, store| Networks::new(records, store, layer.index));
            Ok(Stream { cursor: cursor?, kept: HashMap::default(), last: None })
        };
        let each = layers.get().0.iter().map(start).collect::<PyResult<_>>()?;
        // Each record is projected as it is read, unless the filter needs all the merged fields.
        let projection = options.projection.take_if(|_| options.filter.is_none());
        let filter = options.record_filter.take();
        let mut streams = Streams { layers: layers.unbind(), each, filter, projection };
        let sweep =
            (!options.nests).then(|| Sweep::new(count, &mut |place| streams.pull(py, place)));
        Ok(Self { sweep: sweep.transpose()?, streams, options, growing: None, check })
    }

    fn take<'py>(
        &mut self,
        py: Python<'py>,
        max_bytes: usize,
    ) -> PyResult<Vec<(PyNetwork, Bytes<'py>)>> {
        let holes =
            self.options.holes.iter().map(|&(first, last)| Span { version: 6, first, last });
        let (holes, mut taken, mut size): (Vec<_>, _, _) = (holes.collect(), vec![], 0);
        metered(&self.check.bind(py).clone(), |meter| {
            while size < max_bytes || taken.is_empty() {
                let Some((span, body)) = self.next_whole(py, meter)? else { break };
                let (networks, body) = (span.networks(&holes), PyBytes::new(py, &body));
                size += networks.len() * (body.as_bytes().len() + 64);
                taken
                    .extend(networks.into_iter().map(|network| (PyNetwork(network), body.clone())));
            }
            Ok(())
        })?;
        Ok(taken)
    }
}

impl Flattened {
    fn next_whole(&mut self, py: Python<'_>, meter: &mut Meter) -> Result<Option<(Span, Vec<u8>)>> {
        while let Some((span, body)) = self.next_piece(py, meter)? {
            match &mut self.growing {
                Some((last, _)) if *last == span => {}
                Some((last, own))
                    if self.options.collapses
                        && last.is_followed_by(span)
                        && layers::are_equal(own, &body) =>
                {
                    last.last = span.last
                }
                Some(_) => return Ok(self.growing.replace((span, body))),
                None => self.growing = Some((span, body)),
            }
        }
        Ok(self.growing.take())
    }

    fn next_piece(&mut self, py: Python<'_>, meter: &mut Meter) -> Result<Option<(Span, Vec<u8>)>> {
        loop {
            meter.spend(SPAN_UNITS)?;
            let (span, body) = match &mut self.sweep {
                Some(sweep) => match sweep.advance(&mut |place| self.streams.pull(py, place))? {
                    Some(_) if sweep.fields().any(<[u8]>::is_empty) => continue,
                    Some(span) => (span, layers::merge(sweep.fields())?),
                    None => return Ok(None),
                },
                None => match self.streams.pull(py, 0)? {
                    Some((_, fields)) if fields.is_empty() => continue,
                    Some((network, fields)) => (Span::of(network), fields.to_vec()),
                    None => return Ok(None),
                },
            };
            meter.spend(body.len())?;
            if passes(&self.options.filter, &body, meter)? {
                return Ok(Some((span, projected(&self.options.projection, body)?)));
            }
        }
    }
}
