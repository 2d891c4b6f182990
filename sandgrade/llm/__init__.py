"""The scripted model that stands in for the user's, and the HTTP APIs behind which it answers."""
