"""One session leaves nothing for another."""
