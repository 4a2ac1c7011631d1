//! These classes read and write collections, through a transaction of py-lmdb.

pub mod flattened;
pub mod format;
pub mod layers;
pub mod lmdb;
pub mod mending;
pub mod reader;
pub mod records;
pub mod scans;
