"""A cluster of several groups. `make compat SHARDED=1` also runs the comparisons on one."""
