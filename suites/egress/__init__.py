"""Default deny, with narrow grants."""
