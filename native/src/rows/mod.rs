//! The records of typed collections: fixed C structs, called rows.

mod format;
mod print;
mod symbols;
mod table;

pub use format::{Field, Format, Kind, REVISION_BYTES, Value};
pub use print::print;
pub use symbols::Symbols;
pub use table::{Collection, Pending, Record, Rows, Totals};
