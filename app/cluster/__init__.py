"""This folder replicates a group's data through a log, so that each of its nodes has a full copy.

The log is a NATS JetStream stream. A *record* is one entry of the log: the effects of a batch of
writes. A node's *position* is the sequence number of the last record that it has applied. A
*barrier* is an empty message that a node appends to find out where the log ends.

| Module | Holds |
|---|---|
| `node` | The writer's part in a cluster: it takes each request through to its answer |
| `proposer` | Executing requests, and appending their effects to the log |
| `replica`, `records` | Applying the log to this node's copy; the format of a record |
| `quorum`, `coalescer` | Appending barriers; sharing one barrier among many reads |
| `members`, `transport` | The group's nodes; the peer transport, which carries their messages |
| `directory`, `spare` | The nodes of all groups; a node that waits to replace one of them |
| `monitor`, `status` | Watching the cluster and trimming its log; the status that workers read |
| `joining`, `snapshots`, `preflight` | Joining a cluster; fetching a peer's copy; startup checks |
| `jetstream/` | Everything that is specific to NATS |

Safety rests on two rules. A record is appended only if the log's last record is still the one that
its effects were computed on. A read waits until the node has applied everything before a barrier
that was appended after the read arrived. What the members believe about each other decides only
which of them executes writes, and when the log is trimmed.

This folder may import `admin`, `formats` and the top-level modules of `app`.
"""
