"""A worker's part in a cluster of several groups. `storage/shards/` has the engine's part.

| Module | Holds |
|---|---|
| `member` | `Groups`, which is all that the rest of the service uses |
| `peers`, `parcels`, `batches` | Links to other groups' nodes; what travels on them; joining that |
| `host`, `guest` | What this worker does in its own group; doing that for another node |
| `branches` | A coordinator's branches |
| `router`, `coordinator` | Sending a write to its group; running one that needs several |
| `steward`, `mover` | A group's background work; moving its slots to another |

This folder may import the modules of `service` that `core` imports, and not `core`.
"""
