"""The files in which vendors, registries and clouds publish IP networks."""
