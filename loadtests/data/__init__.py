"""The generated records that benchmarks load. Of `loadtests`, it may import only `peer`."""
