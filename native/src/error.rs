//! This module defines the ways in which a kernel can fail.

use crate::store::Table;

/// Says where corrupt bytes were found.
#[derive(Debug, PartialEq, Eq)]
pub enum Damage {
    /// The record with this key is corrupt.
    Record(Vec<u8>),
    /// The row or the document with this number is corrupt.
    Row(u64),
    Symbol(u32),
    /// A block or the manifest of the collection's tree with this number is corrupt or missing.
    Tree(Table, u8),
    /// Bytes that the caller supplied are corrupt, and the kernel does not know their source.
    Bytes,
}

/// Says why sound data cannot be used as was asked.
#[derive(Debug)]
pub enum Refusal {
    TooDeep,
    /// A regular expression needs too much memory or too many steps.
    PatternLimit,
    /// A record would add more to the indexes than the write has room for.
    TooMuch,
    /// Two paths of a sort or an index cross different arrays.
    ParallelArrays,
    /// This part of a path is both a position in an array and a name inside it.
    AmbiguousPart(Vec<u8>),
    /// A unique index already has a value, from the record with this key.
    Duplicate {
        holder: Vec<u8>,
    },
}

/// The document that was refused, and the number of the index that refused it.
pub type Subject = (Option<u8>, Vec<u8>);

#[derive(Debug)]
pub enum Error {
    Damaged(Damage),
    Refused(Box<(Refusal, Option<Subject>)>),
    /// The caller's own code, such as the store or a callback, failed. Its error is handed back.
    Caller(Box<dyn std::error::Error + Send + Sync>),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Says which body a refusal is about.
    pub fn about(mut self, index: Option<u8>, body: &[u8]) -> Self {
        if let Self::Refused(refused) = &mut self {
            refused.1 = Some((index, body.to_vec()));
        }
        self
    }

    pub fn unless_refused<T>(self, instead: T) -> Result<T> {
        if let Self::Refused(_) = self { Ok(instead) } else { Err(self) }
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new((refusal, None)))
    }
}
