"""The lifecycle checks."""
