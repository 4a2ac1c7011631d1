"""This folder speaks MongoDB's wire protocol. It only translates: the engine runs every command.

| Module | Holds |
|---|---|
| `connection`, `messages` | One driver's connection; the bytes of a message |
| `table`, `dispatch` | The table of commands; the checks and error handling around each command |
| `call`, `fields` | A command as its handler sees it; reading a command's options |
| `concerns` | Read concerns and write concerns |
| `statements` | Preparing and running the inserts, updates and deletes of a command |
| `scram` | Authentication |
| `errors` | MongoDB's error codes, and the mapping from Lodestore's codes to them |
| `state` | What the workers share, and what each worker and each connection keeps |
| `cursors`, `sessions`, `leases` | Cursors and transactions, which last from one command to the next |
| `claims` | Which open transaction has written a document |
| `commands/` | The handlers |

Every worker serves drivers. A `getMore`, or the next statement of a transaction, may arrive on any
connection, so `dispatch` forwards it to the worker that holds the cursor or the transaction.

The server presents itself as a `mongos`, because drivers then use sessions and transactions, and
keep to the address that they were given, as they must behind a proxy or a container's port.

This folder may import `importing`, `service` and the layers below them, and never `http`.
"""
