"""A person decides what has outside effects."""
