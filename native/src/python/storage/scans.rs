//! The classes `Word`, `Predicate`, `Top` and `Scan` build a scan and run it.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::sync::Arc;
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat};

use super::lmdb::Lmdb;
use super::records::PyRecords;
use crate::error::Result;
use crate::meter::Meter;
use crate::python::networks::PyNetwork;
use crate::rows::REVISION_BYTES;
use crate::scan::{
    Accumulator, BATCH, Column, Dictionary, Encoding, Operand, Operation, Predicate, Rank, Scan,
    Top, Word,
};
use crate::trail::Trail;

/// One call of `select` reads this many blocks, which is about 400 KB.
const SELECTED_BLOCKS: u64 = 24;

fn unfit() -> PyErr {
    PyValueError::new_err("This does not fit the word or the row.")
}

#[pyclass(frozen, from_py_object, name = "Word", module = "native.kernels")]
#[derive(Clone, Copy)]
pub struct PyWord(Word);

#[pymethods]
impl PyWord {
    #[new]
    fn new(offset: usize, size: usize, encoding: &str) -> PyResult<Self> {
        let encoding = match encoding {
            "signed" => Encoding::Signed,
            "unsigned" => Encoding::Unsigned,
            "float" => Encoding::Float,
            "bytes" => Encoding::Bytes,
            _ => return Err(unfit()),
        };
        Word::new(offset, size, encoding).map(Self).ok_or_else(unfit)
    }

    #[staticmethod]
    fn bit(place: usize) -> PyResult<Self> {
        Word::new(place / 8, 1, Encoding::Bit((place % 8) as u8)).map(Self).ok_or_else(unfit)
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }
}

fn operand<'a>(value: &'a Bound<'_, PyAny>) -> PyResult<Operand<'a>> {
    Ok(match (value.cast::<PyBytes>(), value.cast::<PyFloat>()) {
        (Ok(bytes), _) => Operand::Bytes(bytes.as_bytes()),
        (_, Ok(float)) => Operand::Float(float.value()),
        _ => Operand::Integer(value.extract()?),
    })
}

#[pyclass(frozen, from_py_object, name = "Predicate", module = "native.kernels")]
#[derive(Clone)]
pub struct PyPredicate(Arc<Predicate>);

impl From<Predicate> for PyPredicate {
    fn from(predicate: Predicate) -> Self {
        Self(Arc::new(predicate))
    }
}

#[pymethods]
impl PyPredicate {
    #[staticmethod]
    fn constant(answer: bool) -> Self {
        Predicate::Constant(answer).into()
    }

    #[staticmethod]
    fn all_of(children: Vec<Self>) -> Self {
        Predicate::All(children.into_iter().map(|child| child.0).collect()).into()
    }

    #[staticmethod]
    fn any_of(children: Vec<Self>) -> Self {
        Predicate::Any(children.into_iter().map(|child| child.0).collect()).into()
    }

    fn __invert__(&self) -> Self {
        Predicate::Not(self.0.clone()).into()
    }

    #[staticmethod]
    fn compare(word: PyWord, op: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let accepted: &[_] = match op {
            "$eq" => &[Equal],
            "$gt" => &[Greater],
            "$gte" => &[Greater, Equal],
            "$lt" => &[Less],
            "$lte" => &[Less, Equal],
            _ => return Err(unfit()),
        };
        Ok(Predicate::compare(word.0, accepted, operand(value)?).ok_or_else(unfit)?.into())
    }

    #[staticmethod]
    fn among(words: Vec<PyWord>, values: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut dictionary = Dictionary::new(words.iter().map(|word| word.0).collect());
        for value in values.try_iter()? {
            let parts: Vec<Bound<'_, PyAny>> = value?.extract()?;
            // A value that lies outside a word's range is in no row, so it is left out.
            dictionary.add(&parts.iter().map(operand).collect::<PyResult<Vec<_>>>()?);
        }
        Ok(Predicate::Among(dictionary).into())
    }

    #[staticmethod]
    fn remainder(word: PyWord, divisor: i64, remainder: i64) -> Self {
        Predicate::Remainder { word: word.0, divisor, remainder }.into()
    }

    #[staticmethod]
    fn any_bit(word: PyWord, mask: u64, clear: bool) -> Self {
        Predicate::AnyBit { word: word.0, mask, clear }.into()
    }

    #[staticmethod]
    fn contains(member: PyWord, network: PyNetwork) -> Self {
        Predicate::Contains { word: member.0, network: network.0 }.into()
    }

    #[staticmethod]
    fn symbol(word: PyWord, test: Py<PyAny>) -> Self {
        let test =
            move |number| Python::attach(|py| Ok(test.bind(py).call1((number,))?.is_truthy()?));
        Predicate::Symbol { word: word.0, test: Box::new(test), answers: Default::default() }.into()
    }

    fn test(&self, rows: &[u8], size: usize) -> PyResult<Vec<bool>> {
        if size < self.0.extent().max(REVISION_BYTES) || !rows.len().is_multiple_of(size) {
            return Err(unfit());
        }
        let mut answers = vec![false; rows.len() / size];
        for (rows, out) in rows.chunks(size.saturating_mul(BATCH)).zip(answers.chunks_mut(BATCH)) {
            self.0.test(rows, size, out, &mut Meter::free())?;
        }
        Ok(answers)
    }
}

