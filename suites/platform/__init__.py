"""What the executor's constructor does not give."""
