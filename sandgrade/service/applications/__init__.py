"""Whole programs as deployments: a script that is held where it uses an executor, and a web service."""
