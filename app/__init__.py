"""The server: everything that has a socket, a process or a clock.

Each folder may import those below it in this list, and `storage`, `schemas` and `native`.

| Folder | Holds |
|---|---|
| `cli` | The `lodestore` command |
| `server` | The processes, and the supervisor that runs them |
| `http`, `mongo` | The two front ends, which translate requests and never import each other |
| `importing` | Storing the rows of a file |
| `service` | The operations that the front ends share |
| `cluster` | Replication |
| `admin` | Locking, backing up, restoring and repairing a data folder |
| `formats` | Reading and writing users' files |

The loose modules (settings, access, metrics, logs) may be imported by any folder.
"""
