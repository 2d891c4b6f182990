"""Dockerfiles, and the decoy services that run in the range."""
