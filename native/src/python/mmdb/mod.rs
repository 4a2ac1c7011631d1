//! These modules read and write MaxMind DB files.

pub mod reader;
pub mod writer;
