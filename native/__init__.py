"""The Rust kernels. `kernels.pyi` is their whole interface, and `src/lib.rs` is the map of the crate.

This is the lowest layer: it imports nothing of Lodestore's.
"""
