"""What code can read, write and use: seen in a range before and after a patch, and compared."""
