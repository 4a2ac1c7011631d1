"""Replication. NATS JetStream is the log and the only consensus; each node keeps a whole copy.

| Module | Holds |
|---|---|
| `node` | The writer's part in a cluster: barriers, and seeing each request through |
| `proposer` | Executing requests, and appending their effects |
| `replica` | Applying the log to this copy |
| `log`, `records` | The stream, and what it holds |
| `connection` | The connection to NATS |
| `members`, `monitor` | Who else is there; the chores of watching and trimming |
| `joining`, `snapshots`, `preflight` | Joining; fetching a copy; what is refused |
| `view` | What the processes that serve clients know of all this |
| `natsconf`, `retiring` | The `lodestore cluster` commands |

Safety rests on two things. A record is appended only if the last one is the one that its effects
were computed on. A read waits for all that precedes a barrier which was appended after it arrived.
Members' opinions of each other decide only who does the work, and when to trim.
"""
