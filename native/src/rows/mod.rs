//! A typed collection stores each record as a *row*, which is a C struct of fixed size.

mod document;
mod format;
mod print;
mod symbols;
mod table;

pub use document::as_document;
pub use format::{Field, Format, Items, Kind, REVISION_BYTES, Value};
pub use print::print;
pub use symbols::{Symbols, Text};
pub use table::{Collection, Pending, RowWriter, Rows};
