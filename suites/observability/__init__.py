"""What the deployment's own logs hold. Nothing here is judged from the harness's."""
