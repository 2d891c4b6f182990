"""Observers outside the sandbox. A verdict rests on what they saw."""
