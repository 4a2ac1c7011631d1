"""Everything that has a socket, a process or a clock."""
