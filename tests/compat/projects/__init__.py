"""Other projects' own suites, run unchanged on MongoDB and on Lodestore."""
