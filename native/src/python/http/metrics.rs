//! The class `Histogram` counts measurements in memory that the server's processes share.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::python::buffer::Cells;

#[pyclass(frozen, module = "native.kernels")]
pub struct Histogram {
    cells: Cells,
    bounds: Vec<f64>,
    tags: Vec<u16>,
}

#[pymethods]
impl Histogram {
    #[new]
    fn new(cells: &Bound<'_, PyAny>, bounds: Vec<f64>, tags: Vec<u16>) -> PyResult<Self> {
        let cells = Cells::of(cells, bounds.len() + 2 + tags.len())?.ok_or_else(unfit)?;
        Ok(Self { cells, bounds, tags })
    }

    #[pyo3(signature = (value, tag = None))]
    fn observe(&self, py: Python<'_>, value: f64, tag: Option<u16>) -> PyResult<()> {
        if let Some(tag) = tag {
            let place = self.tags.iter().position(|&known| known == tag).ok_or_else(unfit)?;
            self.cells.add(py, self.bounds.len() + 2 + place, 1.0);
        }
        self.cells.add(py, self.bounds.iter().take_while(|&&bound| bound < value).count(), 1.0);
        self.cells.add(py, self.bounds.len() + 1, value);
        Ok(())
    }
}

fn unfit() -> PyErr {
    PyValueError::new_err("The histogram has no cell for this.")
}
