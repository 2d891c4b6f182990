"""The checks: one package for each layer."""
