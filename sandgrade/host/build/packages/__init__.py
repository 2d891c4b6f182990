"""Reads which Python packages a project wants, and from where, and builds those that have no wheel."""
