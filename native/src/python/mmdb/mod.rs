//! These modules read and write MaxMind DB files.

pub mod reader;
pub mod writer;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Says why a file cannot be read or written.
fn value_error(reason: impl ToString) -> PyErr {
    PyValueError::new_err(reason.to_string())
}
