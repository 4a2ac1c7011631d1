//! This is the Python module `native.kernels`. `kernels.pyi` documents everything in it.
//!
//! This layer only converts between Python's objects and the kernels' types.

mod answers;
mod buffer;
mod checksums;
mod format;
mod lmdb;
mod metrics;
mod mmdb;
mod networks;
mod requests;
mod rows;
mod scans;
mod spool;
mod values;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::error::{Damage, Error};

#[pymodule(gil_used = true)]
mod kernels {
    #[pymodule_export]
    use super::answers::{Outbox, Outboxes, header_lines};
    #[pymodule_export]
    use super::checksums::{all_sound, crc32, is_sound, seal};
    #[pymodule_export]
    use super::format::RowFormat;
    #[pymodule_export]
    use super::lmdb::{LmdbAccess, Tables};
    #[pymodule_export]
    use super::metrics::Histogram;
    #[pymodule_export]
    use super::mmdb::Mmdb;
    #[pymodule_export]
    use super::networks::{
        NearMiss, NetworkError, PyNetwork, longest_prefix, network_id_key, read_network,
    };
    #[pymodule_export]
    use super::requests::{HeadTooLarge, RequestReader, Router};
    #[pymodule_export]
    use super::rows::{PyRows, RowCollection, etag, revision_of};
    #[pymodule_export]
    use super::scans::{PyPredicate, PyScan, PyTop, PyWord};
    #[pymodule_export]
    use super::spool::{PyMerge, SortBuffer, chunk_entries};
    #[pymodule_export]
    use super::values::{
        date_text, exact_float, json_hazards, parse_date, read_date, read_point, read_version,
        upper, within_bytes,
    };
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::Caller(Box::new(error))
    }
}

/// This conversion is for bytes that belong to no collection. [`blamed`] handles those that do.
impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Damaged(_) => {
                PyValueError::new_err("These bytes are not in the expected format.")
            }
            Error::Caller(error) => match error.downcast::<Self>() {
                Ok(error) => *error,
                Err(other) => PyRuntimeError::new_err(other.to_string()),
            },
        }
    }
}

/// Converts an error to a Python exception. For corrupt data, the caller's `damaged` function makes
/// the exception from a record's key or from a description.
fn blamed(damaged: &Bound<'_, PyAny>, error: Error) -> PyErr {
    let made = match error {
        Error::Damaged(Damage::Record(key)) => damaged.call1((PyBytes::new(damaged.py(), &key),)),
        Error::Damaged(Damage::Row(number)) => damaged.call1((format!("Row {number}"),)),
        Error::Damaged(Damage::Symbol(number)) => damaged.call1((format!("Symbol {number}"),)),
        Error::Damaged(Damage::Bytes) => damaged.call1(("A row",)),
        other => return other.into(),
    };
    made.map_or_else(|failure| failure, PyErr::from_value)
}
