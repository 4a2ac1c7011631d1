//! The class `Mender` verifies one collection, and rebuilds its trees.

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::records::PyRecords;
use crate::error::{Damage, Error};
use crate::records::{Derived, Totals};
use crate::tree::{self, END};

/// A tree is named by its table, and its number in that table.
impl<'py> FromPyObject<'_, 'py> for Derived {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (table, number): (Bound<'py, PyBytes>, u8) = object.extract()?;
        match table.as_bytes() {
            b"keys" => Ok(Self::Keys),
            b"symbol_numbers" => Ok(Self::Symbols),
            b"indexes" => Ok(Self::Index(number)),
            _ => Err(Error::from(Damage::Bytes).into()),
        }
    }
}

#[pyclass(frozen, module = "native.kernels")]
pub struct Mender {
    records: Py<PyRecords>,
    totals: Py<PyAny>,
}

#[pymethods]
impl Mender {
    #[new]
    fn new(records: Py<PyRecords>, totals: Py<PyAny>) -> Self {
        Self { records, totals }
    }

    fn verify_records(
        &self,
        py: Python<'_>,
        start: u64,
        work: usize,
    ) -> PyResult<(Option<u64>, Vec<u64>)> {
        let totals: Totals = self.totals.extract(py)?;
        self.records.try_borrow(py)?.read_metered(py, |records, store, meter| {
            records.verify_records(store, &totals, (start, work), meter)
        })
    }

    fn verify_documents(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        self.records.try_borrow(py)?.read_metered(py, |records, store, meter| {
            let Some(tree) = records.documents(store)? else { return Ok(None) };
            tree.verify(store, &[], u64::MAX, meter)?;
            tree.count(store, (&[], END), u64::MAX, meter).map(Some)
        })
    }

    fn verify_symbol(&self, py: Python<'_>, number: u32) -> PyResult<String> {
        (self.records.try_borrow(py)?)
            .read_rows(py, |rows| rows.collection.symbols.stored_text(rows.store, number))
    }

    fn verify(&self, py: Python<'_>, tree: Derived, start: &[u8], work: u64) -> PyResult<Vec<u8>> {
        self.records.try_borrow(py)?.read_metered(py, |records, store, meter| {
            records.verify(store, tree, (start, work), meter)
        })
    }

    fn keys_of(&self, py: Python<'_>, numbers: Vec<u64>) -> PyResult<Vec<(u64, Vec<u8>)>> {
        self.records.try_borrow(py)?.read(py, |records, store| records.keys_of(store, &numbers))
    }

    fn clear_unused(&self, py: Python<'_>, numbers: Vec<u64>) -> PyResult<()> {
        (self.records.try_borrow_mut(py)?)
            .write_counted(self.totals.bind(py), |records, store, totals, _| {
                records.clear_unused(store, totals, &numbers)
            })
    }

    fn reset(&self, py: Python<'_>, tree: Derived) -> PyResult<()> {
        self.records.try_borrow_mut(py)?.write(py, |records, store, _| records.reset(store, tree))
    }

    fn is_being_rebuilt(&self, py: Python<'_>, tree: Derived) -> PyResult<bool> {
        (self.records.try_borrow(py)?)
            .read(py, |records, store| records.is_being_rebuilt(store, tree))
    }

    fn refill(&self, py: Python<'_>, tree: Derived, work: usize) -> PyResult<()> {
        let totals: Totals = self.totals.extract(py)?;
        self.records
            .try_borrow_mut(py)?
            .write(py, |records, store, meter| records.refill(store, &totals, (tree, work), meter))
    }
}

#[pyfunction]
#[allow(clippy::type_complexity)]
pub fn block_entries(sealed: &[u8]) -> PyResult<Vec<(Vec<u8>, Option<Vec<u8>>)>> {
    Ok(tree::entries_of(sealed)?)
}