#[pyclass(name = "Top", module = "native.kernels")]
pub struct PyTop(Top);

#[pymethods]
impl PyTop {
    #[staticmethod]
    fn by_value(
        word: PyWord,
        bit: Option<usize>,
        direction: f64,
        floor: Option<f64>,
        wanted: usize,
    ) -> Self {
        let column = Column { word: word.0, bit };
        Self(Top::new(Rank::Value { column, direction }, floor, wanted, 0.0))
    }

    #[staticmethod]
    fn by_distance(
        point: (PyWord, PyWord),
        centre: (f64, f64),
        radius: f64,
        floor: Option<f64>,
        wanted: usize,
        slack: f64,
    ) -> Self {
        let rank = Rank::Distance { lat: point.0.0, lon: point.1.0, centre, radius };
        Self(Top::new(rank, floor, wanted, slack))
    }
}

#[pyclass(name = "Scan", module = "native.kernels")]
pub struct PyScan {
    rows: Py<PyRecords>,
    total: u64,
    predicate: PyPredicate,
    check: Py<PyAny>,
    next_block: u64,
    trail: Trail,
    verified: Py<PyAny>,
}

/// Each group is its first row, its count of rows, and each accumulator's count and result.
type Groups<'py> = Vec<(u64, u64, Vec<(u64, Bound<'py, PyAny>, bool)>)>;

#[pymethods]
impl PyScan {
    #[new]
    fn new(
        rows: Py<PyRecords>,
        total: u64,
        predicate: PyPredicate,
        check: Py<PyAny>,
        verified: Py<PyAny>,
    ) -> Self {
        Self { rows, total, predicate, check, next_block: 0, trail: Trail::default(), verified }
    }

    fn count(&mut self, py: Python<'_>) -> PyResult<usize> {
        self.run(py, |scan| Ok(scan.count(scan.blocks())?.0))
    }

    fn share(&mut self, py: Python<'_>, blocks: u64) -> PyResult<f64> {
        self.run(py, |scan| {
            let stride = scan.blocks().end.div_ceil(blocks.max(1)).max(1);
            let (passed, tested) = scan.count(scan.blocks().step_by(stride as usize))?;
            Ok(passed as f64 / tested.max(1) as f64)
        })
    }

    fn numbers(&mut self, py: Python<'_>) -> PyResult<Vec<u64>> {
        self.run(py, |scan| scan.numbers())
    }

    fn select(
        &mut self,
        py: Python<'_>,
        mut top: Option<PyRefMut<'_, PyTop>>,
    ) -> PyResult<Option<Vec<Vec<u8>>>> {
        let first = self.next_block;
        self.next_block += SELECTED_BLOCKS;
        self.run(py, |scan| {
            let blocks = first..scan.blocks().end.min(first + SELECTED_BLOCKS);
            let top = top.as_mut().map(|top| &mut top.0);
            (!blocks.is_empty()).then(|| scan.select(blocks, top)).transpose()
        })
    }

    fn group<'py>(
        &mut self,
        key: Vec<PyWord>,
        totals: Vec<(String, PyWord, Option<usize>)>,
        grown: &Bound<'py, PyAny>,
    ) -> PyResult<Groups<'py>> {
        let py = grown.py();
        let accumulator = |(operator, word, bit): (String, PyWord, _)| {
            let operation = match operator.as_str() {
                "$sum" | "$avg" => Operation::Sum,
                "$min" => Operation::Least,
                "$max" => Operation::Greatest,
                _ => return Err(unfit()),
            };
            Ok(Accumulator::new(Column { word: word.0, bit }, operation))
        };
        let mut accumulators = totals.into_iter().map(accumulator).collect::<PyResult<Vec<_>>>()?;
        let key = key.iter().map(|word| word.0).collect();
        let grown = |count: usize| Ok(grown.call1((count,)).map(drop)?);
        let groups = self.run(py, |scan| scan.group(key, &mut accumulators, grown))?;
        let result = |accumulator: &Accumulator, number: usize| {
            let total = accumulator.totals[number];
            let value = match accumulator.is_float() {
                true => total.float().into_bound_py_any(py)?,
                false => total.integer.into_bound_py_any(py)?,
            };
            Ok((total.count, value, total.is_long))
        };
        let results = |number| accumulators.iter().map(move |each| result(each, number));
        (groups.iter().enumerate())
            .map(|(n, group)| {
                Ok((group.first_row, group.count, results(n).collect::<PyResult<_>>()?))
            })
            .collect()
    }
}

impl PyScan {
    fn run<T>(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut Scan<Lmdb>) -> Result<T>,
    ) -> PyResult<T> {
        let check = || Ok(self.check.call0(py).map(drop)?);
        self.rows.try_borrow(py)?.read_rows(py, |rows| {
            let (total, predicate, meter) = (self.total, &*self.predicate.0, Meter::new(&check));
            let (verifying, trail) = (Duration::ZERO, self.trail);
            let mut scan = Scan { rows, total, predicate, meter, verifying, trail };
            let result = work(&mut scan);
            self.trail = scan.trail;
            self.verified.call1(py, (scan.verifying.as_secs_f64(),))?;
            result
        })
    }
}
