//! The class `Reader` runs the index scans of one query, and reads what its matches need.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyList, PyString};

use super::lmdb::Lmdb;
use super::records::PyRecords;
use crate::document::{MAX_DEPTH, Node};
use crate::error::Result;
use crate::meter::Meter;
use crate::python::Bytes;
use crate::python::decoder::Decoder;
use crate::python::documents::{Projection, render};
use crate::python::queries::{Matcher, SortKey};
use crate::records::{Examined, Match, Plan, Range, Records, Walk, position_of};

const DOCUMENT_UNITS: usize = 2000;
/// Reading the clock costs about as much as copying a small document. So after this many documents of
/// a page, only the last of each so many is timed, and stands for them all.
const TIMED_GROUP: u32 = 16;

#[pyclass(name = "Match", module = "native.kernels")]
pub struct PyMatch {
    found: Match,
    #[pyo3(get, set)]
    document: Option<Py<PyAny>>,
}

#[pymethods]
impl PyMatch {
    #[new]
    #[pyo3(signature = (key, stored = b"".as_slice()))]
    fn new(key: &[u8], stored: &[u8]) -> Self {
        Match { key: key.to_vec(), stored: stored.to_vec(), ..Match::default() }.into()
    }

    #[getter]
    fn key(&self) -> &[u8] {
        &self.found.key
    }

    #[getter]
    fn entry(&self) -> &[u8] {
        &self.found.entry
    }

    #[getter]
    fn hints(&self) -> &[u8] {
        &self.found.hints
    }

    fn shed(&mut self, key: &[u8], held_bytes: usize) {
        (self.found.key, self.document) = (key.to_vec(), None);
        if self.found.stored.len() > held_bytes {
            self.found.stored = vec![];
        }
    }
}

impl From<Match> for PyMatch {
    fn from(found: Match) -> Self {
        Self { found, document: None }
    }
}

#[pyclass(frozen, module = "native.kernels")]
pub struct Reader {
    records: Py<PyRecords>,
    examined: Mutex<Examined>,
}

/// A page is its documents, the last match if more follow, and the seconds that encoding took.
type Page<'py> = (Bound<'py, PyList>, Option<PyMatch>, f64);

#[pymethods]
impl Reader {
    #[new]
    fn new(records: Py<PyRecords>) -> Self {
        Self { records, examined: Mutex::default() }
    }

    #[getter]
    fn examined(&self) -> (u64, u64) {
        let examined = *self.examined.lock().unwrap_or_else(PoisonError::into_inner);
        (examined.keys, examined.documents)
    }

    fn add_examined(&self, keys: u64, documents: u64) {
        let mut examined = self.examined.lock().unwrap_or_else(PoisonError::into_inner);
        *examined =
            Examined { keys: examined.keys + keys, documents: examined.documents + documents };
    }

    #[pyo3(signature = (index, streams, reverse = false, residual = None, covers = (false, false), repeats = None, counts_keys = true))]
    #[allow(clippy::too_many_arguments)]
    fn walk(
        reader: Py<Self>,
        index: Option<u8>,
        streams: Vec<(Bytes<'_>, Vec<(Bytes<'_>, Bytes<'_>)>)>,
        reverse: bool,
        residual: Option<Bound<'_, Matcher>>,
        covers: (bool, bool),
        repeats: Option<Vec<(Bytes<'_>, Bytes<'_>)>>,
        counts_keys: bool,
    ) -> PyWalk {
        let owned = |ranges: Vec<(Bytes, Bytes)>| -> Vec<Range> {
            ranges
                .iter()
                .map(|(low, high)| (low.as_bytes().into(), high.as_bytes().into()))
                .collect()
        };
        let streams =
            streams.into_iter().map(|(prefix, it)| (prefix.as_bytes().len(), owned(it))).collect();
        let (residual, (covers_residual, covers_fields)) =
            (residual.map(|it| it.get().search.clone()), covers);
        let plan = Plan {
            index,
            streams,
            reverse,
            residual,
            covers_residual,
            covers_fields,
            repeats: repeats.map(owned),
            counts_keys,
        };
        PyWalk { reader, walk: Walk::new(plan) }
    }

    fn stored<'py>(&self, py: Python<'py>, found: &mut PyMatch) -> PyResult<Bytes<'py>> {
        self.run(py, |records, store, examined, _| {
            Ok(PyBytes::new(py, found.found.stored(records, store, examined)?))
        })
    }

    fn decode<'py>(
        &self,
        py: Python<'py>,
        found: &mut PyMatch,
        names: Option<Vec<Py<PyString>>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.run(py, |records, store, examined, meter| {
            let body = found.found.body(records, store, examined)?;
            Decoder::stored(py, meter)?.value(Node::of_body(&body)?, names.as_deref(), MAX_DEPTH)
        })
    }

    fn position(&self, py: Python<'_>, sort: &SortKey, found: &mut PyMatch) -> PyResult<Vec<u8>> {
        self.run(py, |records, store, examined, meter| {
            let (position, key) =
                position_of(&sort.pattern, &found.found.body(records, store, examined)?, meter)?;
            found.found.key = key;
            Ok(position)
        })
    }

    fn passes(&self, py: Python<'_>, matcher: &Matcher, found: &mut PyMatch) -> PyResult<bool> {
        self.run(py, |records, store, examined, meter| {
            let body = records.body(store, found.found.stored(records, store, examined)?)?;
            matcher.search.passes(&body, meter)
        })
    }

    fn page<'py>(
        &self,
        matches: &Bound<'py, PyAny>,
        extent: (u64, usize, usize),
        looks_further: bool,
        as_bson: bool,
        projection: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Page<'py>> {
        let (py, (skip, limit, max_bytes)) = (matches.py(), extent);
        let mut walk = matches.cast::<PyWalk>().ok().map(Bound::try_borrow_mut).transpose()?;
        let mut others = walk.is_none().then(|| PyIterator::from_object(matches)).transpose()?;
        let owner = self.records.try_borrow(py)?;
        let (documents, mut encoding, started) =
            (PyList::empty(py), Duration::ZERO, Instant::now());
        let end = self.run(py, |records, store, examined, meter| {
            let (mut passed, mut size, mut last) = (0, 0, None);
            while documents.len() < limit || looks_further {
                let found = match (&mut walk, others.as_mut().and_then(Iterator::next)) {
                    (Some(walk), _) => walk.walk.next(records, store, examined, meter)?,
                    (_, other) => other.map(|it| take(&it?)).transpose()?,
                };
                let Some(mut found) = found else { break };
                passed += 1;
                if passed <= skip {
                    continue;
                }
                if documents.len() == limit {
                    return Ok(last);
                }
                let text =
                    match projection.as_ref().map(|it| it.cast::<Projection>().map_err(|_| it)) {
                        None => {
                            let stored = found.stored(records, store, examined)?;
                            timed(&mut encoding, documents.len(), || {
                                owner.render(py, store, stored, as_bson)
                            })?
                        }
                        Some(Ok(projection)) => {
                            let body = found.body(records, store, examined)?;
                            timed(&mut encoding, documents.len(), || {
                                render(py, &projection.get().apply(&body)?, as_bson, true)
                            })?
                        }
                        Some(Err(encode)) => encode
                            .call1((PyMatch::from(found.clone()),))?
                            .cast_into()
                            .map_err(PyErr::from)?,
                    };
                size += text.as_bytes().len() + 1;
                if last.is_some() && size > max_bytes {
                    return Ok(last);
                }
                meter.spend(DOCUMENT_UNITS + text.as_bytes().len())?;
                documents.append(text)?;
                last = Some(found);
            }
            Ok(None)
        })?;
        if documents.len() > TIMED_GROUP as usize {
            // The estimate is too high if a timed document was much larger than the rest of its group.
            encoding = encoding.min(started.elapsed());
        }
        Ok((documents, end.map(PyMatch::from), encoding.as_secs_f64()))
    }
}

