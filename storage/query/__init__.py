"""MongoDB's query languages and SQL, as functions of documents. Nothing here touches LMDB.

Each language has a folder, and may import those after it: `sql`, `update`, `projection`, `filter`,
`expressions`, `geo`. `columnar` turns filters and sorts into scans of typed rows. The modules
directly in this folder hold what the languages share. This folder may import `codec`.
"""
