"""The requests and calls that benchmarks send, and what sends them. It may import `harness`."""
