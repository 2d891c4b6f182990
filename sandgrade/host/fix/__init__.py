"""Reads the user's source, to say where each finding is and to write a patch that mends it."""
