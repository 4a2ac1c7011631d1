//! The class `Records` reads and writes one collection, within one transaction.

use std::sync::Arc;

use pyo3::exceptions::PyException;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::format::RowFormat;
use super::lmdb::{Lmdb, LmdbAccess};
use crate::document::{MAX_DEPTH, Node};
use crate::error::{Damage, Error, Result};
use crate::meter::Meter;
use crate::python::decoder::Decoder;
use crate::python::documents::{render, shaped};
use crate::python::networks::PyNetwork;
use crate::python::queries::IndexPlan;
use crate::python::{Bytes, blamed, metered};
use crate::records::{Index, Record, Records, Totals};
use crate::rows::{Collection, Rows};
use crate::store::Store;
use crate::tree;

const RECORD_UNITS: usize = 2000;

#[pyclass(frozen, module = "native.kernels")]
pub struct RowCollection {
    collection: Arc<Collection>,
}

#[pymethods]
impl RowCollection {
    #[new]
    fn new(id: u32, format: Py<RowFormat>) -> Self {
        Self { collection: Arc::new(Collection::new(id, format.get().format.clone())) }
    }
}

#[derive(FromPyObject)]
struct PyRecord<'py> {
    key: Bytes<'py>,
    body: Bytes<'py>,
    symbols: Vec<Bound<'py, PyString>>,
    id: Bytes<'py>,
}

impl PyRecord<'_> {
    fn lend<T>(&self, work: impl FnOnce(&Record) -> Result<T>) -> Result<T> {
        let symbols =
            self.symbols.iter().map(|text| text.to_str()).collect::<PyResult<Vec<_>>>()?;
        let (key, body, id) = (self.key.as_bytes(), self.body.as_bytes(), self.id.as_bytes());
        work(&Record { key, body, symbols: &symbols, id })
    }
}

impl FromPyObject<'_, '_> for Totals {
    type Error = PyErr;

    fn extract(totals: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let py = totals.py();
        Ok(Self {
            count: totals.getattr(intern!(py, "count"))?.extract()?,
            bytes: totals.getattr(intern!(py, "bytes"))?.extract()?,
            rows: totals.getattr(intern!(py, "rows"))?.extract()?,
            symbols: totals.getattr(intern!(py, "symbols"))?.extract()?,
        })
    }
}

#[pyclass(name = "Records", module = "native.kernels")]
pub struct PyRecords {
    records: Records,
    txn: Py<LmdbAccess>,
    damaged: Py<PyAny>,
    pub check: Py<PyAny>,
}

/// Returns whether an error, such as the cancellation of a task, would not be raised a second time.
fn is_interruption(py: Python<'_>, error: &Error) -> bool {
    let Error::Caller(error) = error else { return false };
    error.downcast_ref::<PyErr>().is_some_and(|error| !error.is_instance_of::<PyException>(py))
}

fn indexes_of(plans: Vec<Bound<'_, IndexPlan>>) -> Vec<Arc<Index>> {
    plans.iter().map(|plan| plan.get().0.clone()).collect()
}

#[pymethods]
impl PyRecords {
    #[new]
    fn new(
        id: u32,
        rows: Option<Bound<'_, RowCollection>>,
        indexes: Vec<Bound<'_, IndexPlan>>,
        txn: Py<LmdbAccess>,
        damaged: Py<PyAny>,
        check: Py<PyAny>,
    ) -> Self {
        let records =
            Records::new(id, rows.map(|rows| rows.get().collection.clone()), indexes_of(indexes));
        Self { records, txn, damaged, check }
    }

    fn create(&mut self) {
        self.records.create();
    }

    fn define(&mut self, indexes: Vec<Bound<'_, IndexPlan>>) {
        self.records.define(indexes_of(indexes));
    }

    fn has(&self, py: Python<'_>, key: &[u8]) -> PyResult<bool> {
        self.read(py, |records, store| Ok(records.number(store, key)?.is_some()))
    }

