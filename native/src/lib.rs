//! This crate holds Lodestore's *kernels*: the loops that run once for each record.
//!
//! Python compiles a plan, such as a row's format or a filter, and a kernel runs it over many
//! records in one call. Kernels trust none of the bytes that they are given: bad bytes are an
//! [`error::Error`], never a panic.
//!
//! Only the `python` module knows about Python. The rest is plain Rust with tests of its own.

pub mod checksum;
pub mod date;
pub mod document;
pub mod error;
pub mod filter;
pub mod json;
pub mod layers;
pub mod lz4;
pub mod meter;
pub mod network;
pub mod records;
pub mod route;
pub mod rows;
pub mod scan;
pub mod shape;
pub mod spool;
pub mod store;
pub mod trail;
pub mod tree;
pub mod varint;
pub mod version;
pub mod words;

#[cfg(feature = "python")]
mod python;
#[cfg(test)]
mod testing;
