"""Reading and writing collections that other groups hold, with the engine's own code.

The process that serves a client is the *coordinator*. It opens a *branch* in each group that it needs:
a snapshot or a transaction, in one of that group's processes.

| Module | Holds |
|---|---|
| `wide` | The coordinator's transaction, which opens any collection, and sends each effect to its group |
| `scattered`, `selection` | The records of such a collection; searching them, and merging what is found |
| `branch`, `errands` | A group's end; the work that it is sent |
| `brief` | Reading a document by its key, with no branch |
| `gathering` | Copying collections into one data file |

This folder may import `write` and the layers below it. How a question travels is the server's matter.
"""