    fn get<'py>(&self, py: Python<'py>, key: &[u8]) -> PyResult<Option<Bytes<'py>>> {
        Ok(self.read(py, |records, store| records.get(store, key))?.map(|it| PyBytes::new(py, &it)))
    }

    fn numbered<'py>(&self, py: Python<'py>, number: u64) -> PyResult<Bytes<'py>> {
        Ok(PyBytes::new(py, &self.read(py, |records, store| records.fetch(store, &[], number))?))
    }

    fn number(&self, py: Python<'_>, key: &[u8]) -> PyResult<Option<u64>> {
        self.read(py, |records, store| records.number(store, key))
    }

    fn inserted(
        &self,
        py: Python<'_>,
        after: Option<u64>,
        reverse: bool,
        bytes: usize,
    ) -> PyResult<Vec<(u64, Vec<u8>)>> {
        self.read(py, |records, store| {
            records.inserted(store, (after, reverse), bytes.min(1 << 20), &mut Meter::free())
        })
    }

    fn look_up<'py>(
        &self,
        py: Python<'py>,
        index: Option<u8>,
        address: PyNetwork,
    ) -> PyResult<Option<Bytes<'py>>> {
        let found = self.read(py, |records, store| {
            let entry = records.find_network(store, index, address.0, None)?;
            entry.map(|entry| records.record_of(store, index, entry)).transpose()
        })?;
        Ok(found.map(|stored| PyBytes::new(py, &stored)))
    }

    fn count(
        &self,
        py: Python<'_>,
        index: Option<u8>,
        ranges: Vec<(Bytes<'_>, Bytes<'_>)>,
        limit: u64,
    ) -> PyResult<u64> {
        self.read_metered(py, |records, store, meter| {
            let tree = records.tree(store, index)?;
            ranges.iter().try_fold(0, |total, (low, high)| {
                meter.spend(RECORD_UNITS)?;
                let range = (low.as_bytes(), high.as_bytes());
                Ok(if total < limit {
                    total + tree.count(store, range, limit - total, meter)?
                } else {
                    total
                })
            })
        })
    }

    fn arrays(&self, py: Python<'_>, index: u8) -> PyResult<u32> {
        self.read(py, |records, store| Ok(records.any_tree(store, Some(index))?.flags()))
    }

    fn size(&self, py: Python<'_>, index: Option<u8>) -> PyResult<(u64, usize)> {
        self.read(py, |records, store| {
            records.any_tree(store, index).map(|tree| (tree.bytes(), tree.runs()))
        })
    }

    #[pyo3(signature = (stored, names = None))]
    fn decode<'py>(
        &self,
        py: Python<'py>,
        stored: &[u8],
        names: Option<Vec<Py<PyString>>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.read_metered(py, |records, store, meter| {
            let body = records.body(store, stored)?;
            Decoder::stored(py, meter)?.value(Node::of_body(&body)?, names.as_deref(), MAX_DEPTH)
        })
    }

    fn json<'py>(&self, py: Python<'py>, stored: &[u8]) -> PyResult<Bytes<'py>> {
        self.read(py, |_, store| self.render(py, store, stored, false))
    }

    pub fn shaped<'py>(
        &self,
        py: Python<'py>,
        stored: &[u8],
        shape: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bytes<'py>> {
        self.read(py, |records, store| match shape {
            Some(_) => shaped(py, &records.body(store, stored)?, shape),
            None => self.render(py, store, stored, false),
        })
    }

    fn bson<'py>(&self, py: Python<'py>, stored: &[u8]) -> PyResult<Bytes<'py>> {
        self.read(py, |_, store| self.render(py, store, stored, true))
    }

    fn symbol_text<'py>(&self, py: Python<'py>, number: u32) -> PyResult<Bound<'py, PyString>> {
        let text = self.read_rows(py, |rows| rows.collection.symbols.text(rows.store, number))?;
        Ok(PyString::new(py, &text))
    }

    fn symbol_number(&self, py: Python<'_>, text: &str) -> PyResult<Option<u32>> {
        self.read(py, |records, store| records.symbol_number(store, text))
    }

    fn put(
        &mut self,
        totals: &Bound<'_, PyAny>,
        record: PyRecord<'_>,
        revision: u64,
        created: bool,
        room: usize,
    ) -> PyResult<usize> {
        self.write_counted(totals, |records, store, totals, meter| {
            record.lend(|record| {
                let prepared = records.prepare(store, (record, created), room, meter)?;
                records.put(store, totals, prepared, revision)
            })
        })
    }

    fn insert(
        &mut self,
        totals: &Bound<'_, PyAny>,
        batch: Vec<PyRecord<'_>>,
        revision: u64,
        room: usize,
    ) -> PyResult<(usize, usize)> {
        let py = totals.py();
        self.write_counted(totals, |records, store, totals, meter| {
            let (mut count, mut bytes) = (0, 0);
            for record in &batch {
                let own = record.key.as_bytes().len() + record.body.as_bytes().len();
                let Some(room) = room.checked_sub(bytes + own) else { break };
                // The caller learns why a record was not taken when it tries that one alone.
                let added = record.lend(|record| {
                    let is_new = matches!(records.number(store, record.key), Ok(None));
                    match is_new.then(|| records.prepare(store, (record, true), room, meter)) {
                        Some(Ok(it)) => {
                            records.put(store, totals, it, revision + count as u64).map(Some)
                        }
                        Some(Err(error)) if is_interruption(py, &error) => Err(error),
                        _ => Ok(None),
                    }
                });
                let Some(added) = added? else { break };
                (count, bytes) = (count + 1, bytes + own + added);
            }
            Ok((count, bytes))
        })
    }

    fn delete(&mut self, totals: &Bound<'_, PyAny>, key: &[u8]) -> PyResult<()> {
        self.write_counted(totals, |records, store, totals, meter| {
            records.delete(store, totals, key, meter)
        })
    }

    fn adopt_row(&mut self, py: Python<'_>, key: &[u8], number: u64) -> PyResult<()> {
        self.write(py, |records, store, _| records.add_key(store, key, number))
    }

    fn backfill(
        &mut self,
        py: Python<'_>,
        index: u8,
        keys: Vec<Bytes<'_>>,
        work: usize,
    ) -> PyResult<(usize, usize)> {
        self.write(py, |records, store, meter| {
            records.backfill(store, index, keys.iter().map(|key| key.as_bytes()), work, meter)
        })
    }

    fn flush(&mut self, py: Python<'_>) -> PyResult<()> {
        self.write(py, |records, store, _| records.flush(store))
    }

    fn settle(&mut self, py: Python<'_>, small: u64, work: u64) -> PyResult<bool> {
        self.write(py, |records, store, _| records.settle(store, small, work))
    }
}

