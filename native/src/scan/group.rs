//! This module computes the count, the sum or an extreme of one column for each group of rows.

use super::word::{BATCH, Encoding};
use super::{Column, number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Sum,
    Least,
    Greatest,
}

/// Holds one group's result for one column.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Total {
    /// This counts the rows in which the column is present.
    pub count: u64,
    pub integer: i128,
    /// This is true if any integer that was summed needs more than 32 bits.
    pub is_long: bool,
    float: f64,
    /// This is the rounding error that `float` has accumulated so far.
    error: f64,
}

impl Total {
    pub fn float(&self) -> f64 {
        if self.error == 0.0 { self.float } else { self.float + self.error }
    }

    /// Adds a float by Knuth's two-sum, which makes the sum as exact as one of twice the precision.
    fn add_float(&mut self, value: f64) {
        let sum = self.float + value;
        let taken = sum - self.float;
        self.error += (self.float - (sum - taken)) + (value - taken);
        self.float = sum;
    }

    fn add_integer(&mut self, value: i64) {
        self.integer += i128::from(value);
        self.is_long |= i32::try_from(value).is_err();
    }
}

pub struct Accumulator {
    pub column: Column,
    operation: Operation,
    /// Each group has one total, indexed by the group's number.
    pub totals: Vec<Total>,
}

impl Accumulator {
    pub fn new(column: Column, operation: Operation) -> Self {
        Self { column, operation, totals: vec![] }
    }

    pub fn is_float(&self) -> bool {
        self.column.word.encoding() == Encoding::Float
    }

    /// Adds the chosen rows of a batch. Each is given as its index in `rows` and its group's
    /// number.
    pub(super) fn add(&mut self, rows: &[u8], size: usize, chosen: &[(usize, u32)], groups: usize) {
        let (column, operation, is_float) = (self.column, self.operation, self.is_float());
        let mut values = [0; BATCH];
        column.word.values(rows, size, &mut values[..rows.len() / size]);
        self.totals.resize(groups, Total::default());
        for &(at, group) in chosen.iter().filter(|(at, _)| column.is_in(&rows[at * size..])) {
            let (total, bits) = (&mut self.totals[group as usize], values[at]);
            let (float, integer) = (number(bits, true), bits as i64);
            total.count += 1;
            match (operation, is_float) {
                (Operation::Sum, true) => total.add_float(float),
                (Operation::Sum, false) => total.add_integer(integer),
                _ => {
                    let order = match is_float {
                        true => float.partial_cmp(&total.float),
                        false => i128::from(integer).partial_cmp(&total.integer),
                    };
                    let beats = |order: std::cmp::Ordering| match operation {
                        Operation::Least => order.is_lt(),
                        _ => order.is_gt(),
                    };
                    if total.count == 1 || order.is_some_and(beats) {
                        (total.float, total.integer) = (float, integer.into());
                    }
                }
            }
        }
    }
}
