//! This module makes a system call that Python lacks.

use pyo3::prelude::*;

/// This is only a hint, so its errors are left for the sync that follows to report.
#[pyfunction]
#[allow(unsafe_code, unused_variables)]
pub fn start_writing(descriptor: i32, offset: i64, length: i64) {
    #[cfg(target_os = "linux")]
    // SAFETY: The call takes only numbers, and changes neither the file nor any memory.
    unsafe {
        libc::sync_file_range(descriptor, offset, length, libc::SYNC_FILE_RANGE_WRITE);
    }
}
