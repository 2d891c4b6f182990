"""The live venue: the same checks, in place. Nothing here is ours but one folder, so all that is made is recorded."""
