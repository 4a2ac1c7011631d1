//! These validators make the checks that pydantic-core has no schema for. It calls them in place of
//! Python functions.
//!
//! Each refuses a value with a `ValueError`, which pydantic reports with the field's path.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};

use crate::{date, json, version};

fn refuse<T>(message: impl Into<String>) -> PyResult<T> {
    Err(PyValueError::new_err(message.into()))
}

fn is_integer(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyInt>() && !value.is_instance_of::<PyBool>()
}

#[pyfunction]
pub fn json_hazards(text: &[u8], max_depth: usize) -> Option<(bool, bool, bool)> {
    let found = json::hazards(text, max_depth);
    let hazards = (found.is_deep, found.long_number, found.dollar);
    (hazards != (false, false, false)).then_some(hazards)
}

#[pyfunction]
pub fn exact_float(value: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    if is_integer(&value)
        && !value.extract::<f64>().and_then(|float| value.eq(float)).unwrap_or(false)
    {
        return refuse("A float64 cannot hold this integer exactly");
    }
    Ok(value)
}

#[pyfunction]
pub fn upper(value: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    let py = value.py();
    let Ok(text) = value.extract::<&str>() else { return Ok(value) };
    if text.is_ascii() {
        return Ok(PyString::new(py, &text.to_ascii_uppercase()).into_any());
    }
    // Python does the upper-casing, because stored ids depend on the result and Rust may follow a
    // later version of Unicode.
    let mut capitals = String::with_capacity(text.len());
    for letter in text.chars() {
        let capital = letter.into_pyobject(py)?.call_method0(intern!(py, "upper"))?;
        capitals.push(capital.extract().unwrap_or(letter)); // ß is kept, or it would equal SS.
    }
    Ok(PyString::new(py, &capitals).into_any())
}

#[pyfunction]
pub fn within_bytes(room: usize, text: Bound<'_, PyString>) -> PyResult<Bound<'_, PyString>> {
    match text.to_str()?.len() {
        size if size > room => {
            refuse(format!("Expected at most {room} bytes of UTF-8, not {size}"))
        }
        _ => Ok(text),
    }
}

#[pyfunction]
#[pyo3(signature = (text, exact = false))]
pub fn parse_date(text: &str, exact: bool) -> PyResult<i64> {
    date::parse(text, exact).or_else(refuse)
}

#[pyfunction]
pub fn date_text(milliseconds: i64) -> Option<String> {
    date::text(milliseconds)
}

#[pyfunction]
pub fn read_date(date_class: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<i64> {
    if let Ok(text) = value.cast::<PyString>() {
        return parse_date(text.to_str()?, true);
    }
    if value.is_instance(date_class)? {
        return value.call_method0(intern!(value.py(), "__int__"))?.extract();
    }
    refuse(r#"Expected RFC 3339 text or {"$date": …}"#)
}

#[pyfunction]
pub fn read_point(value: &Bound<'_, PyAny>) -> PyResult<(f64, f64)> {
    let Some([lat, lon]) = coordinates(value) else {
        return refuse(r#"Expected {"lat", "lon"} or a GeoJSON Point with two coordinates"#);
    };
    if value.len()? != 2 {
        return refuse("A point has no other members");
    }
    let degrees = |name, part: Bound<'_, PyAny>, most: f64| {
        let is_number = part.is_instance_of::<PyFloat>() || is_integer(&part);
        match part.extract::<f64>() {
            Ok(degrees) if is_number && degrees.abs() <= most => Ok(degrees),
            _ => refuse(format!("{name} should be a number from -{most} to {most}")),
        }
    };
    Ok((degrees("lat", lat, 90.0)?, degrees("lon", lon, 180.0)?))
}

/// Returns the unchecked latitude and longitude of `{"lat", "lon"}` or of a GeoJSON Point.
fn coordinates<'py>(value: &Bound<'py, PyAny>) -> Option<[Bound<'py, PyAny>; 2]> {
    let (py, point) = (value.py(), value.cast::<PyDict>().ok()?);
    let member = |name| point.get_item(name).ok().flatten();
    if let (Some(lat), Some(lon)) = (member(intern!(py, "lat")), member(intern!(py, "lon"))) {
        return Some([lat, lon]);
    }
    let pair = member(intern!(py, "coordinates"))?.cast_into::<PyList>().ok()?;
    let is_point = pair.len() == 2 && member(intern!(py, "type"))?.eq("Point").ok()?;
    Some([pair.get_item(1).ok()?, pair.get_item(0).ok()?]).filter(|_| is_point)
}

#[pyfunction]
pub fn read_version(value: &Bound<'_, PyAny>) -> PyResult<(u16, u16, u16)> {
    let parts = match value.cast::<PyString>() {
        Ok(text) => version::parse(text.to_str()?),
        Err(_) => value.cast::<PyDict>().ok().filter(|form| form.len() == 3).and_then(|form| {
            let part = |name| form.get_item(name).ok()?.filter(is_integer)?.extract().ok();
            let [major, minor, patch] = version::PARTS.map(part);
            Some([major?, minor?, patch?])
        }),
    };
    let expected =
        r#"Expected a version such as "1.2.3" or {"major", "minor", "patch"}, each 0 to 65535"#;
    parts.map_or_else(|| refuse(expected), |parts| Ok(parts.into()))
}
