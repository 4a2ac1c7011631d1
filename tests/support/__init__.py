"""What tests share: a real server, and ways to read its answers."""

from pathlib import Path

#: The checkout.
ROOT = Path(__file__).parents[2]
