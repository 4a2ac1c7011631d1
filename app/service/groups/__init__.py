"""A worker's part in a cluster of several groups. `storage/shards/` has the engine's part.

| Module | Holds |
|---|---|
| `member` | `Groups`, which is all that the rest of the service uses |
| `peers`, `parcels` | Links to the nodes of other groups; how what travels on them is encoded |
| `host`, `guest` | What this worker does in its own group; doing that for another node |
| `branches` | A coordinator's branches |
| `router`, `coordinator` | Sending a write to its group; running one that needs several |
| `steward`, `mover` | A group's background work; moving its slots to another |

This folder may import the modules of `service` that `core` imports, and not `core`.
"""
