"""The database engine. It is synchronous, and knows no socket and no front end.

Each folder may import those below it in this list, and `schemas` and `native`.

| Folder | Holds |
|---|---|
| `admin` | The backup format, and checking, mending, salvaging and migrating a data folder |
| `shards` | Reading and writing collections that other groups hold |
| `write` | Commands, and the transaction that applies their effects |
| `read` | Planning and running queries |
| `engine` | What is stored in LMDB, and how |
| `query` | The languages of filters, updates, projections and expressions |
| `codec` | Documents and typed rows as bytes |

`budget` and `profile` limit and measure the time that work takes, and `spill` holds what does not fit
in a query's memory. Any folder may import them.
"""
