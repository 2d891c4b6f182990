"""What `sandgrade init` finds in a repository, and what it writes there."""
