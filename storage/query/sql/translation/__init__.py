"""Translating a statement's text into a plan.

`syntax` parses it. `names` finds what each name means, `expressions` and `calls` translate expressions,
`queries` translates a `SELECT`, and `joins` orders its tables. `statements` is the way in.
"""
