"""This package holds the servers other than MongoDB that Lodestore's reads are compared with.

Each runs as a command, and nothing imports it. They may import any package of `loadtests`, and
`constant` may also import `app`.
"""
