"""The image, and the holes in its file system."""
