//! These classes hold a compiled filter, regular expression, sort or index.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};

use super::decoder::Decoder;
use super::documents::split_path;
use super::metered;
use super::networks::PyNetwork;
use super::objects::{body_of, with_node};
use crate::document::paths::KeyPattern;
use crate::document::{self, Collator, MAX_DEPTH, Node, key};
use crate::error::Result;
use crate::filter::{Comparison, Filter, Pattern, Search, Test};
use crate::meter::Meter;
use crate::records::{Computed, Index, network_keys};

type Names = Option<Vec<Py<PyString>>>;

#[pyclass(name = "Regexp", frozen, module = "native.kernels")]
pub struct PyPattern(Arc<Pattern>);

#[pymethods]
impl PyPattern {
    #[new]
    fn new(source: &str, options: &str) -> PyResult<Self> {
        Ok(Self(Arc::new(Pattern::new(source, options).map_err(PyValueError::new_err)?)))
    }

    fn search(&self, text: &str, check: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(metered(check, |meter| self.0.finds(text.as_bytes(), meter))?)
    }

    fn spans(
        &self,
        text: &str,
        start: usize,
        check: &Bound<'_, PyAny>,
    ) -> PyResult<Vec<Option<(usize, usize)>>> {
        Ok(metered(check, |meter| self.0.spans(text, start, meter))?)
    }
}

#[pyclass(name = "Collator", frozen, module = "native.kernels")]
pub struct PyCollator(Arc<Collator>);

#[pymethods]
impl PyCollator {
    #[new]
    fn new(tag: &str, strength: u8, case_level: bool, shifted: Option<bool>) -> PyResult<Self> {
        let collator = Collator::new(tag, strength, case_level, shifted);
        Ok(Self(Arc::new(collator.ok_or_else(|| PyValueError::new_err("ICU has no such order."))?)))
    }

    fn key<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        let key = with_node(value, None, |node| key::collated(node, Some(&self.0)))?;
        Ok(PyBytes::new(value.py(), &key))
    }
}

type Collation<'py> = Option<Bound<'py, PyCollator>>;

fn shared(collation: Collation) -> Option<Arc<Collator>> {
    collation.map(|it| it.get().0.clone())
}

#[pyclass(frozen, module = "native.kernels")]
pub struct Matcher {
    pub search: Search,
    names: Names,
    missing: Py<PyAny>,
    check: Py<PyAny>,
}

#[pymethods]
impl Matcher {
    #[new]
    fn new(
        plan: &Bound<'_, PyAny>,
        names: Names,
        missing: Py<PyAny>,
        check: Py<PyAny>,
    ) -> PyResult<Self> {
        Ok(Self { search: Search::new(Arc::new(filter_of(plan, 0)?)), names, missing, check })
    }

    fn __call__(&self, subject: &Bound<'_, PyAny>) -> PyResult<bool> {
        let filter = &self.search.filter;
        Ok(metered(self.check.bind(subject.py()), |meter| match subject.is(&self.missing) {
            true => filter.matches(None, meter),
            false => {
                with_node(subject, self.names.as_deref(), |node| filter.matches(Some(node), meter))
            }
        })?)
    }
}

