"""What runs on the user's machine: resolving a job, running it, and collecting its results."""
