"""Tests that the Rust kernels survive random and damaged input."""
