"""How records become bytes. Pure: nothing here touches LMDB."""
