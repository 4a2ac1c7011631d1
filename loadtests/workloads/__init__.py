"""The benchmarks. `catalogue` lists them, and `trials/` runs them. It may import `clients`."""
