//! The function `weigh` measures a value that an expression or a stage has built.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};

use super::metered;
use crate::document::MAX_DEPTH;
use crate::error::{Refusal, Result};
use crate::meter::Meter;

const VALUE_BYTES: usize = 16;
const VALUE_UNITS: usize = 20;

#[pyfunction]
pub fn weigh(
    value: &Bound<'_, PyAny>,
    limit: usize,
    levels: usize,
    check: &Bound<'_, PyAny>,
) -> PyResult<usize> {
    let mut scale = Scale { total: 0, limit };
    metered(check, |meter| scale.add(value, levels.min(2 * MAX_DEPTH), meter))?;
    Ok(scale.total)
}

struct Scale {
    total: usize,
    limit: usize,
}

impl Scale {
    fn add(&mut self, value: &Bound<'_, PyAny>, levels: usize, meter: &mut Meter) -> Result<()> {
        meter.spend(VALUE_UNITS)?;
        let deeper = || levels.checked_sub(1).ok_or(Refusal::TooDeep);
        if value.is_exact_instance_of::<PyInt>() || value.is_exact_instance_of::<PyFloat>() {
            return Ok(());
        }
        if value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>() {
            self.total += value.len()?;
        } else if let Ok(list) = value.cast::<PyList>() {
            let levels = deeper()?;
            self.total += VALUE_BYTES * list.len();
            for element in list {
                if self.total > self.limit {
                    break;
                }
                self.add(&element, levels, meter)?;
            }
        } else if let Ok(dict) = value.cast::<PyDict>() {
            let levels = deeper()?;
            for (name, member) in dict {
                self.total += VALUE_BYTES + name.len()?;
                if self.total > self.limit {
                    break;
                }
                self.add(&member, levels, meter)?;
            }
        }
        Ok(())
    }
}