fn filter_of(plan: &Bound<'_, PyAny>, depth: usize) -> PyResult<Filter> {
    let (plan, depth) = (plan.cast::<PyTuple>()?, depth + 1);
    // One level of a filter can make three of its plan.
    document::deeper(depth / 3)?;
    let (kind, operand) = (plan.get_item(0)?, plan.get_item(1)?);
    let children =
        || operand.try_iter()?.map(|child| filter_of(&child?, depth)).collect::<PyResult<_>>();
    let test = match kind.extract()? {
        "all" => return Ok(Filter::All(children()?)),
        "any" => return Ok(Filter::Any(children()?)),
        "not" => return Ok(Filter::Not(filter_of(&operand, depth)?.into())),
        "compare" => {
            let (accepts, value, collation): (_, Bound<'_, PyAny>, _) = operand.extract()?;
            let collator = shared(collation);
            let key = with_node(&value, None, |node| key::collated(node, collator.as_deref()))?;
            Test::Compare(Comparison::new(accepts, key, collator))
        }
        "among" => {
            let (keys, collation): (Bound<'_, PyAny>, _) = operand.extract()?;
            let keys = keys.try_iter()?.map(|key| key?.extract()).collect::<PyResult<_>>()?;
            Test::Among(keys, shared(collation))
        }
        "exists" => Test::Exists,
        "type" => Test::Type(operand.extract()?),
        "pattern" => Test::Pattern(operand.cast::<PyPattern>()?.get().0.clone()),
        "remainder" => {
            operand.extract().map(|(divisor, remainder)| Test::Remainder { divisor, remainder })?
        }
        "bits" => operand.extract().map(|(wants_set, wants_all, masks)| Test::Bits {
            wants_set,
            wants_all,
            masks,
        })?,
        "network" => operand.extract().map(|(PyNetwork(network), contains, within)| {
            Test::Network { network, contains, within }
        })?,
        "size" => Test::Size(operand.extract::<u32>()? as usize),
        "element" => {
            let (child, on_values): (Bound<'_, PyAny>, _) = operand.extract()?;
            Test::Element { filter: filter_of(&child, depth)?.into(), on_values }
        }
        "callback" => {
            let (function, names): (Py<PyAny>, Names) = operand.extract()?;
            Test::Callback(Box::new(move |node, meter| {
                call(&function, node, &names, meter, |result| result.is_truthy())
            }))
        }
        _ => return Err(PyValueError::new_err("This is not the plan of a filter.")),
    };
    let path = plan.get_item(2)?;
    Ok(Filter::Leaf(path.extract::<Option<&str>>()?.map_or(Ok(vec![]), split_path)?, test))
}

/// Calls a function with the value of a node.
fn call<T>(
    function: &Py<PyAny>,
    node: Node,
    names: &Names,
    meter: &mut Meter,
    convert: impl FnOnce(Bound<'_, PyAny>) -> PyResult<T>,
) -> Result<T> {
    Python::attach(|py| {
        let value = Decoder::stored(py, meter)?.value(node, names.as_deref(), MAX_DEPTH)?;
        Ok(convert(function.bind(py).call1((value,))?)?)
    })
}

fn pattern_of(fields: Vec<(String, bool)>, collation: Collation) -> Result<KeyPattern> {
    fields
        .into_iter()
        .map(|(path, descends)| Ok((split_path(&path)?, descends)))
        .collect::<Result<_>>()
        .map(|fields| KeyPattern { fields, collator: shared(collation) })
}

#[pyclass(frozen, module = "native.kernels")]
pub struct SortKey {
    pub pattern: KeyPattern,
    names: Names,
}

#[pymethods]
impl SortKey {
    #[new]
    fn new(fields: Vec<(String, bool)>, names: Names, collation: Collation) -> PyResult<Self> {
        Ok(Self { pattern: pattern_of(fields, collation)?, names })
    }

    fn of<'py>(
        &self,
        document: &Bound<'py, PyAny>,
        check: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let key = with_node(document, self.names.as_deref(), |node| {
            metered(check, |meter| self.pattern.least(node, meter))
                .map_err(|it| it.about(None, &body_of(node)))
        });
        Ok(PyBytes::new(document.py(), &key?))
    }
}

/// Says where the keys of an index's computed field come from.
#[derive(FromPyObject)]
enum Keys {
    Networks(String),
    Function(Py<PyAny>, Names),
}

#[pyclass(frozen, module = "native.kernels")]
pub struct IndexPlan(pub Arc<Index>);

#[pymethods]
impl IndexPlan {
    #[new]
    fn new(
        number: u8,
        fields: Vec<(String, bool)>,
        computed: Option<(usize, Keys)>,
        flags: (bool, bool, bool),
        partial: Option<Bound<'_, Matcher>>,
        collation: Collation,
    ) -> PyResult<Self> {
        if fields.len() + usize::from(computed.is_some()) > 32
            || computed.as_ref().is_some_and(|it| it.0 > fields.len())
        {
            return Err(PyValueError::new_err("These are not the fields of an index."));
        }
        let (is_unique, is_sparse, is_clustering) = flags;
        let computed = match computed {
            Some((place, Keys::Networks(path))) => {
                let path = split_path(&path)?;
                Some((
                    place,
                    Box::new(move |node: Node, meter: &mut Meter| network_keys(node, &path, meter))
                        as Computed,
                ))
            }
            Some((place, Keys::Function(function, names))) => {
                let compute: Computed = Box::new(move |node, meter| {
                    call(&function, node, &names, meter, |keys| keys.extract())
                });
                Some((place, compute))
            }
            None => None,
        };
        let (pattern, partial) =
            (pattern_of(fields, collation)?, partial.map(|it| it.get().search.filter.clone()));
        Ok(Self(Arc::new(Index {
            number,
            pattern,
            computed,
            is_unique,
            is_sparse,
            is_clustering,
            partial,
        })))
    }

    fn entries(
        &self,
        document: &Bound<'_, PyAny>,
        check: &Bound<'_, PyAny>,
    ) -> PyResult<(Vec<Vec<u8>>, Vec<u8>, u32)> {
        let entries = with_node(document, None, |node| {
            let entries = metered(check, |meter| self.0.entries(node, usize::MAX, meter));
            entries.map_err(|error| error.about(Some(self.0.number), &body_of(node)))
        })?;
        Ok((entries.values, entries.hints, entries.arrays))
    }
}
