"""MongoDB's wire protocol. It only translates: every query and write is the engine's.

| Module | Holds |
|---|---|
| `server`, `connection`, `messages` | The process, one connection, and the bytes of a message |
| `table`, `dispatch` | The commands, and what happens around each |
| `call`, `fields` | A command as its handler sees it |
| `errors` | MongoDB's codes, and which of ours becomes which |
| `cursors`, `sessions`, `leases` | What lasts from one command to the next |
| `commands/` | The handlers |

A `getMore` or a transaction's next statement may arrive on any connection, so one process serves
them all. It presents itself as a `mongos`: drivers then use sessions and transactions, and keep to
the address that they were given, as they must behind a proxy or a container's port.
"""
