//! This module reads a Decimal128, in IEEE 754's binary encoding.

use std::cmp::Ordering;
use std::fmt;

pub const DIGITS: usize = 34;
const BIAS: i32 = 6176;

#[derive(Clone, Copy, Debug)]
pub struct Decimal(pub u128);

/// A finite number is `coefficient` times ten to the power of `exponent`.
#[derive(Clone, Copy)]
pub struct Finite {
    pub is_negative: bool,
    pub coefficient: u128,
    pub exponent: i32,
}

impl Decimal {
    /// Returns the number, or else the double that stands for it: NaN or an infinity.
    pub fn finite(self) -> Result<Finite, f64> {
        let is_negative = self.0 >> 127 == 1;
        let (exponent, coefficient) = match self.0 >> 122 & 0x1F {
            0x1F => return Err(f64::NAN),
            0x1E => return Err(if is_negative { f64::NEG_INFINITY } else { f64::INFINITY }),
            0x18.. => (self.0 >> 111, 0),
            _ => (self.0 >> 113, self.0 & ((1 << 113) - 1)),
        };
        let coefficient = if coefficient < 10u128.pow(DIGITS as u32) { coefficient } else { 0 };
        Ok(Finite { is_negative, coefficient, exponent: (exponent & 0x3FFF) as i32 - BIAS })
    }

    pub(super) fn truncated(self) -> Option<(i64, bool)> {
        let Finite { is_negative, coefficient, exponent } = self.finite().ok()?;
        let (size, is_whole) = match (10u128.checked_pow(exponent.unsigned_abs()), exponent < 0) {
            _ if coefficient == 0 => (0, true),
            (Some(scale), true) => (coefficient / scale, coefficient.is_multiple_of(scale)),
            (None, true) => (0, false),
            (scale, false) => (coefficient.checked_mul(scale?)?, true),
        };
        let size = i128::try_from(size).ok()?;
        Some((if is_negative { -size } else { size }.try_into().ok()?, is_whole))
    }
}

impl Finite {
    /// Returns the power of ten of the first digit, and the coefficient padded to 34 digits.
    pub fn normal_form(self) -> (i32, u128) {
        let places = self.coefficient.checked_ilog10().unwrap_or(0);
        (self.exponent + places as i32, self.coefficient * 10u128.pow(DIGITS as u32 - 1 - places))
    }

    /// Returns the greatest double that is not above the number, and whether it is equal.
    pub fn floor(self) -> (f64, bool) {
        let size: f64 = format!("{}e{}", self.coefficient, self.exponent).parse().unwrap_or(0.0);
        let order = match size {
            0.0 => 0.cmp(&self.coefficient),
            f64::INFINITY => Ordering::Greater,
            // A double has at most 767 digits, but the first few nearly always decide.
            _ => self.compare(size, 2 * DIGITS).then_with(|| self.compare(size, 770)),
        };
        let (nearest, order) =
            if self.is_negative { (-size, order.reverse()) } else { (size, order) };
        (if order.is_gt() { nearest.next_down() } else { nearest }, order.is_eq())
    }

    /// Compares a positive double, rounded to some places, with the size of this number.
    fn compare(self, size: f64, places: usize) -> Ordering {
        let (text, (power, digits)) = (format!("{size:.places$e}"), self.normal_form());
        let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
        let digits = format!("{digits:0<width$}", width = places + 1);
        (exponent.parse().unwrap_or(0), mantissa.replace('.', "")).cmp(&(power, digits))
    }
}

/// This is the scientific string of the General Decimal Arithmetic specification.
impl fmt::Display for Decimal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let number = match self.finite() {
            Ok(number) => number,
            Err(other) => return out.write_str(super::print::name_of_special(other)),
        };
        let (digits, (power, _)) = (number.coefficient.to_string(), number.normal_form());
        out.write_str(if number.is_negative { "-" } else { "" })?;
        if number.exponent > 0 || power < -6 {
            let (first, rest) = digits.split_at(1);
            write!(out, "{first}{}{rest}E{power:+}", if rest.is_empty() { "" } else { "." })
        } else {
            let places = number.exponent.unsigned_abs() as usize;
            let padded = format!("{digits:0>width$}", width = places + 1);
            let (whole, fraction) = padded.split_at(padded.len() - places);
            write!(out, "{whole}{}{fraction}", if places == 0 { "" } else { "." })
        }
    }
}
