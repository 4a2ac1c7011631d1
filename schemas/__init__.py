"""The vocabulary: errors, values and their ordering, field types and definitions. No I/O."""
