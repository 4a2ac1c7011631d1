//! This is the Python module `native.kernels`. `kernels.pyi` documents everything in it.
//!
//! This layer only converts between Python's objects and the kernels' types.

mod buffer;
mod checksums;
mod decoder;
mod documents;
mod files;
mod http;
mod mmdb;
mod networks;
mod objects;
mod queries;
mod shapes;
mod spool;
mod storage;
mod values;
mod weight;
mod words;

use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::document::Node;
use crate::error::{Damage, Error, Refusal, Result, Subject};
use crate::meter::Meter;
use crate::store::Table;

/// Kernels make many small allocations, which this allocator serves in half the time of libc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Bytes<'py> = Bound<'py, PyBytes>;

create_exception!(native.kernels, Refused, PyException);

#[pymodule(gil_used = true)]
mod kernels {
    #[pymodule_export]
    use super::Refused;
    #[pymodule_export]
    use super::checksums::{crc32, is_sound, mend, seal};
    #[pymodule_export]
    use super::documents::{
        Projection, body_json, compress_body, decode_body, dump_bson, expand_body, key_value,
        load_bson, order_key, splice, split_keys, take_in_bson,
    };
    #[pymodule_export]
    use super::files::start_writing;
    #[pymodule_export]
    use super::http::answers::{Outbox, Outboxes, header_lines};
    #[pymodule_export]
    use super::http::metrics::Histogram;
    #[pymodule_export]
    use super::http::requests::{HeadTooLarge, RequestReader, Router};
    #[pymodule_export]
    use super::mmdb::reader::Mmdb;
    #[pymodule_export]
    use super::mmdb::writer::{mmdb_alias, write_mmdb};
    #[pymodule_export]
    use super::networks::{NearMiss, NetworkError, PyNetwork, network_id_key, read_network};
    #[pymodule_export]
    use super::objects::{Encoded, NotUtf8, NulInName, Unsupported, use_vocabulary};
    #[pymodule_export]
    use super::queries::{IndexPlan, Matcher, PyCollator, PyPattern, SortKey};
    #[pymodule_export]
    use super::shapes::PyShape;
    #[pymodule_export]
    use super::spool::{PyMerge, SortBuffer, chunk_entries};
    #[pymodule_export]
    use super::storage::flattened::Flattened;
    #[pymodule_export]
    use super::storage::format::RowFormat;
    #[pymodule_export]
    use super::storage::layers::Layers;
    #[pymodule_export]
    use super::storage::lmdb::{LmdbAccess, Tables};
    #[pymodule_export]
    use super::storage::mending::{Mender, block_entries};
    #[pymodule_export]
    use super::storage::reader::{PyMatch, PyWalk, Reader};
    #[pymodule_export]
    use super::storage::records::{PyRecords, RowCollection, etag, is_settled, revision_of};
    #[pymodule_export]
    use super::storage::scans::{PyPredicate, PyScan, PyTop, PyWord};
    #[pymodule_export]
    use super::values::{
        date_text, exact_float, json_hazards, parse_date, read_date, read_point, read_version,
        upper, within_bytes,
    };
    #[pymodule_export]
    use super::weight::weigh;
    #[pymodule_export]
    use super::words::PyLanguage;
}

/// Runs work with a meter that calls Python's `check` from time to time.
fn metered<T>(check: &Bound<'_, PyAny>, work: impl FnOnce(&mut Meter) -> Result<T>) -> Result<T> {
    work(&mut Meter::new(&|| Ok(check.call0().map(drop)?)))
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
            Error::Refused(it) => {
                Python::attach(|py| refusal(py, *it).unwrap_or_else(|failure| failure))
            }
            Error::Caller(error) => match error.downcast::<Self>() {
                Ok(error) => *error,
                Err(other) => PyRuntimeError::new_err(other.to_string()),
            },
        }
    }
}

/// Converts an error to a Python exception. For corrupt data, the caller's `damaged` function makes
/// the exception from a record's key, an index's number or a description.
fn blamed(damaged: &Bound<'_, PyAny>, error: Error) -> PyErr {
    let made = match error {
        Error::Damaged(Damage::Record(key)) => damaged.call1((PyBytes::new(damaged.py(), &key),)),
        Error::Damaged(Damage::Row(number)) => damaged.call1((format!("Row {number}"),)),
        Error::Damaged(Damage::Symbol(number)) => damaged.call1((format!("Symbol {number}"),)),
        Error::Damaged(Damage::Bytes) => damaged.call1(("A record",)),
        Error::Damaged(Damage::Tree(Table::Indexes, number)) => damaged.call1((number,)),
        Error::Damaged(Damage::Tree(Table::SymbolNumbers, _)) => {
            damaged.call1(("The list of symbols",))
        }
        Error::Damaged(Damage::Tree(table, _)) => {
            damaged.call1((format!("A block of the {}", Table::NAMES[table as usize]),))
        }
        other => return other.into(),
    };
    made.map_or_else(|failure| failure, PyErr::from_value)
}

fn refusal(py: Python<'_>, (refusal, subject): (Refusal, Option<Subject>)) -> PyResult<PyErr> {
    let words = objects::vocabulary(py)?;
    let (reason, detail) = match refusal {
        Refusal::TooDeep => return Ok(PyErr::from_value(words.too_deep.bind(py).call0()?)),
        Refusal::PatternLimit => {
            return Ok(PyErr::from_value(words.pattern_limit.bind(py).call0()?));
        }
        Refusal::TooMuch => ("too much", vec![]),
        Refusal::ParallelArrays => ("parallel arrays", vec![]),
        Refusal::AmbiguousPart(part) => ("ambiguous part", part),
        Refusal::Duplicate { holder } => ("duplicate", holder),
    };
    let (index, body) = subject.unwrap_or_default();
    let document = Node::of_body(&body).ok().map(|node| decoder::decode(py, node, None));
    Ok(Refused::new_err((reason, detail, index, document.transpose()?.map(Bound::unbind))))
}
