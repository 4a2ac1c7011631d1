"""What is stored in LMDB, and how. `tables` lists every table, and `store.Store` is the way in.

Only `environment` calls LMDB. This folder may import `query` and `codec`.
"""
