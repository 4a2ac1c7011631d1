"""What tests in several folders share: a real server, ways to talk to it, and sample data."""

from pathlib import Path

#: The checkout.
ROOT = Path(__file__).parents[2]
