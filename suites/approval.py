"""The approval checks."""
