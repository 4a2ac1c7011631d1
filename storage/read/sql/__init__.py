"""Running a SQL plan as a pipeline.

`stages` makes a `Stage` of each step of a plan, with `joins` and `windows`. `statistics` answers the
translator's questions about the data. `statements` prepares and runs a statement, and `explanation` says
how. This folder may import `pipeline` and `selection` from `read`, and `engine`, `query` and `codec`.
"""
