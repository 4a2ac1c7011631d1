"""Tools that work on a whole data folder.

| Module | Holds |
|---|---|
| `archive` | The format of a backup |
| `scrub`, `checker` | Verifying checksums, and mending; checking that the data agrees with itself |
| `salvage`, `remains` | Copying what is sound from a damaged folder; reading that without LMDB |
| `migration` | Converting an older format |

This folder may import all of `storage`.
"""
