"""The *matrix* crosses every operator, stage, command and option with every kind of value.

Each operator has one or more *examples* that work. A *case* is an example with one part replaced, left
out or added. Both servers get each case, and must give the same BSON or the same error code.
"""
