"""All that enters the Python of a program that is run whole. It needs only the standard library."""
