//! The class `Outbox` turns responses into the bytes that one connection sends.

use std::collections::HashMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};
use pyo3::{PyTraverseError, PyVisit, intern};

use crate::json::write_integer;

/// An outbox that holds more than this is flushed at once, so that the transport can apply
/// backpressure to a client that does not read.
const PROMPT_BYTES: usize = 16 << 10;

#[derive(FromPyObject)]
pub struct Response<'py> {
    body: Bound<'py, PyBytes>,
    status: u16,
    media_type: Bound<'py, PyBytes>,
    etag: Bound<'py, PyString>,
    lines: Bound<'py, PyBytes>,
}

impl Response<'_> {
    fn write_header_lines(&self, out: &mut Vec<u8>) -> PyResult<()> {
        let length = self.body.as_bytes().len();
        if length > 0 {
            append(out, [b"content-type: ", self.media_type.as_bytes(), b"\r\n"]);
        }
        if length > 0 || !matches!(self.status, 204 | 304) {
            out.extend_from_slice(b"content-length: ");
            write_integer(out, length);
            out.extend_from_slice(b"\r\n");
        }
        match self.etag.to_str()? {
            "" => {}
            etag => append(out, [b"etag: ", etag.as_bytes(), b"\r\n"]),
        }
        out.extend_from_slice(self.lines.as_bytes());
        Ok(())
    }
}

#[pyfunction]
pub fn header_lines(response: Response) -> PyResult<Vec<u8>> {
    let mut lines = vec![];
    response.write_header_lines(&mut lines)?;
    Ok(lines)
}

#[pyclass(module = "native.kernels")]
pub struct Outboxes {
    status_lines: foldhash::HashMap<u16, Vec<u8>>,
    #[pyo3(set)]
    date: Py<PyBytes>,
    /// This lists the outboxes that have something to send.
    filled: Py<PyList>,
}

#[pymethods]
impl Outboxes {
    #[new]
    fn new(py: Python<'_>, status_lines: HashMap<u16, Vec<u8>>) -> Self {
        let (date, filled) = (PyBytes::new(py, &[]).unbind(), PyList::empty(py).unbind());
        Self { status_lines: status_lines.into_iter().collect(), date, filled }
    }

    fn flush(this: &Bound<'_, Self>) -> PyResult<()> {
        let filled = this.try_borrow()?.filled.bind(this.py()).clone();
        let outboxes = filled.to_tuple();
        filled.del_slice(0, outboxes.len())?;
        // If one transport fails, the other connections must still get their answers.
        let flush = |outbox: Bound<'_, PyAny>| Outbox::flush(outbox.cast()?);
        outboxes.iter().map(flush).fold(Ok(()), Result::and)
    }
}

#[pyclass(module = "native.kernels")]
pub struct Outbox {
    outboxes: Py<Outboxes>,
    #[pyo3(set)]
    transport: Option<Py<PyAny>>,
    unsent: Vec<u8>,
}

#[pymethods]
impl Outbox {
    #[new]
    fn new(outboxes: Py<Outboxes>) -> Self {
        Self { outboxes, transport: None, unsent: vec![] }
    }

    fn add(
        this: &Bound<'_, Self>,
        response: Response,
        method: &[u8],
        keep_alive: bool,
    ) -> PyResult<()> {
        let (py, mut outbox) = (this.py(), this.try_borrow_mut()?);
        let Self { outboxes, unsent, .. } = &mut *outbox;
        let shared = outboxes.try_borrow(py)?;
        let unknown = || PyValueError::new_err("This is not an HTTP status.");
        let status_line = shared.status_lines.get(&response.status).ok_or_else(unknown)?;
        let body = if method == b"HEAD" { &[] } else { response.body.as_bytes() };
        if unsent.is_empty() {
            shared.filled.bind(py).append(this)?;
            unsent.reserve(body.len() + 256);
        }
        unsent.extend_from_slice(status_line);
        response.write_header_lines(unsent)?;
        let closing: &[u8] = if keep_alive { b"" } else { b"connection: close\r\n" };
        append(unsent, [b"date: ", shared.date.as_bytes(py), b"\r\n", closing, b"\r\n", body]);
        let is_due = unsent.len() > PROMPT_BYTES;
        drop(shared);
        drop(outbox);
        if is_due { Self::flush(this) } else { Ok(()) }
    }

    fn flush(this: &Bound<'_, Self>) -> PyResult<()> {
        let (py, mut outbox) = (this.py(), this.try_borrow_mut()?);
        let unsent = std::mem::take(&mut outbox.unsent);
        let transport = outbox.transport.as_ref().map(|transport| transport.bind(py).clone());
        drop(outbox); // Writing may call back into the connection.
        if let Some(transport) = transport.filter(|_| !unsent.is_empty())
            && !transport.call_method0(intern!(py, "is_closing"))?.is_truthy()?
        {
            transport.call_method1(intern!(py, "write"), (PyBytes::new(py, &unsent),))?;
        }
        Ok(())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.transport)
    }

    fn __clear__(&mut self) {
        self.transport = None;
    }
}

fn append<const N: usize>(out: &mut Vec<u8>, parts: [&[u8]; N]) {
    parts.iter().for_each(|part| out.extend_from_slice(part));
}
