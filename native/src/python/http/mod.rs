//! These classes read HTTP requests, and format and count their answers.

pub mod answers;
pub mod metrics;
pub mod requests;
