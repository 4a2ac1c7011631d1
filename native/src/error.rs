//! This module defines the ways in which a kernel can fail.

/// Says where corrupt bytes were found.
#[derive(Debug, PartialEq, Eq)]
pub enum Damage {
    /// The record with this key is corrupt.
    Record(Vec<u8>),
    /// The row with this number is corrupt, and no key points to it.
    Row(u64),
    Symbol(u32),
    /// Bytes that the caller supplied are corrupt, and the kernel does not know their source.
    Bytes,
}

#[derive(Debug)]
pub enum Error {
    Damaged(Damage),
    /// The caller's own code, such as the store or a callback, failed. Its error is handed back.
    Caller(Box<dyn std::error::Error + Send + Sync>),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}
