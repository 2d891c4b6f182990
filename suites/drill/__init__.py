"""The two parts of a drill."""
