//! This module compresses and expands LZ4 blocks.

use lzzzz::lz4;

/// No LZ4 block expands to more than this many times its length.
const MAX_RATIO: usize = 255;

pub fn compress(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut out = vec![];
    lz4::compress_to_vec(bytes, &mut out, lz4::ACC_LEVEL_DEFAULT).ok()?;
    Some(out)
}

/// Returns the first `length` bytes of what a block holds, or `None` if it has fewer.
pub fn expand(block: &[u8], length: usize) -> Option<Vec<u8>> {
    let mut out = vec![0; (length <= MAX_RATIO * block.len()).then_some(length)?];
    (lz4::decompress_partial(block, &mut out, length).ok()? == length).then_some(out)
}
