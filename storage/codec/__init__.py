"""The encodings of documents and typed rows as bytes.

Nothing here touches LMDB, or imports another `storage` folder.
"""
