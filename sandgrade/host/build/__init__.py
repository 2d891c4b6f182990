"""Builds the images that a range needs."""
