"""The call, the retries and the session all end."""
