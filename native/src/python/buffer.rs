//! This module borrows a Python object's memory without a copy.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Deref;

use pyo3::buffer::PyBuffer;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

/// A view borrows the bytes of a `bytes` or of a contiguous `memoryview`.
///
/// Neither kind of object can move or free its bytes while it is alive, unless Python code releases
/// the view. A view that came from LMDB also ends with its transaction, or with that transaction's
/// next change. `Store` ties such a view to a borrow that rules out the change.
pub struct View<Owner> {
    _owner: Owner,
    start: *const u8,
    length: usize,
}

impl<'py> View<Bound<'py, PyAny>> {
    pub fn of(owner: Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(bytes) = owner.cast::<PyBytes>() {
            let (start, length) = (bytes.as_bytes().as_ptr(), bytes.as_bytes().len());
            return Ok(Self { _owner: owner, start, length });
        }
        owner.cast::<PyMemoryView>()?;
        let mut buffer = MaybeUninit::<ffi::Py_buffer>::uninit();
        // SAFETY: the buffer is read only once it has been filled, and is released once. The
        // memoryview keeps its own hold on the bytes.
        unsafe {
            if ffi::PyObject_GetBuffer(owner.as_ptr(), buffer.as_mut_ptr(), ffi::PyBUF_SIMPLE) != 0
            {
                return Err(PyErr::fetch(owner.py()));
            }
            let &ffi::Py_buffer { buf, len, .. } = buffer.assume_init_ref();
            ffi::PyBuffer_Release(buffer.as_mut_ptr());
            Ok(Self { _owner: owner, start: buf.cast(), length: len as usize })
        }
    }

    /// Returns a view that may outlive the current call.
    pub fn unbind(self) -> View<Py<PyAny>> {
        View { _owner: self._owner.unbind(), start: self.start, length: self.length }
    }
}

impl<Owner> Deref for View<Owner> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.length == 0 {
            return &[]; // An empty view may have no address.
        }
        // SAFETY: the owner keeps these bytes in place, as the type's comment explains.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}

impl<Owner> AsRef<[u8]> for View<Owner> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

// SAFETY: the bytes are only read, and `Py` may itself be shared between threads.
unsafe impl Send for View<Py<PyAny>> {}
unsafe impl Sync for View<Py<PyAny>> {}

/// A writable, contiguous `memoryview` of doubles.
pub struct Cells(PyBuffer<f64>);

impl Cells {
    /// Returns `None` unless the object is a writable, contiguous view of `count` doubles.
    pub fn of(object: &Bound<'_, PyAny>, count: usize) -> PyResult<Option<Self>> {
        let buffer = PyBuffer::get(object)?;
        let fits = !buffer.readonly() && buffer.is_c_contiguous() && buffer.item_count() == count;
        Ok(fits.then_some(Self(buffer)))
    }

    /// Adds `amount` to the cell at index `place`, if that cell exists.
    pub fn add(&self, _holding_the_gil: Python<'_>, place: usize, amount: f64) {
        if place < self.0.item_count() {
            // SAFETY: the buffer is held, writable and aligned, and the cell is within it. No
            // reference to the cell is made, and the GIL keeps this process's other threads out.
            unsafe {
                let cell = self.0.buf_ptr().cast::<f64>().add(place);
                cell.write_volatile(cell.read_volatile() + amount);
            }
        }
    }
}
