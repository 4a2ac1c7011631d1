//! The ways in which a kernel can fail.

/// The place where stored bytes were found to be wrong.
#[derive(Debug, PartialEq, Eq)]
pub enum Damage {
    /// The record that has this key.
    Record(Vec<u8>),
    /// A row that no key leads to.
    Row(u64),
    Symbol(u32),
    /// Bytes that the caller supplied, whose place the kernel does not know.
    Bytes,
}

#[derive(Debug)]
pub enum Error {
    Damaged(Damage),
    /// An error from the caller's own code, such as the store or a callback, to be handed back.
    Caller(Box<dyn std::error::Error + Send + Sync>),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}
