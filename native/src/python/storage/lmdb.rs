//! This module wraps a py-lmdb transaction as a [`Store`]. All access goes through py-lmdb, so the
//! process has only one copy of the LMDB library.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::call::PyCallArgs;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::error::{Error, Result};
use crate::python::buffer::View;
use crate::python::files;
use crate::store::{Entry, Store, Table};

const MAX_KEY_BYTES: usize = 511;
/// A change copies the page that holds its key, which other changes may share.
const SHARED_PAGE_BYTES: usize = 1536;

#[pyclass(frozen, module = "native.kernels")]
pub struct Tables {
    handles: Vec<Py<PyAny>>,
    translate: Py<PyAny>,
    written: AtomicUsize,
}

#[pymethods]
impl Tables {
    #[new]
    fn new(handles: &Bound<'_, PyAny>, translate: Py<PyAny>) -> PyResult<Self> {
        let handle = |name: &&str| Ok(handles.get_item(name.as_bytes())?.unbind());
        Ok(Self {
            handles: Table::NAMES.iter().map(handle).collect::<PyResult<_>>()?,
            translate,
            written: 0.into(),
        })
    }

    fn note_write(&self, bytes: usize) {
        self.written.fetch_add(bytes + SHARED_PAGE_BYTES, Ordering::Relaxed);
    }

    fn take_written(&self) -> usize {
        self.written.swap(0, Ordering::Relaxed)
    }
}

#[pyclass(frozen, module = "native.kernels")]
pub struct LmdbAccess {
    txn: Py<PyAny>,
    /// The transaction's `get` is looked up once, because it is called far more than other methods.
    get: Py<PyAny>,
    /// Each table's cursor is made on first use. Every seek repositions it, so it can be reused.
    cursors: [OnceLock<Py<PyAny>>; Table::NAMES.len()],
    tables: Py<Tables>,
}

#[pymethods]
impl LmdbAccess {
    #[new]
    fn new(txn: Bound<'_, PyAny>, tables: Py<Tables>) -> PyResult<Self> {
        let get = txn.getattr(intern!(txn.py(), "get"))?.unbind();
        Ok(Self { txn: txn.unbind(), get, cursors: Default::default(), tables })
    }
}

impl LmdbAccess {
    pub fn store<'a, 'py>(&'a self, py: Python<'py>) -> Lmdb<'a, 'py> {
        Lmdb {
            txn: self.txn.bind(py),
            get: self.get.bind(py),
            cursors: &self.cursors,
            tables: self.tables.get(),
        }
    }
}

pub struct Lmdb<'a, 'py> {
    txn: &'a Bound<'py, PyAny>,
    get: &'a Bound<'py, PyAny>,
    cursors: &'a [OnceLock<Py<PyAny>>],
    tables: &'a Tables,
}

impl<'py> Lmdb<'_, 'py> {
    fn call(
        &self,
        object: &Bound<'py, PyAny>,
        method: &Bound<'py, PyString>,
        arguments: impl PyCallArgs<'py>,
    ) -> Result<Bound<'py, PyAny>> {
        object.call_method1(method, arguments).map_err(|error| self.translated(error))
    }

    fn translated(&self, error: PyErr) -> Error {
        let translated = self.tables.translate.bind(self.txn.py()).call1((error,));
        translated.map_or_else(|failure| failure, PyErr::from_value).into()
    }

    fn handle(&self, table: Table) -> &Py<PyAny> {
        &self.tables.handles[table as usize]
    }

    fn bytes(&self, bytes: &[u8]) -> Bound<'py, PyBytes> {
        PyBytes::new(self.txn.py(), bytes)
    }

    /// Returns a cursor at the first entry at or above `key`, and whether there is such an entry.
    fn seek(&self, table: Table, key: &[u8]) -> Result<(Bound<'py, PyAny>, bool)> {
        let py = self.txn.py();
        let kept = &self.cursors[table as usize];
        let cursor = match kept.get() {
            Some(cursor) => cursor,
            None => {
                let made = self.call(self.txn, intern!(py, "cursor"), (self.handle(table),))?;
                kept.get_or_init(|| made.unbind())
            }
        };
        let cursor = cursor.bind(py).clone();
        let found = self.call(&cursor, intern!(py, "set_range"), (self.bytes(key),))?;
        Ok((cursor, found.is_truthy()?))
    }

    fn entry(&self, cursor: &Bound<'py, PyAny>) -> Result<Entry<View<Bound<'py, PyAny>>>> {
        let (key, value) = self.call(cursor, intern!(cursor.py(), "item"), ())?.extract()?;
        Ok((View::of(key)?, View::of(value)?))
    }
}

impl<'py> Store for Lmdb<'_, 'py> {
    type View<'a>
        = View<Bound<'py, PyAny>>
    where
        Self: 'a;

    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Self::View<'_>>> {
        if key.len() > MAX_KEY_BYTES {
            return Ok(None);
        }
        let arguments = (self.bytes(key), self.txn.py().None(), self.handle(table));
        let value = self.get.call1(arguments).map_err(|error| self.translated(error))?;
        Ok(if value.is_none() { None } else { Some(View::of(value)?) })
    }

    fn first_from(&self, table: Table, key: &[u8]) -> Result<Option<Entry<Self::View<'_>>>> {
        let (cursor, found) = self.seek(table, key)?;
        found.then(|| self.entry(&cursor)).transpose()
    }

    fn read_ahead(&self, addresses: Range<usize>) -> bool {
        files::read_ahead(addresses)
    }

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.tables.note_write(value.len());
        let arguments = (self.bytes(key), self.bytes(value), true, true, false, self.handle(table));
        self.call(self.txn, intern!(self.txn.py(), "put"), arguments).map(drop)
    }

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.tables.note_write(0);
        let arguments = (self.bytes(key), self.bytes(&[]), self.handle(table));
        self.call(self.txn, intern!(self.txn.py(), "delete"), arguments).map(drop)
    }
}
