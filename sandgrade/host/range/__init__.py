"""The range, from outside: its container, and what is sent into it."""