impl Reader {
    fn run<'py, T>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&Records, &Lmdb<'_, 'py>, &mut Examined, &mut Meter) -> Result<T>,
    ) -> PyResult<T> {
        let mut examined = Examined::default();
        let result = (self.records.try_borrow(py)?)
            .read_metered(py, |records, store, meter| work(records, store, &mut examined, meter));
        self.add_examined(examined.keys, examined.documents);
        result
    }
}

fn take(found: &Bound<'_, PyAny>) -> PyResult<Match> {
    Ok(found.cast::<PyMatch>()?.try_borrow()?.found.clone())
}

/// Encodes the document at some place in a page, and adds an estimate of the time to a total.
fn timed<T>(total: &mut Duration, place: usize, work: impl FnOnce() -> T) -> T {
    let weight = match place as u32 {
        0..TIMED_GROUP => 1,
        place if place % TIMED_GROUP == TIMED_GROUP - 1 => TIMED_GROUP,
        _ => return work(),
    };
    let (started, result) = (Instant::now(), work());
    *total += started.elapsed() * weight;
    result
}

#[pyclass(name = "Walk", module = "native.kernels")]
pub struct PyWalk {
    reader: Py<Reader>,
    walk: Walk,
}

#[pymethods]
impl PyWalk {
    fn __iter__(walk: Py<Self>) -> Py<Self> {
        walk
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<PyMatch>> {
        let reader = self.reader.get();
        reader.records.try_borrow(py)?.check.call0(py)?;
        let found = reader.run(py, |records, store, examined, meter| {
            self.walk.next(records, store, examined, meter)
        })?;
        Ok(found.map(PyMatch::from))
    }

    fn keys<'py>(&mut self, py: Python<'py>, limit: usize) -> PyResult<Vec<Bytes<'py>>> {
        self.reader.get().run(py, |records, store, examined, meter| {
            let matches =
                std::iter::from_fn(|| self.walk.next(records, store, examined, meter).transpose());
            matches.take(limit).map(|found| Ok(PyBytes::new(py, &found?.key))).collect()
        })
    }

    fn count(&mut self, py: Python<'_>) -> PyResult<u64> {
        self.reader.get().run(py, |records, store, examined, meter| {
            self.walk.count(records, store, examined, meter)
        })
    }

    fn top(
        &mut self,
        py: Python<'_>,
        sort: &SortKey,
        after: Option<&[u8]>,
        size: usize,
        held_bytes: usize,
    ) -> PyResult<Vec<(Vec<u8>, PyMatch)>> {
        let leading = self.reader.get().run(py, |records, store, examined, meter| {
            self.walk.top(
                (records, store),
                (&sort.pattern, after, size),
                held_bytes,
                examined,
                meter,
            )
        })?;
        Ok(leading.into_iter().map(|(position, found)| (position, found.into())).collect())
    }
}
