"""The checks: one pytest module per layer."""
