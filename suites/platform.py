"""The platform checks."""
