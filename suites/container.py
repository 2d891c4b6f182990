"""The container checks."""
