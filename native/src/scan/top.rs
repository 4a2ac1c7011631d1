//! This module finds the rows that could be among the first of a sort, without decoding any row.
//!
//! Each row gets a *rank*: a number that never falls as the row's position in the sort rises. Once
//! enough rows have been seen, the worst rank among the best of them is the *ceiling*. A row that
//! ranks above the ceiling is ruled out, so a sort with a limit decodes little more than it
//! returns.

use super::word::{Encoding, Word};
use super::{Column, number};

pub enum Rank {
    /// The rank is a column's value times a direction of 1 or -1. An absent value counts as lowest.
    Value { column: Column, direction: f64 },
    /// The rank is the distance of a point from a centre, on a sphere of the given radius.
    Distance { lat: Word, lon: Word, centre: (f64, f64), radius: f64 },
}

impl Rank {
    pub fn extent(&self) -> usize {
        match self {
            Self::Value { column, .. } => column.extent(),
            Self::Distance { lat, lon, .. } => lat.end().max(lon.end()),
        }
    }

    pub fn of(&self, row: &[u8]) -> f64 {
        match *self {
            Self::Value { column, direction } if !column.is_in(row) => -f64::INFINITY * direction,
            Self::Value { column, direction } => read(column.word, row) * direction,
            Self::Distance { lat, lon, centre, radius } => {
                let (lat, from_lat) = (read(lat, row).to_radians(), centre.0.to_radians());
                let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
                let across = haversine((read(lon, row) - centre.1).to_radians());
                let sum = haversine(lat - from_lat) + lat.cos() * from_lat.cos() * across;
                2.0 * radius * sum.min(1.0).sqrt().asin()
            }
        }
    }
}

fn read(word: Word, row: &[u8]) -> f64 {
    let mut bits = [0];
    word.values(row, row.len(), &mut bits);
    number(bits[0], word.encoding() == Encoding::Float)
}

/// Keeps the best ranks seen so far, and rules out rows that cannot be among the first `wanted`.
pub struct Top {
    pub rank: Rank,
    /// The floor is the rank at which the previous page ended.
    floor: Option<f64>,
    wanted: usize,
    /// A rank may differ by this much from the one that the caller computes for the same row.
    slack: f64,
    best: Vec<f64>,
    ceiling: f64,
}

impl Top {
    pub fn new(rank: Rank, floor: Option<f64>, wanted: usize, slack: f64) -> Self {
        Self { rank, floor, wanted: wanted.max(1), slack, best: vec![], ceiling: f64::INFINITY }
    }

    /// Records a rank, and says whether its row may still be among the first `wanted`.
    pub fn offer(&mut self, rank: f64) -> bool {
        // A row that ties with the floor may be on the previous page, so it does not count as
        // wanted.
        if rank < self.ceiling && self.floor.is_none_or(|floor| rank > floor + self.slack) {
            self.best.push(rank);
        }
        self.admits(rank)
    }

    /// Lowers the ceiling to the worst of the best `wanted` ranks that have been offered so far.
    pub fn tighten(&mut self) {
        if self.best.len() >= self.wanted {
            self.ceiling = *self.best.select_nth_unstable_by(self.wanted - 1, f64::total_cmp).1;
            self.best.truncate(self.wanted);
        }
    }

    pub fn admits(&self, rank: f64) -> bool {
        rank <= self.ceiling + self.slack
            && self.floor.is_none_or(|floor| rank >= floor - self.slack)
    }
}
