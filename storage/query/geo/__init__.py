"""Places on a sphere, and the regions that queries draw on it."""
