"""The range, from the inside. This code runs as root in the range container, and nowhere else."""
