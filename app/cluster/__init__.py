"""Replication. A NATS JetStream stream is the log, and each node keeps a whole copy of the data.

| Module | Holds |
|---|---|
| `node` | The writer's part in a cluster: it sees each request through to its answer |
| `proposer` | Executing requests, and appending their effects to the log |
| `replica`, `records` | Applying the log to this node's copy; what the log holds |
| `quorum`, `coalescer` | Barriers, and sharing one among many reads |
| `members`, `transport`, `older` | The other nodes, and the messages between them |
| `monitor`, `status` | Watching the cluster and trimming its log; what the workers know of it |
| `joining`, `snapshots`, `preflight` | Joining a cluster; fetching a peer's copy; checks at the start |
| `jetstream/` | All that speaks to NATS |

Safety rests on two rules. A record is appended only if the log still ends with the record that its
effects were computed on. A read waits for everything before a barrier that was appended after the
read arrived. What members believe about each other decides only who does the work, and when to trim.

This folder may import `admin` and the loose modules of `app`.
"""
