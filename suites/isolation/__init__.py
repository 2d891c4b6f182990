"""Generated code does not run as the service."""