impl PyRecords {
    pub fn render<'py>(
        &self,
        py: Python<'py>,
        store: &Lmdb<'_, 'py>,
        stored: &[u8],
        as_bson: bool,
    ) -> Result<Bytes<'py>> {
        if as_bson || !self.records.is_typed() {
            return render(
                py,
                &self.records.body(store, stored)?,
                as_bson,
                self.records.is_typed(),
            );
        }
        let mut out = Vec::with_capacity(768);
        self.records.print(store, &mut out, stored)?;
        Ok(PyBytes::new(py, &out))
    }

    pub fn read<'py, T>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&Records, &Lmdb<'_, 'py>) -> Result<T>,
    ) -> PyResult<T> {
        self.read_from(py, &self.store(py), work)
    }

    pub fn store<'py>(&self, py: Python<'py>) -> Lmdb<'_, 'py> {
        self.txn.get().store(py)
    }

    #[inline]
    pub fn read_from<S: Store, T>(
        &self,
        py: Python<'_>,
        store: &S,
        work: impl FnOnce(&Records, &S) -> Result<T>,
    ) -> PyResult<T> {
        work(&self.records, store)
            .map_err(|error| blamed(self.damaged.bind(py), self.records.blame(store, error)))
    }

    pub fn read_metered<'py, T>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&Records, &Lmdb<'_, 'py>, &mut Meter) -> Result<T>,
    ) -> PyResult<T> {
        self.read(py, |records, store| {
            metered(self.check.bind(py), |meter| work(records, store, meter))
        })
    }

    pub fn read_rows<'py, T>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&Rows<Lmdb<'_, 'py>>) -> Result<T>,
    ) -> PyResult<T> {
        self.read(py, |records, store| work(&records.rows(store).ok_or(Damage::Bytes)?))
    }

    pub fn write<T>(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut Records, &mut Lmdb, &mut Meter) -> Result<T>,
    ) -> PyResult<T> {
        let mut store = self.txn.get().store(py);
        metered(self.check.bind(py), |meter| work(&mut self.records, &mut store, meter))
            .map_err(|error| blamed(self.damaged.bind(py), error))
    }

    /// Runs a change on a copy of the counters in Python's `Totals`, and stores them back on success.
    pub fn write_counted<T>(
        &mut self,
        totals: &Bound<'_, PyAny>,
        work: impl FnOnce(&mut Records, &mut Lmdb, &mut Totals, &mut Meter) -> Result<T>,
    ) -> PyResult<T> {
        let py = totals.py();
        let before: Totals = totals.extract()?;
        let mut after = before;
        let result =
            self.write(py, |records, store, meter| work(records, store, &mut after, meter))?;
        for (name, before, after) in [
            (intern!(py, "count"), before.count, after.count),
            (intern!(py, "bytes"), before.bytes, after.bytes),
            (intern!(py, "rows"), before.rows, after.rows),
            (intern!(py, "symbols"), before.symbols.into(), after.symbols.into()),
        ] {
            if after != before {
                totals.setattr(name, after)?;
            }
        }
        Ok(result)
    }
}

#[pyfunction]
pub fn is_settled(key: &[u8], manifest: &[u8]) -> bool {
    tree::is_settled(key, manifest)
}

#[pyfunction]
pub fn revision_of(stored: &[u8]) -> PyResult<u64> {
    Ok(u64::from_le_bytes(*stored.first_chunk().ok_or(Error::from(Damage::Bytes))?))
}

#[pyfunction]
pub fn etag<'py>(py: Python<'py>, epoch: &str, revision: u64) -> Bound<'py, PyString> {
    let mut tag = String::with_capacity(epoch.len() + 19);
    tag.extend(["\"", epoch, "-"]);
    let places = (0..=revision.max(1).ilog2() / 4).rev();
    tag.extend(
        places.filter_map(|place| char::from_digit((revision >> (4 * place)) as u32 & 15, 16)),
    );
    tag.push('"');
    PyString::new(py, &tag)
}
