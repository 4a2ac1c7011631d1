//! Regular expressions, through PCRE2, which MongoDB uses too.
//!
//! PCRE2's own limit on work starts afresh at each place in the subject, so it does not bound a
//! search. Instead a pattern is compiled with a *callout* before each of its items, in which the search
//! is charged to a [`Meter`]. So a search can be paused or stopped like any other kernel.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};
use std::time::Instant;

use pcre2_sys::*;

use crate::error::{Error, Refusal, Result};
use crate::meter::Meter;

const HEAP_KIB: u32 = 64 << 10;
const ITEM_UNITS: usize = 30;
/// One item can pass over the whole subject. Past this length, the time of each is measured.
const SHORT_BYTES: usize = 1024;
/// This leaves room for the callouts of any pattern that MongoDB can compile.
const MAX_COMPILED_BYTES: usize = 1 << 20;
const TOO_LARGE: c_int = 120;

/// The first byte of a match, and the one after its last.
type Span = (usize, usize);
type Callout = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn pcre2_set_callout_8(
        context: *mut pcre2_match_context_8,
        callout: Callout,
        data: *mut c_void,
    ) -> c_int;
}

pub struct Pattern {
    code: NonNull<pcre2_code_8>,
    source: String,
    options: String,
}

// SAFETY: PCRE2 never changes a compiled pattern, and documents that threads may share one.
unsafe impl Send for Pattern {}
unsafe impl Sync for Pattern {}

struct Search<'s, 'm> {
    meter: &'s mut Meter<'m>,
    length: usize,
    clock: Option<Instant>,
    failure: Option<Error>,
}

impl Pattern {
    /// Compiles a pattern, or returns PCRE2's reason for refusing it.
    pub fn new(source: &str, options: &str) -> std::result::Result<Self, String> {
        let letters = [
            ('i', PCRE2_CASELESS),
            ('m', PCRE2_MULTILINE),
            ('s', PCRE2_DOTALL),
            ('x', PCRE2_EXTENDED),
        ];
        let chosen = letters.into_iter().filter(|&(letter, _)| options.contains(letter));
        let flags = chosen.fold(PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C, |all, (_, flag)| all | flag);
        let code = compile(source, flags | PCRE2_AUTO_CALLOUT).map_err(describe)?;
        let pattern = Self { code, source: source.into(), options: options.into() };
        if pattern.bytes() > MAX_COMPILED_BYTES { Err(describe(TOO_LARGE)) } else { Ok(pattern) }
    }

    fn bytes(&self) -> usize {
        let mut size = 0usize;
        // SAFETY: the code is valid, and PCRE2 documents that this answer is a `size_t`.
        unsafe {
            pcre2_pattern_info_8(self.code.as_ptr(), PCRE2_INFO_SIZE, (&raw mut size).cast())
        };
        size
    }

    /// Returns whether a stored regular expression is this one.
    pub(super) fn is(&self, source: &[u8], options: &[u8]) -> bool {
        self.source.as_bytes() == source && self.options.as_bytes() == options
    }

    /// Returns whether the pattern matches anywhere in a text.
    pub fn finds(&self, text: &[u8], meter: &mut Meter) -> Result<bool> {
        self.run(text, 0, 0, &mut [], meter)
    }

    /// Finds the first match from a byte on. Returns its span and then each group's, or none at all.
    pub fn spans(&self, text: &str, start: usize, meter: &mut Meter) -> Result<Vec<Option<Span>>> {
        let mut groups = 0u32;
        // SAFETY: the code is valid, and PCRE2 documents that this answer is a `uint32_t`.
        unsafe {
            let answer = (&raw mut groups).cast();
            pcre2_pattern_info_8(self.code.as_ptr(), PCRE2_INFO_CAPTURECOUNT, answer)
        };
        let mut spans = vec![None; groups as usize + 1];
        // PCRE2 need not check a `str`, which it would do again for each match.
        let is_found = text.is_char_boundary(start)
            && self.run(text.as_bytes(), start, PCRE2_NO_UTF_CHECK, &mut spans, meter)?;
        Ok(if is_found { spans } else { Vec::new() })
    }

