//! Shapes on the sphere, for Python.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::metered;
use crate::shape::{Part, Place, Shape};

#[pyclass(name = "Shape", frozen, module = "native.kernels")]
pub struct PyShape(Shape);

#[pymethods]
impl PyShape {
    #[new]
    fn new(
        points: Vec<Place>,
        lines: Vec<Vec<Place>>,
        polygons: Vec<Vec<Vec<Place>>>,
        is_wound: bool,
        check: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let rings = polygons.iter().flatten();
        points
            .iter()
            .chain(lines.iter().chain(rings).flatten())
            .try_for_each(|it| valid(*it).map(drop))?;
        let parts = (points.into_iter().map(|place| Ok(Part::point(place))))
            .chain(lines.iter().map(|line| Part::line(line)))
            .chain(polygons.iter().map(|rings| Part::polygon(rings, is_wound)));
        let checked = parts.map(|part| check.call0().and(part.map_err(PyValueError::new_err)));
        Ok(Self(Shape(checked.collect::<PyResult<_>>()?)))
    }

    #[getter]
    fn has_area(&self) -> bool {
        self.0.has_area()
    }

    fn covers(&self, place: Place, dimension: u8) -> PyResult<bool> {
        Ok(self.0.covers(valid(place)?, dimension))
    }

    fn encloses(&self, other: &Self, check: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(metered(check, |meter| self.0.encloses(&other.0, meter))?)
    }

    fn meets(&self, other: &Self, check: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(metered(check, |meter| self.0.meets(&other.0, meter))?)
    }

    fn angle(&self, place: Place) -> PyResult<f64> {
        Ok(self.0.angle(valid(place)?))
    }

    fn bounds(&self) -> Vec<(f64, f64, f64, f64)> {
        self.0.bounds()
    }
}

fn valid(place: Place) -> PyResult<Place> {
    let is_valid = place.0.abs() <= 180. && place.1.abs() <= 90.;
    let reason = "a place is a longitude within ±180, then a latitude within ±90";
    if is_valid { Ok(place) } else { Err(PyValueError::new_err(reason)) }
}
