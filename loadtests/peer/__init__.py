"""This package is the peer: an HTTP service on MongoDB that Lodestore is measured against.

It serves those of Lodestore's routes that the benchmarks use, and may import no other part of
`loadtests`.
"""

DATABASE = "peer"
SOLE_CLIENT = "Sole-Client"
"""With this header, a client promises that no other request will arrive before the answer."""