    fn run(
        &self,
        text: &[u8],
        start: usize,
        flags: u32,
        spans: &mut [Option<Span>],
        meter: &mut Meter,
    ) -> Result<bool> {
        meter.spend(4 * ITEM_UNITS + text.len())?;
        let clock = (text.len() > SHORT_BYTES).then(Instant::now);
        let mut search = Search { meter, length: text.len(), clock, failure: None };
        // SAFETY: the two objects are used only if they were allocated, and are freed once. `search`
        // outlives the match, and nothing else uses it meanwhile. PCRE2 sets as many pairs of offsets as
        // it returns.
        let outcome = unsafe {
            let data = pcre2_match_data_create_8(spans.len().max(1) as u32, ptr::null_mut());
            let context = pcre2_match_context_create_8(ptr::null_mut());
            let mut outcome = PCRE2_ERROR_NOMEMORY;
            if !data.is_null() && !context.is_null() {
                pcre2_set_heap_limit_8(context, HEAP_KIB);
                pcre2_set_match_limit_8(context, u32::MAX);
                pcre2_set_callout_8(context, charge, (&raw mut search).cast());
                outcome = pcre2_match_8(
                    self.code.as_ptr(),
                    text.as_ptr(),
                    text.len(),
                    start,
                    flags,
                    data,
                    context,
                );
                let offsets = pcre2_get_ovector_pointer_8(data);
                for (n, span) in spans.iter_mut().enumerate().take(outcome.max(0) as usize) {
                    let (from, to) = (*offsets.add(2 * n), *offsets.add(2 * n + 1));
                    *span = (from != usize::MAX).then_some((from, to));
                }
            }
            pcre2_match_context_free_8(context);
            pcre2_match_data_free_8(data);
            outcome
        };
        match (search.failure, outcome) {
            (Some(failure), _) => Err(failure),
            (_, 0..) => Ok(true),
            (_, PCRE2_ERROR_NOMATCH) => Ok(false),
            _ => Err(Refusal::PatternLimit.into()),
        }
    }
}

impl Drop for Pattern {
    fn drop(&mut self) {
        // SAFETY: the code came from `compile`, and has no other owner.
        unsafe { pcre2_code_free_8(self.code.as_ptr()) }
    }
}

unsafe extern "C" fn charge(_: *mut c_void, search: *mut c_void) -> c_int {
    // SAFETY: `run` gave PCRE2 this pointer, and is waiting for the match to end.
    let search = unsafe { &mut *search.cast::<Search>() };
    let units = match &mut search.clock {
        Some(clock) => std::mem::replace(clock, Instant::now()).elapsed().as_nanos() as usize,
        None => ITEM_UNITS + search.length / 8,
    };
    search.failure = search.meter.spend(units).err();
    if search.failure.is_some() { PCRE2_ERROR_CALLOUT } else { 0 }
}

fn compile(source: &str, flags: u32) -> std::result::Result<NonNull<pcre2_code_8>, c_int> {
    let (mut error, mut offset) = (0, 0);
    // SAFETY: the pointers are valid for the call, and PCRE2 keeps none of them.
    let code = unsafe {
        pcre2_compile_8(
            source.as_ptr(),
            source.len(),
            flags,
            &mut error,
            &mut offset,
            ptr::null_mut(),
        )
    };
    NonNull::new(code).ok_or(error)
}

fn describe(error: c_int) -> String {
    let mut text = [0; 256];
    // SAFETY: PCRE2 writes no more than the length that it is given.
    let length = unsafe { pcre2_get_error_message_8(error, text.as_mut_ptr(), text.len()) };
    String::from_utf8_lossy(&text[..length.max(0) as usize]).into()
}
