//! A meter counts work, so that a long kernel gives its caller regular chances to pause or stop it.

use crate::error::Result;

/// This many units of work take about a twentieth of a millisecond.
const UNITS_BETWEEN_CHECKS: usize = 50_000;

pub struct Meter<'a> {
    check: &'a dyn Fn() -> Result<()>,
    units: usize,
}

impl<'a> Meter<'a> {
    pub fn new(check: &'a dyn Fn() -> Result<()>) -> Self {
        Self { check, units: 0 }
    }

    /// Returns a meter that never stops the work.
    pub fn free() -> Self {
        Self::new(&|| Ok(()))
    }

    /// Counts work that has been done. A unit is about a nanosecond.
    #[inline]
    pub fn spend(&mut self, units: usize) -> Result<()> {
        self.units += units;
        if self.units < UNITS_BETWEEN_CHECKS {
            return Ok(());
        }
        self.units = 0;
        (self.check)()
    }
}
