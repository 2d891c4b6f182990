"""The isolation checks."""
