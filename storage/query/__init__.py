"""MongoDB's query language, each part parsed once. Pure: nothing here touches LMDB."""
