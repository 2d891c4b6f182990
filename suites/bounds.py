"""The bounds checks."""
