//! The classes `SortBuffer` and `Merge` sort more entries than fit in memory.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyList};

use crate::error::Result;
use crate::spool::{self, Buffer, Entry, Merge};

#[pyclass(module = "native.kernels")]
#[derive(Default)]
pub struct SortBuffer(Buffer);

#[pymethods]
impl SortBuffer {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(
        &mut self,
        records: &Bound<'_, PyList>,
        mut line: u64,
        step: u64,
        payloads: &Bound<'_, PyList>,
    ) -> PyResult<usize> {
        for (record, payload) in records.iter().zip(payloads) {
            let key = record.getattr(intern!(record.py(), "key"))?;
            self.0.add(Entry { key: key.extract()?, line, payload: payload.extract()? });
            line = line.wrapping_add(step);
        }
        Ok(self.0.size())
    }

    fn sort(&mut self, chunk_bytes: usize) -> (Vec<Vec<u8>>, Vec<u8>, Vec<u8>) {
        let run = self.0.sort(chunk_bytes);
        (run.chunks, run.first_key, run.last_key)
    }
}

#[pyclass(name = "Merge", module = "native.kernels")]
pub struct PyMerge {
    runs: Vec<Py<PyIterator>>,
    merge: Merge,
}

#[pymethods]
impl PyMerge {
    #[new]
    fn new(py: Python<'_>, runs: Vec<Py<PyIterator>>, last_only: bool) -> PyResult<Self> {
        let merge = Merge::new(runs.len(), last_only, &mut |run| next_chunk(runs[run].bind(py)))?;
        Ok(Self { runs, merge })
    }

    #[getter]
    fn dropped(&self) -> u64 {
        self.merge.dropped
    }

    fn take(&mut self, py: Python<'_>, max_bytes: usize, overhead: usize) -> PyResult<Vec<u8>> {
        Ok(self.merge.take(max_bytes, overhead, &mut |run| next_chunk(self.runs[run].bind(py)))?)
    }
}

fn next_chunk(run: &Bound<'_, PyIterator>) -> Result<Vec<u8>> {
    let Some(chunk) = run.clone().next().transpose()? else { return Ok(vec![]) };
    Ok(chunk.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes().to_vec())
}

#[pyfunction]
pub fn chunk_entries<'py>(py: Python<'py>, chunk: &[u8]) -> PyResult<Bound<'py, PyList>> {
    let entries = spool::entries(chunk)?;
    PyList::new(py, entries.iter().map(|entry| (entry.key, entry.line, entry.payload)))
}
