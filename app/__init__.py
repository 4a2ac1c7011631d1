"""This package is the server: everything that uses a socket, a process or a clock.

Each folder may import the folders below it in this list, and `storage`, `schemas` and `native`. Two
folders on the same row never import each other.

| Folder | Holds |
|---|---|
| `cli` | The `lodestore` command |
| `server` | The processes, and the supervisor that runs them |
| `http`, `mongo` | The two front ends, which translate requests into calls of `service` |
| `importing`, `exporting` | Storing the rows of a file in a collection; writing collections as a file |
| `service` | The operations that the front ends share |
| `cluster` | Replication |
| `admin`, `formats` | Looking after a data folder; reading and writing users' files |

Any folder may import the top-level modules: `access`, `board`, `logs`, `metrics`, `scratch` and
`settings`. `commit_loop` holds the steps of a write that `server` and `cluster` share.
"""
