//! These functions compute and verify checksums for the values that Python stores and reads.

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::buffer::View;
use crate::checksum;

#[pyfunction]
pub fn crc32(data: &[u8]) -> u32 {
    checksum::crc32(&[data])
}

#[pyfunction]
#[pyo3(signature = (content, key = b"".as_slice()))]
pub fn seal<'py>(py: Python<'py>, content: &[u8], key: &[u8]) -> Bound<'py, PyBytes> {
    PyBytes::new(py, &checksum::seal(key, content))
}

#[pyfunction]
#[pyo3(signature = (value, key = b"".as_slice()))]
pub fn is_sound(value: Bound<'_, PyAny>, key: &[u8]) -> PyResult<bool> {
    Ok(checksum::is_sound(key, &View::of(value)?))
}

#[pyfunction]
pub fn mend<'py>(py: Python<'py>, value: &[u8]) -> Option<Bound<'py, PyBytes>> {
    checksum::mend(&[], value).map(|mended| PyBytes::new(py, &mended))
}
