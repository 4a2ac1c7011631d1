"""SQL: from text to a plan, and what the expressions of a plan mean.

`translation` makes a `plan` from a statement's text, and only it imports sqlglot. `evaluation` compiles a
plan's expressions, with `scalars`, `aggregates` and `values`. `filters` turns its conditions into filters
for the planner. `storage/read/sql/` runs the plan as a pipeline.
"""
