"""The observability checks."""
