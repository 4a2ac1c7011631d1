//! The classes `RowCollection` and `Rows` read and write a typed collection.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use super::buffer::View;
use super::format::RowFormat;
use super::lmdb::{Lmdb, LmdbAccess};
use super::networks::PyNetwork;
use crate::error::{Damage, Error, Result};
use crate::rows::{Collection, Pending, Record, Rows, Totals};

#[pyclass(frozen, module = "native.kernels")]
pub struct RowCollection {
    collection: Collection,
    format: Py<RowFormat>,
}

#[pymethods]
impl RowCollection {
    #[new]
    fn new(id: u32, format: Py<RowFormat>) -> Self {
        Self { collection: Collection::new(id, format.get().format.clone()), format }
    }
}

#[derive(FromPyObject)]
struct PyRecord<'py> {
    key: Bound<'py, PyBytes>,
    body: Bound<'py, PyBytes>,
    symbols: Vec<Bound<'py, PyString>>,
    id: Bound<'py, PyBytes>,
}

impl PyRecord<'_> {
    fn lend<T>(&self, work: impl FnOnce(&Record) -> Result<T>) -> Result<T> {
        let symbols =
            self.symbols.iter().map(|text| text.to_str()).collect::<PyResult<Vec<_>>>()?;
        let (key, body, id) = (self.key.as_bytes(), self.body.as_bytes(), self.id.as_bytes());
        work(&Record { key, body, symbols: &symbols, id })
    }
}

#[pyclass(name = "Rows", module = "native.kernels")]
pub struct PyRows {
    collection: Py<RowCollection>,
    txn: Py<LmdbAccess>,
    damaged: Py<PyAny>,
    pending: Pending,
}

type Stored<'py> = Bound<'py, PyBytes>;

#[pymethods]
impl PyRows {
    #[new]
    fn new(collection: Py<RowCollection>, txn: Py<LmdbAccess>, damaged: Py<PyAny>) -> Self {
        Self { collection, txn, damaged, pending: Pending::new() }
    }

    fn get<'py>(&self, py: Python<'py>, key: &[u8]) -> PyResult<Option<Stored<'py>>> {
        Ok(self.read(py, |rows| rows.get(key))?.map(|stored| PyBytes::new(py, &stored)))
    }

    fn follow<'py>(&self, key: &[u8], entry: Bound<'py, PyAny>) -> PyResult<Stored<'py>> {
        let (py, entry) = (entry.py(), View::of(entry)?);
        Ok(PyBytes::new(py, &self.read(py, |rows| rows.follow(key, &entry))?))
    }

    fn row<'py>(&self, py: Python<'py>, number: u64) -> PyResult<Stored<'py>> {
        Ok(PyBytes::new(py, &self.read(py, |rows| rows.row(number))?))
    }

    fn look_up<'py>(&self, py: Python<'py>, address: PyNetwork) -> PyResult<Option<Stored<'py>>> {
        Ok(self.read(py, |rows| rows.look_up(address.0))?.map(|stored| PyBytes::new(py, &stored)))
    }

    fn decode<'py>(&self, py: Python<'py>, stored: &[u8]) -> PyResult<Bound<'py, PyDict>> {
        self.read(py, |rows| {
            let (body, id) = rows.collection.format.split(stored)?;
            let symbol = |number| rows.collection.symbols.text(&rows.store, number);
            self.collection.get().format.get().document(py, body, id, &symbol)
        })
    }

    fn json<'py>(&self, py: Python<'py>, stored: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
        self.read(py, |rows| {
            let (body, id) = rows.collection.format.split(stored)?;
            let symbol = |number| rows.collection.symbols.text(&rows.store, number);
            self.collection.get().format.get().printed(py, body, id, &symbol)
        })
    }

    fn json_page<'py>(&self, page: Vec<Stored<'py>>) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        page.iter().map(|stored| self.json(stored.py(), stored.as_bytes())).collect()
    }

    fn symbol_text<'py>(&self, py: Python<'py>, number: u32) -> PyResult<Bound<'py, PyString>> {
        let text = self.read(py, |rows| rows.collection.symbols.text(&rows.store, number))?;
        Ok(PyString::new(py, &text))
    }

    fn symbol_number(&self, py: Python<'_>, text: &str) -> PyResult<Option<u32>> {
        self.read(py, |rows| rows.collection.symbols.number(&rows.store, text))
    }

    fn put<'py>(
        &mut self,
        totals: &Bound<'py, PyAny>,
        record: PyRecord<'py>,
        revision: u64,
        created: bool,
    ) -> PyResult<Stored<'py>> {
        let stored = counting(totals, |counts| {
            self.write(totals.py(), |rows| {
                record.lend(|record| rows.put(counts, record, revision, created))
            })
        })?;
        Ok(PyBytes::new(totals.py(), &stored))
    }

    fn insert<'py>(
        &mut self,
        totals: &Bound<'py, PyAny>,
        records: Vec<PyRecord<'py>>,
        revision: u64,
    ) -> PyResult<()> {
        counting(totals, |counts| {
            self.write(totals.py(), |rows| {
                for (record, revision) in records.iter().zip(revision..) {
                    record.lend(|record| rows.put(counts, record, revision, true))?;
                }
                Ok(())
            })
        })
    }

    fn delete(&mut self, totals: &Bound<'_, PyAny>, key: &[u8]) -> PyResult<()> {
        counting(totals, |counts| self.write(totals.py(), |rows| rows.delete(counts, key)))
    }

    pub fn flush(&mut self, py: Python<'_>) -> PyResult<()> {
        self.write(py, |rows| rows.flush())
    }
}

impl PyRows {
    pub fn read<'py, T>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&Rows<Lmdb<'_, 'py>>) -> Result<T>,
    ) -> PyResult<T> {
        let (collection, store) = (&self.collection.get().collection, self.txn.get().store(py));
        work(&Rows { collection, store, pending: &self.pending })
            .map_err(|error| super::blamed(self.damaged.bind(py), error))
    }

    fn write<T>(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut Rows<Lmdb, &mut Pending>) -> Result<T>,
    ) -> PyResult<T> {
        let (collection, store) = (&self.collection.get().collection, self.txn.get().store(py));
        work(&mut Rows { collection, store, pending: &mut self.pending })
            .map_err(|error| super::blamed(self.damaged.bind(py), error))
    }
}

/// Runs `change` on a copy of the counters in Python's `Totals`, and stores them back on success.
fn counting<T>(
    totals: &Bound<'_, PyAny>,
    change: impl FnOnce(&mut Totals) -> PyResult<T>,
) -> PyResult<T> {
    let py = totals.py();
    let (count, rows, symbols) =
        (intern!(py, "count"), intern!(py, "rows"), intern!(py, "symbols"));
    let mut counts = Totals {
        count: totals.getattr(count)?.extract()?,
        rows: totals.getattr(rows)?.extract()?,
        symbols: totals.getattr(symbols)?.extract()?,
    };
    let result = change(&mut counts)?;
    totals.setattr(count, counts.count)?;
    totals.setattr(rows, counts.rows)?;
    totals.setattr(symbols, counts.symbols)?;
    Ok(result)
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
