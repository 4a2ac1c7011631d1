"""The query planner, which chooses how to answer a query.

`plans` defines the plans, `narrowing` turns a filter into the key ranges of one field, `candidates`
builds the plan for one index, and `planner` picks the cheapest. `cache` remembers its choices. `near` and
`text` prepare a filter that has `$near` or `$text`. This folder may import `engine` and `query`, and
nothing else from `read`.
"""
