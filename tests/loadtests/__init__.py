"""Tests of the benchmarks in `loadtests`: a file for each folder, and one for the commands."""
