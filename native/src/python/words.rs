//! The words of a text, for Python.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::metered;
use crate::words::{Language, Sensitivity};

const WORD_UNITS: usize = 400;

#[pyclass(name = "Language", frozen, module = "native.kernels")]
pub struct PyLanguage(Language);

#[pymethods]
impl PyLanguage {
    #[new]
    fn new(code: Option<&str>) -> PyResult<Self> {
        let language = code.map_or(Some(Language::default()), Language::new);
        Ok(Self(language.ok_or_else(|| PyValueError::new_err("There is no such language."))?))
    }

    fn terms(
        &self,
        text: &str,
        sensitivity: (bool, bool),
        check: &Bound<'_, PyAny>,
    ) -> PyResult<Vec<String>> {
        let sensitivity = Sensitivity { case: sensitivity.0, accents: sensitivity.1 };
        Ok(metered(check, |meter| {
            let mut terms = vec![];
            for word in self.0.words(text) {
                meter.spend(WORD_UNITS + word.len())?;
                terms.extend(self.0.term(word, sensitivity));
            }
            Ok(terms)
        })?)
    }

    fn folded(&self, text: &str, sensitivity: (bool, bool)) -> String {
        self.0.folded(text, Sensitivity { case: sensitivity.0, accents: sensitivity.1 })
    }
}
