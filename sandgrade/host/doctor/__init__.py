"""What can be wrong with a machine, and how to find out."""
