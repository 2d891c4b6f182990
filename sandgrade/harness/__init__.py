"""Runs the checks of one job under pytest, in whichever venue it is given."""
