"""The servers besides MongoDB that Lodestore's reads are compared with. Each runs as a command."""
