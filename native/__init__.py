"""This package holds the Rust kernels: the inner loops that Python calls.

`kernels.pyi` is their whole interface, and `src/lib.rs` introduces the crate. This is the lowest
layer, so it imports no other part of Lodestore.
"""
