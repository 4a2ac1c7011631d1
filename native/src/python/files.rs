//! This module gives the operating system two hints that Python cannot. Their errors do not matter.
#![allow(unsafe_code)]

use std::ops::Range;

use pyo3::prelude::*;

/// This is a multiple of the usual sizes of a page.
const ALIGNMENT: usize = 16 << 10;
const SMALLEST_PAGE: usize = 4096;

#[pyfunction]
#[allow(unused_variables)]
pub fn start_writing(descriptor: i32, offset: i64, length: i64) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes only numbers, and changes neither the file nor any memory.
    unsafe {
        libc::sync_file_range(descriptor, offset, length, libc::SYNC_FILE_RANGE_WRITE);
    }
}

/// Returns whether any of the pages was missing from memory.
pub fn read_ahead(Range { start, end }: Range<usize>) -> bool {
    let start = start - start % ALIGNMENT;
    let mut pages = vec![1u8; (end - start).div_ceil(SMALLEST_PAGE)];
    // SAFETY: `pages` has a byte for each page, and the call is refused for addresses that are not mapped.
    unsafe { libc::mincore(start as *mut _, end - start, pages.as_mut_ptr().cast()) };
    let is_missing = pages.iter().any(|page| page & 1 == 0);
    if is_missing {
        // SAFETY: this advice changes no memory, and is refused for addresses that are not mapped.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_WILLNEED) };
    }
    is_missing
}
